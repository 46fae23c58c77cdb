"""Gives an emulated board a simulated site to stand in, so that an emulated meter can read it."""

from ...controller.settings import Site
from ...firmware_sim.opensourceris import EmulatedOpenSourceRis
from ...firmware_sim.power_meter import EmulatedMeter, MeterFault
from ...firmware_sim.smp_board import EmulatedSmpBoard
from ...hil.settings import TileSettings
from ...hil.surface import element_order
from ...models.image import SurfaceShape
from ...support.arrays import bits_for
from ...support.errors import InputError
from ..scenario import Scenario


def board_shape(site: Site) -> SurfaceShape | None:
    """The one board that, as mounted, makes the site's surface, if one can."""
    if site.settings.surface is None:
        return None
    panel, board = site.panel, site.settings.board
    if len(panel.states).bit_count() != 1 or (board and board.grid != (1, 1)):
        return None
    shape = SurfaceShape(panel.rows, panel.columns, bits_for(len(panel.states)))
    return shape.turned if board and board.sideways else shape


def site_for_board(scenario: Scenario, name: str | None = None, shape: SurfaceShape | None = None) -> Site:
    """The site `name`, or else the first that one board makes, real sites first. `shape` is that board's."""
    sites = scenario.sites() if name is None else [scenario.site_named(name)]
    for site in sorted(sites, key=lambda site: site.settings.board is None):
        if (found := board_shape(site)) and shape in (None, found):
            return site
    raise InputError(
        f"the emulated meter needs a site whose `surface` is one board{f' of {shape}' if shape else ''}; "
        "see --scenario and --site"
    )


def emulated_meter(
    board: EmulatedOpenSourceRis | EmulatedSmpBoard, site: Site, fault: MeterFault | None = None
) -> EmulatedMeter:
    """A meter that reads `board` at `site`, with that site's flaws and mounting."""
    tile = site.settings.board.all_tiles[0] if site.settings.board else TileSettings(port="emulated")
    order = element_order([(board.surface.rows, board.surface.columns)], [tile]).ravel()
    return EmulatedMeter(site.link(), lambda: board.states[order], fault, site.seed)
