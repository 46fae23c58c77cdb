"""A scenario's real sites: opening their boards and meter, and steering them."""

import math
import platform
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

from ...controller.settings import Site
from ...controller.steering import Decision, choose, steer
from ...controller.table_data import TableData
from ...hil.bench import Bench
from ...hil.conditions import now
from ...hil.meters import PowerMeter, open_meter
from ...hil.on_board import steer_on_board
from ...hil.ports import usb_serial_number
from ...hil.surface import BoardSurface
from ...hil.sweep_log import has_content
from ...models.card import SitePatterns
from ...models.runtime import Classifier
from ...steering.catalogue import find_strategy
from ...steering.strategy import SiteKnowledge
from ...support.arrays import Floats, States
from ...support.errors import HardwareError, InputError
from ...support.user_code import short_reference
from ..scenario import Scenario

ON_BOARD = "on-board"
_METER_ACCESS = {"resource", "visa_library", "timeout_s", "baud", "line_ending"}
"""How a meter is reached, which has no bearing on its readings."""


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


@contextmanager
def pattern_kept(bench: Bench) -> Iterator[None]:
    """Put the boards' patterns back afterwards, also after a failure or Ctrl-C."""
    held = [(board, board.pattern_if_known()) for board in bench.surface.boards]

    def put_back() -> None:
        for board, states in held:
            if states is not None:
                board.set_pattern(states)

    try:
        yield
    except BaseException:
        with suppress(HardwareError):  # It must not hide the first failure.
            put_back()
        raise
    put_back()


def bench_conditions(site: Site, bench: Bench) -> dict[str, Any]:
    """When, and with what, a measurement is taken."""
    surface, meter, radio = bench.surface, site.settings.meter, site.radio
    setup = meter.model_dump(exclude=_METER_ACCESS, exclude_none=True) if meter else {}
    if meter and meter.function:
        setup["function"] = short_reference(meter.function)
    return {
        "time": now(),
        "risfleet": version("risfleet"),
        "python": platform.python_version(),
        "system": platform.system(),
        "site": site.name,
        "frequency_hz": radio.frequency_hz,
        "transmitter_azimuth_deg": site.settings.transmitter_azimuth_deg,
        "rows": surface.rows,
        "columns": surface.columns,
        "state_count": surface.state_count,
        "mounting": [tile.model_dump() for tile in surface.settings.mounting],
        "boards": [f"{board.info.name} {board.info.serial_number}".strip() for board in surface.boards],
        "usb_serial_numbers": [usb_serial_number(board.link.port) for board in surface.boards],
        "meter": bench.meter.identity() if isinstance(bench.meter, PowerMeter) else None,
        "meter_setup": setup,
    }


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
    """The pattern that was left set, as `states` (Q,), its power, and the `readings` and `seconds` taken."""

    method: str
    pattern: str | None
    """Its name, if it is from a codebook."""
    states: States
    power_dbm: float
    readings: int
    seconds: float


def bench_knowledge(site: Site, surface: BoardSurface) -> SiteKnowledge:
    """What a strategy may know of a real site: its boards, and its drawing and patterns if it has them."""
    if not (site.settings.surface or site.pattern_file):
        return SiteKnowledge(0, None, (surface.rows, surface.columns), surface.state_count)
    names, codebook = site_codebook(site)
    return site.knowledge(
        len(names), SitePatterns.of(surface.rows, surface.columns, surface.state_count, codebook)
    )


def recorded_sweeps_dbm(site: Site) -> Floats | None:
    """(n, C): all the sweeps of the site's table, if it has been recorded."""
    if site.settings.source != "table" or not all(map(has_content, site.settings.data_files)):
        return None
    return TableData(site).sweeps_dbm


def steer_bench(site: Site, bench: Bench, method: Classifier | str = "sweep") -> Steered:
    """Find the best pattern for where the receiver is, and leave it set.

    `method` is a site's model, the name of a search, the user's own strategy as `FILE.py:CLASS`, or
    "on-board" for the model that the board holds.
    """
    return bench_steerer(site, bench, method)()


def bench_steerer(site: Site, bench: Bench, method: Classifier | str) -> Callable[[], Steered]:
    """`steer_bench`, made ready once for many calls."""
    if isinstance(method, Classifier):
        if patterns := method.card.patterns:
            _check_fit(bench.surface, (patterns.rows, patterns.columns, patterns.state_count), "the model")
        return partial(_timed, "model", partial(steer, method), method.card.pattern_names, bench)
    if method == ON_BOARD:
        return partial(_steer_on_board, site, bench)
    calibrated = site.settings.surface and site.calibration
    if calibrated and not np.array_equal(site.codebook.patterns, site.as_drawn.codebook.patterns):
        site = site.as_drawn  # The table's patterns are older than the calibration.
    make, known = find_strategy(method), bench_knowledge(site, bench.surface)
    if known.pattern_count and method in ("bayes", "pursuit"):
        known = replace(known, sweeps_dbm=recorded_sweeps_dbm(site))
    names = site_codebook(site)[0] if known.pattern_count else ()
    return partial(_timed, short_reference(method), partial(choose, make(known)), names, bench)


def _timed(
    label: str, decide: Callable[[Bench, Bench], Decision], names: Sequence[str], bench: Bench
) -> Steered:
    started = time.perf_counter()
    decision = decide(bench, bench)
    power_dbm, readings = decision.power_dbm, decision.readings
    if math.isnan(power_dbm):  # A choice need not have been read.
        power_dbm, readings = bench.read_dbm(), readings + 1
    bench.confirm()
    name = None if decision.pattern is None else names[decision.pattern]
    return Steered(label, name, decision.states, power_dbm, readings, time.perf_counter() - started)


def _steer_on_board(site: Site, bench: Bench) -> Steered:
    started = time.perf_counter()
    choice = steer_on_board(bench.surface.boards, bench.meter)
    states, name = bench.surface.read_pattern(), str(choice.pattern)
    if site.settings.surface or site.pattern_file:
        names, codebook = site_codebook(site)
        # An image carries no names, and may be of another codebook than the scenario now gives.
        if choice.pattern < len(names) and (codebook[choice.pattern] == states).all():
            name = names[choice.pattern]
    return Steered(ON_BOARD, name, states, choice.power_dbm, choice.readings, time.perf_counter() - started)
