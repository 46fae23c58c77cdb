"""The `risfleet board` commands for boards that run risfleet's firmware."""

import json
import re
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .board import AsJson, Baud, FaultOptions, Link, Port, Tcp, app, make_emulator, serve_until_stopped, sim

if TYPE_CHECKING:
    from ...firmware_sim.flash_file import FlashFile

LineBaud = Annotated[int | None, typer.Option("--baud", min=300, help="The line's speed, if not 115200.")]
Flash = Annotated[Path | None, typer.Option(metavar="FILE", help="Keep the flash here between runs.")]
Surface = Annotated[
    str | None,
    typer.Option(
        metavar="ROWSxCOLUMNSxBITS", help="Fix the surface. By default it follows the model's patterns."
    ),
]
SlotKb = Annotated[
    int | None, typer.Option(min=1, max=4096, help="The size of each of two slots; 256 by default.")
]


def _flash_file(path: Path | None, surface: str | None, slot_kb: int | None) -> "FlashFile":
    from ...firmware_sim.flash_file import FlashFile
    from ...models.image import SurfaceShape

    shape = None
    if surface is not None:
        if not (match := re.fullmatch(r"(\d{1,6})x(\d{1,6})(?:x(\d{1,2}))?", surface.lower())):
            raise typer.BadParameter(f"{surface!r} is not like 16x16x1", param_hint="--surface")
        shape = SurfaceShape(*map(int, match.groups("1")))
    return FlashFile(path, shape, slot_kb and 1024 * slot_kb)


@sim.command("smp")
def sim_smp(
    link: Link = None,
    tcp: Tcp = None,
    flash: Flash = None,
    surface: Surface = None,
    slot_kb: SlotKb = None,
    baud: Baud = 0,
    fault: FaultOptions = None,
) -> None:
    """A board with risfleet's firmware, in Python. It needs no toolchain."""
    from ...firmware_sim.smp_board import EmulatedSmpBoard

    with _flash_file(flash, surface, slot_kb) as file:
        serve_until_stopped(make_emulator(EmulatedSmpBoard(file), link, tcp, baud, fault))


@sim.command("qemu")
def sim_qemu(
    link: Link = None,
    tcp: Tcp = None,
    flash: Flash = None,
    surface: Surface = None,
    slot_kb: SlotKb = None,
    baud: Baud = 0,
    fault: FaultOptions = None,
) -> None:
    """The C firmware itself, built now and run on QEMU's Cortex-M4."""
    from ...firmware.build import build_firmware
    from ...firmware_sim.qemu_board import QemuBoard, mps2_options
    from ...support.errors import RisfleetError

    if sys.platform == "win32":
        raise RisfleetError("QEMU cannot keep its flash in a file on Windows; use `board sim smp`, or WSL")
    with _flash_file(flash, surface, slot_kb) as file, tempfile.TemporaryDirectory() as folder:
        firmware = build_firmware("mps2-an386", Path(folder))
        with QemuBoard(firmware, mps2_options(file)) as board:
            serve_until_stopped(make_emulator(board, link, tcp, baud, fault))


@app.command()
def infer(
    features: Annotated[Path, typer.Argument(metavar="FEATURES.npy", help="One sample in each row.")],
    port: Port,
    driver: Annotated[str, typer.Option(metavar="NAME", help="Only smp boards run models.")] = "smp",
    baud: LineBaud = None,
    as_json: AsJson = False,
) -> None:
    """Have a board's model choose for each sample. Its pattern stays as it is."""
    from ...hil.drivers import find_driver
    from ...hil.smp_board import SmpBoard
    from ...support.errors import InputError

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
    from ...firmware.build import CORE, build_firmware

    binary = build_firmware(target, out, cpu).with_suffix(".bin")
    print(f"built {binary} ({binary.stat().st_size:,} bytes) from the sources in {CORE.parent}")
