"""The `risfleet` command: gathers the commands, and turns errors into a message and an exit status."""

import atexit
import gc
import io
import os
import signal
import sys
from typing import Annotated, Any

import typer

from ..support.errors import RisfleetError
from ..support.system import keep_freed_memory
from . import board, compare, conformance, flash, hil, hosts, live, meter, run, track, uplink

app = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
app.add_typer(run.app)
app.add_typer(live.app)
app.add_typer(compare.app)
app.add_typer(hosts.app)
app.add_typer(conformance.app, name="conformance")
app.add_typer(flash.app)
app.add_typer(board.app, name="board")
app.add_typer(meter.app, name="meter")
hil.app.command()(track.track)
app.add_typer(hil.app, name="hil")
app.add_typer(uplink.app, name="uplink")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"risfleet {version('risfleet')}")
        raise typer.Exit


@app.callback()
def _risfleet(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train, flash and test controllers for reconfigurable intelligent surfaces."""


def _with_whole_summaries(group: Any) -> Any:
    """A list of commands would cut each summary off at the end of its line."""
    for command in getattr(group, "commands", {}).values():
        _with_whole_summaries(command).short_help = command.help.partition("\n")[0]
    return group


def main() -> None:
    # Set before NumPy loads, this spares starting a thread for each core that nothing here would use.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    keep_freed_memory()
    # Imports make many lasting objects. Searching them for cycles, and again at the end, only takes time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        _with_whole_summaries(typer.main.get_command(app))(prog_name="risfleet")
    except RisfleetError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
