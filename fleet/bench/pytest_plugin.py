"""The `ris_bench` and `ris_meter` fixtures: an emulated bench, or a real one with `--ris-scenario`.

pytest loads this in every project where risfleet is installed, so it imports nothing else until asked.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ...hil.readings import Meter
    from .site_bench import SiteBench


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("risfleet")
    group.addoption("--ris-scenario", metavar="FILE", help="use the real board and meter of this scenario")
    group.addoption("--ris-site", metavar="NAME", help="its site, if several have hardware")
    group.addoption("--ris-emulate", action="store_true", help="emulate that site instead")
    group.addoption(
        "--ris-fault", action="append", metavar="NAME=VALUE", help="a fault of the emulated surface"
    )


@pytest.fixture
def ris_bench(request: pytest.FixtureRequest) -> Iterator[SiteBench]:
    """A site's boards and meter, open. The pattern is put back after the test."""
    from ...firmware_sim.device import BoardKind
    from ...firmware_sim.surface_faults import SurfaceFaults
    from ...support.errors import InputError, RisfleetError
    from ..scenario_files import load_scenario
    from .emulation import metered_site
    from .hardware import pattern_kept, real_site
    from .site_bench import emulated_site_bench, real_site_bench

    scenario, name, emulate, faults, port, driver = (
        request.config.getoption(f"--ris-{option}")
        for option in ("scenario", "site", "emulate", "fault", "port", "driver")
    )
    with ExitStack() as stack:
        try:
            if port and (emulate or not scenario):
                raise InputError("a real board needs a real meter; give both in a --ris-scenario")
            if scenario and not emulate:
                if faults:
                    raise InputError("--ris-fault is for an emulated bench; add --ris-emulate")
                site = real_site(load_scenario(scenario), name)
                if port:
                    changed = load_scenario(scenario, {f"site.{site.name}.board.port": port})
                    site = changed.site_named(site.name)
                opened = real_site_bench(site)
            else:
                site = (
                    real_site(load_scenario(scenario), name) if scenario else metered_site(BoardKind(driver))
                )
                kind = site.settings.board.driver if scenario and site.settings.board else driver
                opened = emulated_site_bench(site, kind, SurfaceFaults.from_options(faults or ()))
            bench = stack.enter_context(opened)
            stack.enter_context(pattern_kept(bench))
        except RisfleetError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        yield bench


@pytest.fixture
def ris_meter(ris_bench: SiteBench) -> Meter:
    """The meter that reads through `ris_board` and `ris_bench`."""
    return ris_bench.meter
