"""Gives an emulated board a simulated site to stand in, so that an emulated meter can read it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...controller.scenes import site_scene
from ...controller.settings import Site
from ...firmware_sim.device import BoardKind, Device
from ...firmware_sim.power_meter import EmulatedMeter, MeterFault
from ...firmware_sim.surface_faults import FaultySurface, SurfaceFaults
from ...hil.board import Board
from ...hil.settings import TileSettings
from ...hil.wiring import pattern_bytes
from ...models.image import SurfaceShape
from ...models.mounting import element_order
from ...radio.emulation import SimulatedLink
from ...radio.panel import Panel
from ...support.arrays import Indices, States, bits_for
from ...support.entry_points import BOARDS, load_named
from ...support.errors import InputError
from ..scenario import Scenario
from ..scenario_files import load_scenario


def site_tiles(site: Site) -> tuple[TileSettings, ...]:
    """The site's boards, row by row. A simulated site is one upright board."""
    return site.settings.board.all_tiles if site.settings.board else (TileSettings(port="emulated"),)


def board_shape(site: Site) -> SurfaceShape | None:
    """The board that, tiled and mounted as the site says, makes the site's surface, if one can."""
    if site.settings.surface is None:
        return None
    panel, board = site.panel, site.settings.board
    down, across = board.grid if board else (1, 1)
    if len(panel.states).bit_count() != 1 or panel.rows % down or panel.columns % across:
        return None
    shape = SurfaceShape(panel.rows // down, panel.columns // across, bits_for(len(panel.states)))
    return shape.turned if board and board.sideways else shape


def site_for_board(
    scenario: Scenario, name: str | None = None, shape: SurfaceShape | None = None, driver: str | None = None
) -> Site:
    """The site `name`, or else the first that boards of `shape` make: those with `driver`, then real ones."""

    def preference(site: Site) -> tuple[bool, bool]:
        board = site.settings.board
        return board is None, board is None or board.driver != driver

    sites = scenario.sites() if name is None else [scenario.site_named(name)]
    for site in sorted(sites, key=preference):
        if (found := board_shape(site)) and shape in (None, found):
            return site
    raise InputError(
        f"the emulated meter needs a site whose `surface` is one board{f' of {shape}' if shape else ''}, "
        "or its `tiles`; see --scenario and --site"
    )


def metered_site(
    kind: BoardKind,
    scenario: str | Path | None = None,
    name: str | None = None,
    shape: SurfaceShape | None = None,
    changes: Mapping[str, Any] | None = None,
) -> Site:
    """Where an emulated board stands. Without a scenario, it takes the place of the board of `bench`."""
    own: dict[str, Any] = {}
    driver = kind.found if isinstance(kind.found, type) and issubclass(kind.found, Board) else None
    if driver and isinstance(panel := driver.panel(driver.frequency_hz), Panel):
        shape = SurfaceShape(panel.rows, panel.columns, bits_for(len(panel.states)))
        own = {"site.bench.surface": kind.name, "radio.frequency_hz": driver.frequency_hz}
    elif not kind.takes("surface") and (shape := shape or getattr(kind.make, "surface", None)):
        shape = SurfaceShape(*shape)
        own = {"site.bench.surface": shape._asdict() | {"pitch_wavelengths": 0.5}}
    loaded = load_scenario(scenario or "bench", ({} if scenario else own) | dict(changes or {}))
    return site_for_board(loaded, name, shape, kind.name)


def emulated_meter(
    boards: Device | Sequence[Device],
    site: Site,
    fault: MeterFault | None = None,
    surface_faults: SurfaceFaults | None = None,
) -> EmulatedMeter:
    """A meter that reads a board at `site`, or its tiles row by row, with that site's flaws and mounting."""
    devices: Sequence[Any] = boards if isinstance(boards, Sequence) else [boards]
    tiles, shape = site_tiles(site), board_shape(site)
    if not all(hasattr(device, "states") for device in devices):
        raise InputError("the emulated meter needs an emulator that shows its pattern, as `states`")
    sizes = [np.size(device.states) for device in devices]
    if shape is None or sizes != [shape.rows * shape.columns] * len(tiles):
        raise InputError(
            f"site {site.name} has {site.panel.elements} elements, but the emulator has {sum(sizes)}; "
            "give its size as --surface, or name a --scenario that has it"
        )
    order = element_order([(shape.rows, shape.columns)] * len(tiles), tiles).ravel()
    surface = faulty_surface(site, surface_faults or SurfaceFaults())

    def pattern() -> States:
        return np.concatenate([np.ravel(device.states) for device in devices]).astype(np.uint8)[order]

    scene = site_scene(site) if site.settings.motion else None
    relink = partial(_true_link, site, surface)
    link = relink(site.radio.frequency_hz, 0.0)
    return EmulatedMeter(link, pattern, fault, site.seed, scene, relink=relink, shown=surface.shown)


def known_registers(site: Site) -> list[Indices] | None:
    """The elements of each shift register of one of the site's boards, if its driver lists them."""
    model, shape = site.settings.surface and site.settings.surface.model, board_shape(site)
    registers = getattr(load_named(BOARDS, model, "board"), "shift_registers", ()) if model else ()
    fits = shape and sum(map(len, registers)) == shape.rows * shape.columns
    return [np.array(members) for members in registers] if fits else None


def faulty_surface(site: Site, faults: SurfaceFaults) -> FaultySurface:
    """Shift registers are counted through board after board."""
    shape, tiles, panel = board_shape(site), site_tiles(site), site.panel
    assert shape, "an emulated meter needs it"
    order = element_order([(shape.rows, shape.columns)] * len(tiles), tiles).ravel()
    own = known_registers(site) or pattern_bytes(shape.rows * shape.columns, len(panel.states))
    registers = [places[members] for places in np.argsort(order).reshape(len(tiles), -1) for members in own]
    if site.settings.motion and (faults.gain_db or faults.phase_error_deg or faults.rotation_deg % 180):
        raise InputError("a site with `motion` takes no gain_db, phase_error_deg or quarter turn as a fault")
    return FaultySurface(faults, panel, registers)


def _true_link(site: Site, surface: FaultySurface, frequency_hz: float, turn_deg: float) -> SimulatedLink:
    radio, settings, faults = site.radio, site.settings, surface.faults
    if not (1e6 <= frequency_hz <= 1e13 and abs(settings.transmitter_azimuth_deg + turn_deg) <= 90):
        raise InputError("the frequency is out of range, or the transmitter is behind the surface")
    levels = {
        "frequency_hz": frequency_hz,
        "transmit_power_dbm": radio.transmit_power_dbm + faults.gain_db,
        "reading_noise_db": radio.reading_noise_db - faults.gain_db,
    }
    error_deg = math.hypot(settings.impairments.phase_error_deg, faults.phase_error_deg)
    changes = {
        "transmitter_azimuth_deg": settings.transmitter_azimuth_deg + turn_deg,
        "impairments": settings.impairments.model_copy(update={"phase_error_deg": error_deg}),
    }
    true = replace(site, radio=radio.model_copy(update=levels), settings=settings.model_copy(update=changes))
    return true.link(surface.as_mounted(site.panel_at(frequency_hz)))
