"""`risfleet board`: talk to a board, or build its firmware."""

import json
import math
import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from . import board_sim
from .options import Baud, Driver, Json, Mirrored, Port, RotationDeg

app = typer.Typer(help="Talk to a board, or emulate one.", no_args_is_help=True)
app.add_typer(board_sim.app)


@app.command("list")
def list_(as_json: Json = False) -> None:
    """List this computer's serial ports, and mark known boards. Opens none of them.

    Boards are known by their USB product string. Windows gives none, so there the USB ids suggest a board.
    """
    from dataclasses import asdict

    from ..hil.drivers import list_ports

    ports = list_ports()
    if as_json:
        print(json.dumps({"ports": [asdict(found) for found in ports]}))
        return
    for found in ports:
        driver = (
            f"  ({'perhaps ' * (not found.driver_is_certain)}--driver {found.driver})" if found.driver else ""
        )
        print(f"{found.port:<16} {found.usb_id or '':<10} {found.description}{driver}")
    if not ports:
        print("No serial ports. Plug a board in, or emulate one: risfleet board sim opensourceris --tcp 0")


@app.command()
def info(port: Port, driver: Driver = "opensourceris", baud: Baud = None, as_json: Json = False) -> None:
    """Show what a board is, and the pattern that it holds."""
    from dataclasses import asdict

    from ..hil.drivers import open_board
    from ..hil.patterns import as_hex, picture
    from ..hil.ports import usb_serial_number
    from ..support.errors import printable

    with open_board(port, driver, baud=baud) as board:
        states = board.pattern_if_known()
    facts = {"port": port, **asdict(board.info)}
    if adapter := usb_serial_number(port):
        facts["usb_serial_number"] = adapter
    facts |= facts.pop("details")
    facts["pattern"] = None if states is None else as_hex(states, board.info.state_count)
    if as_json:
        print(json.dumps(facts))
        return
    for name, value in facts.items():
        print(printable(f"{name.replace('_', ' '):<15} {'-' if value in ('', None) else value}"))
    if states is None:
        print("This board does not report its pattern.")
    else:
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
    frequency_hz: Annotated[
        float | None, typer.Option(min=1e6, max=1e13, help="For --angle, if not the board's own.")
    ] = None,
    pitch_mm: Annotated[
        str | None, typer.Option(metavar="ACROSS[,DOWN]", help="For --angle, if the driver has no pitch.")
    ] = None,
    rotation_deg: RotationDeg = 0,
    mirrored: Mirrored = False,
    read_back: Annotated[bool, typer.Option(help="Check the pattern by reading it back.")] = True,
    driver: Driver = "opensourceris",
    baud: Baud = None,
    as_json: Json = False,
) -> None:
    """Set a pattern, check that the board holds it, and draw it as seen from the front."""
    from ..hil.patterns import as_hex, mounted_panel, named_pattern, picture, steered_pattern
    from ..hil.settings import BoardSettings
    from ..hil.surface import BoardSurface
    from ..support.errors import InputError

    if (pattern is None) == (angle is None):
        raise InputError("give either a PATTERN (hex digits or a file) or --angle")
    receiver_deg, transmitter_deg = _pair(angle or "0", "--angle"), _pair(transmitter, "--transmitter")
    pitch = None if pitch_mm is None else _pair(pitch_mm, "--pitch-mm", repeat=True)
    if pitch and min(pitch) <= 0:
        raise InputError("--pitch-mm must be above 0")
    mounting = {"rotation_deg": rotation_deg, "mirrored": mirrored, "read_back": read_back}
    settings = BoardSettings.parse({"port": port, "driver": driver, "baud": baud, **mounting}, "board set")
    with BoardSurface(settings) as surface:
        if pattern is not None:
            states = named_pattern(surface, pattern, pattern_id)
        else:
            panel = mounted_panel(surface, frequency_hz or surface.boards[0].frequency_hz, pitch)
            states = steered_pattern(panel, receiver_deg, transmitter_deg)
        surface.set_pattern(states)
    digits = as_hex(states, surface.state_count)
    if read_back and not surface.boards[0].read_back:
        print("note: the board acknowledged the pattern, but cannot read it back", file=sys.stderr)
    if as_json:
        print(json.dumps({"pattern": digits, "read_back": surface.boards[0].read_back}))
    else:
        print(f"{picture(states, surface.columns, surface.state_count)}\n{digits}")


@app.command()
def infer(
    features: Annotated[Path, typer.Argument(metavar="FEATURES.npy", help="One sample in each row.")],
    port: Port,
    driver: Annotated[str, typer.Option(metavar="NAME", help="Only smp boards run models.")] = "smp",
    baud: Baud = None,
    as_json: Json = False,
) -> None:
    """Have a board's model choose for each sample. Its pattern stays as it is.

    It needs no model file, since the board's image says how to scale features. It says how many samples had a
    feature that was clipped. A choice is the index of the best score, or the model's own label if it has a
    label table. An adaptive model's choice is what it would read next: indices past the codebook are its
    probes, and the last means stop.
    """
    from ..hil.drivers import find_driver
    from ..hil.smp_board import SmpBoard
    from ..support.errors import InputError

    if not issubclass(board_type := find_driver(driver), SmpBoard):
        raise InputError(f"a board with the driver {driver!r} runs no models; that takes risfleet's firmware")
    with board_type(port, baud=baud) as board:
        choices, clipped = board.choose(features)
    if clipped:
        print(
            f"note: {clipped:,} of {len(choices):,} samples lie far outside the model's calibration and were "
            "clipped; flash it with a --calibration that covers them",
            file=sys.stderr,
        )
    print(json.dumps({"choices": choices}) if as_json else "\n".join(map(str, choices)))


@app.command()
def rollback(
    ports: Annotated[list[str], typer.Option("--port", metavar="PORT", help="A board. Repeat it for tiles.")],
    baud: Baud = None,
    as_json: Json = False,
) -> None:
    """Go back to the model that a flashed board ran before. Doing it twice undoes it.

    The pattern stays. Once another upload has begun, the earlier model is gone and this fails.
    """
    from contextlib import ExitStack

    from ..hil.flashing import open_for_models, roll_back

    boards = []
    with ExitStack() as stack:
        for board in [stack.enter_context(open_for_models(port, baud)) for port in ports]:
            boards.append({"port": board.link.port, "hash": (digest := roll_back(board).hex())})
            if not as_json:
                print(f"{board.link.port} ({board.info.name}): runs its earlier model again, hash {digest}")
    if as_json:
        print(json.dumps({"boards": boards}))


@app.command()
def firmware(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="stm32f446, mps2-an386, or your own PORT.c.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the .elf and .bin files go.")] = Path(
        "build"
    ),
    cpu: Annotated[str, typer.Option(help="For your own port, as gcc's -mcpu.")] = "cortex-m4",
) -> None:
    """Build risfleet's firmware for a microcontroller. Needs arm-none-eabi-gcc."""
    from ..firmware.build import CORE, build_firmware

    binary = build_firmware(target, out, cpu).with_suffix(".bin")
    print(f"built {binary} ({binary.stat().st_size:,} bytes) from the sources in {CORE.parent}")


def _pair(text: str, option: str, repeat: bool = False) -> tuple[float, float]:
    """Two numbers with a comma between. A missing second one is 0, or with `repeat` the first."""
    first, comma, second = text.partition(",")
    with suppress(ValueError):
        pair = float(first), float(second if comma else first if repeat else 0)
        if all(map(math.isfinite, pair)):
            return pair
    raise typer.BadParameter(f"{text!r} is not one number, or two with a comma between", param_hint=option)
