"""`risfleet board sim`: emulated boards, and a meter that reads them."""

import re
import signal
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..support.errors import InputError
from .options import Assignments, chosen_changes

if TYPE_CHECKING:
    from ..firmware_sim.emulator import Emulator
    from ..models.image import SurfaceShape

app = typer.Typer()

Links = Annotated[
    list[Path] | None,
    typer.Option("--link", metavar="PATH", help="Serve on a pty, linked from this path. One for each tile."),
]
TcpPorts = Annotated[
    list[int] | None,
    typer.Option("--tcp", min=0, max=65535, metavar="PORT", help="Serve on this port of 127.0.0.1; 0 picks."),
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
SurfaceFault = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE",
        help="What only the meter can show: stuck (a share), element, row, column, shift_register, "
        "rotation_deg, mirrored, gain_db, phase_error_deg or seed.",
    ),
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
def sim(
    board: Annotated[
        str, typer.Argument(metavar="BOARD", help="opensourceris, openris, smp, qemu, or FILE.py:NAME.")
    ],
    links: Links = None,
    tcp_ports: TcpPorts = None,
    baud: Baud = 0,
    fault: Fault = None,
    serial_number: Annotated[
        int | None, typer.Option(min=0, max=999, help="For opensourceris; 0 by default.")
    ] = None,
    flash: Flash = None,
    surface: Surface = None,
    slot_kb: SlotKb = None,
    meter: Meter = None,
    scenario: MeterScenario = None,
    site: MeterSite = None,
    assignments: Assignments = None,
    meter_fault: MeterFault = None,
    surface_fault: SurfaceFault = None,
    measurement_s: MeasurementS = 0.0,
) -> None:
    """Run an emulated board, and a meter that reads it. It prints `ready PORT` once it answers.

    A site with `tiles` gets a board for each and one meter for all: repeat --link or --tcp row by row, or
    give --tcp 0 once. Without --scenario, your own board takes the place of the board of `bench`.

    `smp` and `qemu` can use each other's --flash file, which survives a kill. They have 16 × 16 elements of
    one bit until a model arrives, or with --meter the site's surface. --surface 16x16x1 --slot-kb 64 stands
    in for risfleet's firmware on the OpenSourceRIS board.

    With --meter-fault, `max-hold` starts the meter in max-hold, `lag` returns each reading one late, and with
    `deaf` no pattern has any effect.
    """
    from ..firmware_sim.device import BoardKind
    from ..firmware_sim.emulator import Emulator
    from ..firmware_sim.faults import Faults

    if meter is None and any((scenario, site, assignments, meter_fault, surface_fault, measurement_s)):
        raise typer.BadParameter("the meter's options need it", param_hint="--meter")
    kind, shape, faults = BoardKind(board), _shape(surface), Faults.from_options(fault or ())
    metered, tiles = None, 1
    if meter is not None:
        from ..firmware_sim.power_meter import MeterServer
        from ..firmware_sim.surface_faults import SurfaceFaults
        from ..fleet.bench.emulation import (
            board_shape,
            emulated_meter,
            faulty_surface,
            metered_site,
            site_tiles,
        )

        metered = metered_site(kind, scenario, site, shape, chosen_changes(assignments, None))
        shape, tiles = board_shape(metered) if kind.takes("surface") else None, len(site_tiles(metered))
    places = _places(links or [], tcp_ports or [], tiles)
    with ExitStack() as stack:
        options = {"serial_number": serial_number, "surface": shape, "slot_kb": slot_kb}
        files = [
            flash.with_stem(f"{flash.stem}-{tile + 1}") if flash and tiles > 1 else flash
            for tile in range(tiles)
        ]
        devices = [stack.enter_context(kind.emulated(flash=file, **options)) for file in files]
        lines = []
        if metered:
            flaws = SurfaceFaults.from_options(surface_fault or ())
            server = MeterServer(
                emulated_meter(devices, metered, meter_fault, flaws), meter or 0, measurement_s
            )
            lines.append(f"meter {stack.enter_context(server).resource}")
            if dead := faulty_surface(metered, flaws).dead:
                lines.append(f"dead {','.join(map(str, dead))}")
        emulators = [
            stack.enter_context(Emulator(device, link=link, tcp_port=port, baud=baud, faults=faults))
            for device, (link, port) in zip(devices, places, strict=True)
        ]
        _serve(emulators, [*(f"ready {emulator.port}" for emulator in emulators), *lines], board)


def _places(links: list[Path], tcp_ports: list[int], tiles: int) -> list[tuple[Path | None, int]]:
    """The link or the TCP port of each tile."""
    if bool(links) == bool(tcp_ports):
        raise InputError("give either --link PATH or --tcp PORT")
    if tcp_ports == [0]:
        tcp_ports = [0] * tiles
    if len(links or tcp_ports) != tiles:
        wanted = f"the site has {tiles} tiles" if tiles > 1 else "there is one board"
        raise InputError(f"{wanted}; give one --link or --tcp for each board, row by row")
    return [(link, 0) for link in links] or [(None, port) for port in tcp_ports]


def _shape(surface: str | None) -> SurfaceShape | None:
    from ..models.image import SurfaceShape

    if surface is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,6})x(\d{1,6})(?:x(\d{1,2}))?", surface.lower())):
        raise typer.BadParameter(f"{surface!r} is not like 16x16x1", param_hint="--surface")
    return SurfaceShape(*map(int, match.groups("1")))


def _serve(emulators: list[Emulator], lines: list[str], board: str) -> None:
    """Print `lines`, and wait for Ctrl-C, SIGTERM or an emulator's failure."""
    from ..support.user_code import blamed_on

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), blamed_on(board):
        print("\n".join(lines), flush=True)
        raise _first_failure(emulators)


def _first_failure(emulators: list[Emulator]) -> BaseException:
    while not (failures := [emulator.failure for emulator in emulators if emulator.failure]):
        time.sleep(0.1)
    return failures[0]
