"""The `paracache` command."""

import sys

import typer

from models.errors import ModelError
from paracache.commands import calibrate, dashboard, init, matching, store, warm
from paracache.commands.shared import err, printable
from pipeline.errors import ParacacheError

app = typer.Typer(
    help="A semantic cache for LLM APIs. Start the server with: serve run config.yaml",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print keys and prompts among the local variables
)
COMMANDS = (init.init, warm.warm, store.export, matching.evaluate, calibrate.calibrate, matching.explain)
for command in (*COMMANDS, store.stats, store.purge, dashboard.dashboard):
    app.command()(command)


def main() -> None:
    try:
        app()
    except (ParacacheError, ModelError, OSError) as error:
        err.print(f"Error: {printable(error)}")
        sys.exit(1)
