"""What the commands have in common."""

import re
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

# Prompts are text: never markup, and never terminal control codes.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)

Config = Annotated[
    Path | None,
    typer.Option(exists=True, dir_okay=False, help="The server's config file.", show_default="./config.yaml, if any"),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def printable(text: object) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda char: repr(char[0])[1:-1], str(text))


def seconds(duration: str) -> int:
    parts = re.fullmatch(r"(\d{1,10})([smhd]?)", duration.strip().lower())
    if not parts:
        raise typer.BadParameter("give seconds, or a number with s, m, h or d, such as 12h")
    return int(parts[1]) * {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}[parts[2]]
