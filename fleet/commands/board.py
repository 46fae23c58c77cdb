"""`risfleet board`: talk to a board, or emulate one."""

import json
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from ...firmware_sim.device import Device
    from ...firmware_sim.emulator import Emulator

app = typer.Typer(help="Talk to a board, or emulate one.", no_args_is_help=True)
sim = typer.Typer(help="Run an emulated board. It prints `ready PORT` once it answers.", no_args_is_help=True)
app.add_typer(sim, name="sim")

Port = Annotated[
    str,
    typer.Option("--port", metavar="PORT", help="/dev/ttyUSB0, COM5, socket://HOST:N or rfc2217://HOST:N."),
]
Driver = Annotated[str, typer.Option(metavar="NAME", help="opensourceris, smp, or FILE.py:CLASS.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON only.")]
Link = Annotated[Path | None, typer.Option(metavar="PATH", help="Serve on a pty, linked from this path.")]
Tcp = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="PORT", help="Serve on this port of 127.0.0.1; 0 picks one."),
]
Baud = Annotated[int, typer.Option(min=0, help="Take as long as a line of this speed; 0 takes no time.")]
FaultOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--fault",
        metavar="NAME=VALUE",
        help="A chance for each line of drop, cut, garble, late, reset or unplug; or late_s, unplug_s, seed.",
    ),
]


def make_emulator(
    device: "Device", link: Path | None, tcp: int | None, baud: int, faults: list[str] | None
) -> "Emulator":
    """The emulator that the options of a `board sim` command describe."""
    from ...firmware_sim.emulator import Emulator
    from ...firmware_sim.faults import Faults
    from ...support.errors import InputError

    if (link is None) == (tcp is None):
        raise InputError("give either --link PATH or --tcp PORT")
    return Emulator(device, link=link, tcp_port=tcp or 0, baud=baud, faults=Faults.from_options(faults or ()))


def serve_until_stopped(emulator: "Emulator") -> None:
    """Print `ready PORT`, and serve until Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, lambda *_: emulator.stop())
    with suppress(KeyboardInterrupt):
        print(f"ready {emulator.port}", flush=True)
        emulator.serve()


@sim.command("opensourceris")
def sim_opensourceris(
    link: Link = None,
    tcp: Tcp = None,
    baud: Baud = 0,
    fault: FaultOptions = None,
    serial_number: Annotated[int, typer.Option(min=0, max=999, help="The board's serial number.")] = 0,
) -> None:
    """The OpenSourceRIS board with its stock firmware, true to the byte."""
    from ...firmware_sim.opensourceris import EmulatedOpenSourceRis

    serve_until_stopped(make_emulator(EmulatedOpenSourceRis(serial_number), link, tcp, baud, fault))


@app.command()
def info(port: Port, driver: Driver = "opensourceris", as_json: AsJson = False) -> None:
    """Show what a board is, and the pattern that it holds."""
    from ...hil.drivers import open_board

    with open_board(port, driver) as board:
        print(json.dumps({"name": board.info.name, **board.info.details}))
