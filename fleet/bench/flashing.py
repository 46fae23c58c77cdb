"""Which model goes on which board of a scenario."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...controller.settings import Site
from ...hil.drivers import find_driver
from ...hil.settings import BoardSettings
from ...hil.smp_board import SmpBoard
from ...support.errors import InputError
from ..scenario import Scenario


@dataclass(frozen=True)
class SiteModel:
    site: str
    board: BoardSettings
    model: Path


def takes_models(site: Site) -> bool:
    board = site.settings.board
    return board is not None and issubclass(find_driver(board.driver), SmpBoard)


def site_models(scenario: Scenario, models: Path, name: str | None = None) -> Iterator[SiteModel]:
    """Each site whose boards run models, or the site `name`, with its model.

    `models` is a run's folder, a folder of NAME.onnx such as a controller keeps, or one file for one site.
    """
    sites = list(filter(takes_models, scenario.sites() if name is None else [scenario.site_named(name)]))
    if not sites:
        cause = "no site has a" if name is None else f"site {name} has no"
        raise InputError(f'{cause} board that runs models: one with risfleet\'s firmware and driver = "smp"')
    if len(sites) > 1 and not models.is_dir():
        raise InputError(f"give a run's folder, or one of {', '.join(site.name for site in sites)} as --site")
    folder = models / "sites" if (models / "sites").is_dir() else models
    for site in sites:
        assert site.settings.board is not None
        yield SiteModel(
            site.name, site.settings.board, folder / f"{site.name}.onnx" if folder.is_dir() else models
        )
