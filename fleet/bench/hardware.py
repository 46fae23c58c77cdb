"""A scenario's real sites: opening their boards and meter, and steering them."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, get_args

from ...controller.searches import Found, Greedy, full_sweep, greedy_search
from ...controller.settings import Site
from ...controller.steering import steer
from ...hil.bench import Bench
from ...hil.meters import open_meter
from ...hil.surface import BoardSurface
from ...models.runtime import Classifier
from ...support.arrays import States
from ...support.errors import InputError, suggestion
from ..scenario import Scenario

type Search = Literal["sweep"] | Greedy


def real_site(scenario: Scenario, name: str | None = None) -> Site:
    """The site called `name`, or else the only one with a board or a meter."""
    if name is not None:
        return scenario.site_named(name)
    real = [site for site in scenario.sites() if site.settings.board or site.settings.meter]
    if not real:
        raise InputError("no site has a [site.board] or [site.meter]; `risfleet init bench` shows one")
    if len(real) > 1:
        raise InputError(f"pick one with --site: {', '.join(site.name for site in real)}")
    return real[0]


@contextmanager
def open_bench(site: Site) -> Iterator[Bench]:
    """The site's boards and meter, open. The boards must add up to the site's surface."""
    board, meter = site.settings.board, site.settings.meter
    if board is None or meter is None:
        raise InputError(f"site {site.name} needs a [site.{'board' if board is None else 'meter'}]")
    with BoardSurface(board) as surface:
        if site.settings.surface:
            panel = site.panel
            _check_fit(surface, (panel.rows, panel.columns, len(panel.states)), "the site's `surface`")
        with open_meter(meter) as power_meter:
            yield Bench(surface, power_meter)


def _check_fit(surface: BoardSurface, shape: tuple[int, int, int], what: str) -> None:
    if shape != (found := (surface.rows, surface.columns, surface.state_count)):
        wanted, there = ("{} × {} elements of {} states".format(*each) for each in (shape, found))
        raise InputError(f"{what} has {wanted}, but the board has {there}")


def site_codebook(site: Site) -> tuple[list[str], States]:
    """The names and states (C, Q) of the patterns that a site chooses among."""
    if site.settings.surface:
        return list(site.codebook.names), site.codebook.patterns
    if site.pattern_file is None:
        raise InputError(f"site {site.name} needs a `surface`, or a file of `patterns`")
    return site.pattern_file.codebook_names, site.pattern_file.codebook


@dataclass(frozen=True, eq=False)
class Steered:
    method: str
    pattern: str | None
    """Its name, if it is from a codebook."""
    states: States
    power_dbm: float
    readings: int
    seconds: float


def steer_bench(site: Site, bench: Bench, method: Classifier | Search = "sweep") -> Steered:
    """Find the best pattern for where the receiver is, by a site's model or a search, and leave it set."""
    searches = ("sweep", *get_args(Greedy.__value__))
    if not isinstance(method, Classifier) and method not in searches:
        raise InputError(f"{method!r} is no Classifier and no search; {suggestion(str(method), searches)}")
    surface = bench.surface
    names: list[str] = []
    if method == "sweep":
        names, codebook = site_codebook(site)
    started = time.perf_counter()
    if isinstance(method, Classifier):
        names, found = list(method.card.pattern_names), _by_model(method, bench)
    elif method == "sweep":
        found = full_sweep(bench, bench, codebook)
    else:
        found = greedy_search(bench, bench, (surface.rows, surface.columns), surface.state_count, method)
    bench.confirm()
    return Steered(
        "model" if isinstance(method, Classifier) else method,
        None if found.index is None else names[found.index],
        found.states,
        found.power_dbm,
        found.readings,
        time.perf_counter() - started,
    )


def _by_model(model: Classifier, bench: Bench) -> Found:
    if patterns := model.card.patterns:
        _check_fit(bench.surface, (patterns.rows, patterns.columns, patterns.state_count), "the model")
    decision = steer(model, bench, bench)
    assert model.card.codebook is not None  # `steer` has refused a model without one.
    power_dbm, readings = decision.power_dbm, decision.readings
    if math.isnan(power_dbm):  # A model without checks never reads the pattern that it picks.
        power_dbm, readings = bench.read_dbm(), readings + 1
    return Found(model.card.codebook[decision.pattern], power_dbm, readings, decision.pattern)
