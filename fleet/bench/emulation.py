"""Gives an emulated board a simulated site to stand in, so that an emulated meter can read it."""

from ...controller.settings import Site
from ...firmware_sim.opensourceris import EmulatedOpenSourceRis
from ...firmware_sim.power_meter import EmulatedMeter, MeterFault
from ...hil.settings import TileSettings
from ...hil.surface import element_order
from ...support.errors import InputError
from ..scenario import Scenario

_SHAPE = (16, 16)


def emulated_meter(
    board: EmulatedOpenSourceRis, scenario: Scenario, name: str | None = None, fault: MeterFault | None = None
) -> EmulatedMeter:
    """A meter at site `name`, or at the first that the board suits, with that site's flaws and mounting."""
    sites = scenario.sites() if name is None else [scenario.site_named(name)]
    suited = sorted(filter(_suits_the_board, sites), key=lambda site: site.settings.board is None)
    if not suited:
        raise InputError(
            'the emulated meter needs a site with one board\'s surface: surface = "opensourceris"'
        )
    site = suited[0]
    tile = site.settings.board.all_tiles[0] if site.settings.board else TileSettings(port="emulated")
    order = element_order([_SHAPE], [tile]).ravel()
    return EmulatedMeter(site.link(), lambda: board.states[order], fault, scenario.seed)


def _suits_the_board(site: Site) -> bool:
    if site.settings.surface is None:
        return False
    return (site.panel.rows, site.panel.columns) == _SHAPE and len(site.panel.states) == 2
