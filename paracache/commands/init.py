import sys
from pathlib import Path
from typing import Annotated

import typer

from paracache.commands.shared import out
from paracache.default_config import default_config
from pipeline.errors import ParacacheError


def init(
    path: Annotated[Path, typer.Argument(dir_okay=False)] = Path("config.yaml"),
    force: Annotated[bool, typer.Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a config.yaml for this operating system."""
    config = default_config(sys.platform)
    if path.exists() and not force and path.read_bytes() != config.encode():
        raise ParacacheError(f"{path} exists and differs from the default. Pass --force to replace it.")
    path.write_text(config)
    out.print(f"Wrote {path}. Start the cache with: serve run {path}", soft_wrap=True)
