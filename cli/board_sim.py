"""`risfleet board sim`: emulated boards, and a meter that reads them."""

import re
import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .options import Assignments, chosen_scenario

if TYPE_CHECKING:
    from ..controller.settings import Site
    from ..firmware_sim.device import Device
    from ..firmware_sim.opensourceris import EmulatedOpenSourceRis
    from ..firmware_sim.power_meter import MeterServer
    from ..firmware_sim.smp_board import EmulatedSmpBoard
    from ..models.image import SurfaceShape

app = typer.Typer(help="Run an emulated board. It prints `ready PORT` once it answers.", no_args_is_help=True)

Link = Annotated[Path | None, typer.Option(metavar="PATH", help="Serve on a pty, linked from this path.")]
Tcp = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="PORT", help="Serve on this port of 127.0.0.1; 0 picks one."),
]
Baud = Annotated[int, typer.Option(min=0, help="Take as long as a line of this speed; 0 takes no time.")]
Fault = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE",
        help="A chance for each line of drop, cut, garble, late, reset or unplug; or late_s, unplug_s, seed.",
    ),
]

Meter = Annotated[
    int | None,
    typer.Option(min=0, max=65535, metavar="PORT", help="Also serve a SCPI power meter; 0 picks a port."),
]
MeterScenario = Annotated[
    str | None, typer.Option(metavar="NAME|FILE", help="The meter's channel; bench by default.")
]
MeterSite = Annotated[str | None, typer.Option(metavar="NAME", help="That scenario's site.")]
MeterFault = Annotated[
    Literal["max-hold", "lag", "deaf"] | None, typer.Option(help="Spoil the meter's readings.")
]
MeasurementS = Annotated[float, typer.Option(min=0, max=60, help="What a measurement takes.")]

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


@app.command()
def opensourceris(
    link: Link = None,
    tcp: Tcp = None,
    baud: Baud = 0,
    fault: Fault = None,
    serial_number: Annotated[int, typer.Option(min=0, max=999, help="The board's serial number.")] = 0,
    meter: Meter = None,
    scenario: MeterScenario = None,
    site: MeterSite = None,
    assignments: Assignments = None,
    meter_fault: MeterFault = None,
    measurement_s: MeasurementS = 0.0,
) -> None:
    """The OpenSourceRIS board with its stock firmware, true to the byte, and a meter that reads it."""
    from ..firmware_sim.opensourceris import EmulatedOpenSourceRis

    board, server = EmulatedOpenSourceRis(serial_number), None
    _check_meter_options(meter, scenario, site, assignments, meter_fault, measurement_s)
    if meter is not None:
        metered = _metered_site(scenario, site, assignments, board.surface)
        server = _meter_server(board, metered, meter, meter_fault, measurement_s)
    _serve(board, link, tcp, baud, fault, server)


@app.command()
def smp(
    link: Link = None,
    tcp: Tcp = None,
    flash: Flash = None,
    surface: Surface = None,
    slot_kb: SlotKb = None,
    baud: Baud = 0,
    fault: Fault = None,
    meter: Meter = None,
    scenario: MeterScenario = None,
    site: MeterSite = None,
    assignments: Assignments = None,
    meter_fault: MeterFault = None,
    measurement_s: MeasurementS = 0.0,
) -> None:
    """A board with risfleet's firmware, in Python, and a meter that reads it. It needs no toolchain."""
    from ..firmware_sim.flash_file import FlashFile
    from ..firmware_sim.smp_board import EmulatedSmpBoard

    shape, metered, server = _shape(surface), None, None
    _check_meter_options(meter, scenario, site, assignments, meter_fault, measurement_s)
    if meter is not None:
        from ..fleet.bench.emulation import board_shape

        metered = _metered_site(scenario, site, assignments, shape)
        shape = board_shape(metered)
    with FlashFile(flash, shape, slot_kb and 1024 * slot_kb) as file:
        board = EmulatedSmpBoard(file)
        if metered:
            server = _meter_server(board, metered, meter or 0, meter_fault, measurement_s)
        _serve(board, link, tcp, baud, fault, server)


@app.command()
def qemu(
    link: Link = None,
    tcp: Tcp = None,
    flash: Flash = None,
    surface: Surface = None,
    slot_kb: SlotKb = None,
    baud: Baud = 0,
    fault: Fault = None,
) -> None:
    """The C firmware itself, built now and run on QEMU's Cortex-M4."""
    from ..firmware.build import build_firmware
    from ..firmware_sim.flash_file import FlashFile
    from ..firmware_sim.qemu_board import QemuBoard, mps2_options
    from ..support.errors import RisfleetError

    if sys.platform == "win32":
        raise RisfleetError("QEMU cannot keep its flash in a file on Windows; use `board sim smp`, or WSL")
    with (
        FlashFile(flash, _shape(surface), slot_kb and 1024 * slot_kb) as file,
        tempfile.TemporaryDirectory() as folder,
        QemuBoard(build_firmware("mps2-an386", Path(folder)), mps2_options(file)) as board,
    ):
        _serve(board, link, tcp, baud, fault)


def _shape(surface: str | None) -> SurfaceShape | None:
    from ..models.image import SurfaceShape

    if surface is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,6})x(\d{1,6})(?:x(\d{1,2}))?", surface.lower())):
        raise typer.BadParameter(f"{surface!r} is not like 16x16x1", param_hint="--surface")
    return SurfaceShape(*map(int, match.groups("1")))


def _check_meter_options(meter: int | None, *its_options: object) -> None:
    if meter is None and any(its_options):
        raise typer.BadParameter("the meter's options need it", param_hint="--meter")


def _metered_site(
    scenario: str | None, name: str | None, assignments: list[str] | None, shape: SurfaceShape | None
) -> Site:
    from ..fleet.bench.emulation import site_for_board

    return site_for_board(chosen_scenario(scenario or "bench", assignments), name, shape)


def _meter_server(
    board: EmulatedOpenSourceRis | EmulatedSmpBoard,
    site: Site,
    port: int,
    fault: MeterFault,
    measurement_s: float,
) -> MeterServer:
    from ..firmware_sim.power_meter import MeterServer
    from ..fleet.bench.emulation import emulated_meter

    return MeterServer(emulated_meter(board, site, fault), port, measurement_s)


def _serve(
    device: Device,
    link: Path | None,
    tcp: int | None,
    baud: int,
    faults: list[str] | None,
    meter: MeterServer | None = None,
) -> None:
    """Print `ready PORT`, and serve until Ctrl-C or SIGTERM."""
    from ..firmware_sim.emulator import Emulator
    from ..firmware_sim.faults import Faults
    from ..support.errors import InputError

    with ExitStack() as stack:
        meter_line = f"\nmeter {stack.enter_context(meter).resource}" if meter else ""
        if (link is None) == (tcp is None):
            raise InputError("give either --link PATH or --tcp PORT")
        chances = Faults.from_options(faults or ())
        emulator = Emulator(device, link=link, tcp_port=tcp or 0, baud=baud, faults=chances)
        signal.signal(signal.SIGTERM, lambda *_: emulator.stop())
        with suppress(KeyboardInterrupt):
            print(f"ready {emulator.port}{meter_line}", flush=True)
            emulator.serve()
