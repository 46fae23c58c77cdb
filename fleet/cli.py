"""The `risfleet` command: gathers the commands, and turns errors into a message and an exit status."""

import sys

import typer

from ..support.errors import RisfleetError
from .commands import board, flash, hil, meter, uplink

app = typer.Typer(
    help="Train, flash and test controllers for reconfigurable intelligent surfaces.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(flash.app)
app.add_typer(board.app, name="board")
app.add_typer(meter.app, name="meter")
app.add_typer(hil.app, name="hil")
app.add_typer(uplink.app, name="uplink")


def main() -> None:
    try:
        app(prog_name="risfleet")
    except RisfleetError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
