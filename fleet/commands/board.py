"""`risfleet board`: talk to a board, or emulate one."""

import json
import math
import signal
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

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


def serve_until_stopped(emulator: "Emulator", *further_lines: str) -> None:
    """Print `ready PORT`, and serve until Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGTERM, lambda *_: emulator.stop())
    with suppress(KeyboardInterrupt):
        print("\n".join([f"ready {emulator.port}", *further_lines]), flush=True)
        emulator.serve()


@sim.command("opensourceris")
def sim_opensourceris(
    link: Link = None,
    tcp: Tcp = None,
    baud: Baud = 0,
    fault: FaultOptions = None,
    serial_number: Annotated[int, typer.Option(min=0, max=999, help="The board's serial number.")] = 0,
    meter: Annotated[
        int | None,
        typer.Option(min=0, max=65535, metavar="PORT", help="Also serve a SCPI power meter; 0 picks a port."),
    ] = None,
    scenario: Annotated[str, typer.Option(metavar="NAME|FILE", help="The meter's channel.")] = "bench",
    site: Annotated[str | None, typer.Option(metavar="NAME", help="That scenario's site.")] = None,
    meter_fault: Annotated[
        Literal["max-hold", "lag", "deaf"] | None, typer.Option(help="Spoil the meter's readings.")
    ] = None,
    measurement_s: Annotated[float, typer.Option(min=0, max=60, help="What a measurement takes.")] = 0.0,
) -> None:
    """The OpenSourceRIS board with its stock firmware, true to the byte, and a meter that reads it."""
    from ...firmware_sim.opensourceris import EmulatedOpenSourceRis

    board = EmulatedOpenSourceRis(serial_number)
    if meter is None:
        if site or meter_fault or measurement_s or scenario != "bench":
            raise typer.BadParameter("the meter's options need it", param_hint="--meter")
        serve_until_stopped(make_emulator(board, link, tcp, baud, fault))
        return

    from ...firmware_sim.meter_server import MeterServer
    from ..bench.emulation import emulated_meter
    from ..scenario_files import load_scenario

    instrument = emulated_meter(board, load_scenario(scenario), site, meter_fault)
    with MeterServer(instrument, meter, measurement_s) as server:
        serve_until_stopped(make_emulator(board, link, tcp, baud, fault), f"meter {server.resource}")


@app.command("list")
def list_(as_json: AsJson = False) -> None:
    """List this computer's serial ports, and mark known boards. Opens none of them."""
    from dataclasses import asdict

    from ...hil.discovery import list_ports

    ports = list_ports()
    if as_json:
        print(json.dumps({"ports": [asdict(found) for found in ports]}))
        return
    for found in ports:
        driver = f"  (--driver {found.driver})" if found.driver else ""
        print(f"{found.port:<16} {found.usb_id or '':<10} {found.description}{driver}")
    if not ports:
        print("No serial ports. Plug a board in, or emulate one: risfleet board sim opensourceris --tcp 0")


@app.command()
def info(port: Port, driver: Driver = "opensourceris", as_json: AsJson = False) -> None:
    """Show what a board is, and the pattern that it holds."""
    from dataclasses import asdict

    from ...hil.drivers import open_board
    from ...hil.patterns import as_hex, picture

    with open_board(port, driver) as board:
        states = board.read_pattern()
    facts = {"port": port, **asdict(board.info)}
    facts |= facts.pop("details") | {"pattern": as_hex(states, board.info.state_count)}
    if as_json:
        print(json.dumps(facts))
        return
    for name, value in facts.items():
        print(f"{name.replace('_', ' '):<15} {'-' if value in ('', None) else value}")
    print(picture(states, board.info.columns, board.info.state_count))


@app.command("set")
def set_(
    port: Port,
    pattern: Annotated[
        str | None, typer.Argument(metavar="[PATTERN]", help="Hex digits, a file of patterns, on or off.")
    ] = None,
    pattern_id: Annotated[str | None, typer.Option("--id", help="Which of a file's patterns.")] = None,
    angle: Annotated[
        str | None, typer.Option(metavar="AZ[,EL]", help="Steer there instead, in degrees from broadside.")
    ] = None,
    transmitter: Annotated[str, typer.Option(metavar="AZ[,EL]", help="Where the wave comes from.")] = "0,0",
    frequency_hz: Annotated[float, typer.Option(min=1e6, max=1e13, help="For --angle.")] = 5.53e9,
    pitch_mm: Annotated[
        str | None, typer.Option(metavar="ACROSS[,DOWN]", help="For --angle, if the driver has no pitch.")
    ] = None,
    rotation_deg: Annotated[int, typer.Option(help="The board is turned clockwise: 90, 180 or 270.")] = 0,
    mirrored: Annotated[bool, typer.Option("--mirrored", help="It counts columns from the right.")] = False,
    read_back: Annotated[bool, typer.Option(help="Check the pattern by reading it back.")] = True,
    driver: Driver = "opensourceris",
    as_json: AsJson = False,
) -> None:
    """Set a pattern, check that the board holds it, and draw it as seen from the front."""
    from ...hil.patterns import as_hex, mounted_panel, named_pattern, picture, steered_pattern
    from ...hil.settings import BoardSettings
    from ...hil.surface import BoardSurface
    from ...support.errors import InputError

    if (pattern is None) == (angle is None):
        raise InputError("give either a PATTERN (hex digits or a file) or --angle")
    receiver_deg, transmitter_deg = _pair(angle or "0", "--angle"), _pair(transmitter, "--transmitter")
    pitch = None if pitch_mm is None else _pair(pitch_mm, "--pitch-mm", repeat=True)
    if pitch and min(pitch) <= 0:
        raise InputError("--pitch-mm must be above 0")
    mounting = {"rotation_deg": rotation_deg, "mirrored": mirrored, "read_back": read_back}
    settings = BoardSettings.parse({"port": port, "driver": driver, **mounting}, "board set")
    with BoardSurface(settings) as surface:
        if pattern is not None:
            states = named_pattern(surface, pattern, pattern_id)
        else:
            panel = mounted_panel(surface, frequency_hz, pitch)
            states = steered_pattern(panel, receiver_deg, transmitter_deg)
        surface.set_pattern(states)
    digits = as_hex(states, surface.state_count)
    if as_json:
        print(json.dumps({"pattern": digits, "read_back": read_back}))
    else:
        print(f"{picture(states, surface.columns, surface.state_count)}\n{digits}")


def _pair(text: str, option: str, repeat: bool = False) -> tuple[float, float]:
    """Two numbers with a comma between. A missing second one is 0, or with `repeat` the first."""
    first, comma, second = text.partition(",")
    with suppress(ValueError):
        pair = float(first), float(second if comma else first if repeat else 0)
        if all(map(math.isfinite, pair)):
            return pair
    raise typer.BadParameter(f"{text!r} is not one number, or two with a comma between", param_hint=option)
