"""Gives an emulated board a simulated site to stand in, so that an emulated meter can read it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...controller.scenes import site_scene
from ...controller.settings import Site
from ...firmware_sim.device import BoardKind, Device
from ...firmware_sim.power_meter import EmulatedMeter, MeterFault
from ...hil.board import Board
from ...hil.settings import TileSettings
from ...models.image import SurfaceShape
from ...models.mounting import element_order
from ...radio.panel import Panel
from ...support.arrays import States, bits_for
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
    boards: Device | Sequence[Device], site: Site, fault: MeterFault | None = None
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

    def pattern() -> States:
        return np.concatenate([np.ravel(device.states) for device in devices]).astype(np.uint8)[order]

    scene = site_scene(site) if site.settings.motion else None
    return EmulatedMeter(site.link(), pattern, fault, site.seed, scene)
