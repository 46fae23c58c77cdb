"""Holding a link: search once, then follow the receiver with beams that still carry the link."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NoReturn

import numpy as np

from ..radio.scenes import Pattern
from ..support.errors import InputError
from ..support.seeding import random_stream
from .bayes import Bayes
from .beam_map import beam_map
from .following import Follower
from .map_follower import MapFollower
from .runner import READING_S
from .single import SingleSteps, SingleStrategy, one_by_one
from .strategy import SiteKnowledge, Strategy
from .sweep_follower import SweepFollower, SweepGraph

type State = Literal["searching", "tracking", "lost"]

_AGEING_DB = 0.4
"""A search that is cut short takes its strongest reading, less this for each reading since."""
_STILL_AFTER_S = 1.0
_LONGEST_STEP_S, _MOST_STEPS = 0.3, 10


@dataclass(frozen=True, slots=True)
class TrackerView:
    """What a tracker makes of its last reading."""

    state: State = "searching"
    """`lost` while readings are weak: the receiver is blocked, or somewhere else."""
    best: int = 0
    """The pattern of the codebook that it takes to be best."""
    direction_deg: tuple[float, float] | None = None
    """Where that points, if the codebook is a grid."""
    expected_dbm: float = math.nan
    """What it expected the reading to be."""
    level_dbm: float = math.nan
    """What it takes the best pattern to deliver."""
    still: bool = False
    misfit: float = 1.0
    """The variance of recent errors, over what the drawing or the sweeps lead it to expect. At least 1."""


class Tracker(SingleStrategy):
    """Never returns. It needs the site's drawing or sweeps, and no training.

    It starts with `search`, such as a model's strategy, or else with a search of its own. It searches again
    when a reading is far too strong; after a turn or a blockage it finds the receiver by itself.
    """

    def __init__(self, site: SiteKnowledge, search: Strategy | None = None) -> None:
        super().__init__(site)
        self._new_follower: Callable[[np.random.Generator], Follower]
        if beams := beam_map(site):
            self._new_follower = partial(MapFollower, beams, site.pattern_count)
        elif site.sweeps_dbm is not None and len(site.sweeps_dbm):
            self._new_follower = partial(SweepFollower, SweepGraph.of(site.sweeps_dbm))
        else:
            raise InputError("tracking needs the site's `surface`, or sweeps in its `data`")
        self._probes = beams.probes if beams else None
        self._search = search or (None if beams else Bayes(site))
        self._directions_deg = site.codebook and site.codebook.directions_deg
        self.views = [TrackerView()]
        """One for each receiver."""
        self._handed_over: list[int | None] = []

    @property
    def view(self) -> TrackerView:
        return self.views[0]

    def take_over(self, other: Tracker) -> None:
        """The next run starts from the beams that `other` holds, with no search."""
        if other.site.pattern_count == self.site.pattern_count:
            self._handed_over = [view.best if view.state == "tracking" else None for view in other.views]

    def each_alone(self, receivers: int) -> list[SingleSteps[Pattern]]:
        self.views = [TrackerView()] * receivers
        found, self._handed_over = dict(enumerate(self._handed_over)), []
        return [self._hold(receiver, found.get(receiver)) for receiver in range(receivers)]

    def _hold(self, receiver: int, found: int | None) -> SingleSteps[NoReturn]:
        follower = self._new_follower(random_stream(0, "tracker", receiver))
        while True:
            strongest_dbm = None
            if found is None:
                self.views[receiver] = TrackerView(best=self.views[receiver].best, misfit=follower.misfit)
                if self._search:
                    found, strongest_dbm = yield from self._find(receiver, self._search)
            if found is None:
                assert isinstance(follower, MapFollower)
                follower.search()
            else:
                self.views[receiver] = self._view("tracking", found, misfit=follower.misfit)
                power_dbm, _ = yield found
                follower.start(found, power_dbm, strongest_dbm)
            yield from self._follow(receiver, follower)
            found = None

    def _view(self, state: State, best: int, **rest: Any) -> TrackerView:
        direction_deg = self._directions_deg[best] if self._directions_deg else None
        return TrackerView(state, best, direction_deg, **rest)

    def _find(self, receiver: int, search: Strategy) -> SingleSteps[tuple[int, float]]:
        """The search's choice, and its strongest reading. `bayes` is cut short: the receiver may move."""
        count, steps = self.site.pattern_count, one_by_one(search)
        most = max(2 * math.log2(count), math.sqrt(count)) if isinstance(search, Bayes) else math.inf
        strongest_dbm = latest_dbm = -math.inf
        latest: int | None = None
        try:
            pattern = next(steps)
            for readings in itertools.count(1):
                power_dbm, time_s = yield pattern
                strongest_dbm, latest_dbm = max(strongest_dbm, power_dbm), latest_dbm - _AGEING_DB
                if isinstance(pattern, int) and power_dbm > latest_dbm:
                    latest, latest_dbm = pattern, power_dbm
                    self.views[receiver] = replace(self.views[receiver], best=pattern)
                if readings >= most and latest is not None:
                    break
                pattern = steps.send((power_dbm, time_s))
        except StopIteration as end:
            latest = end.value
        assert isinstance(latest, int), "a tracker's search must choose from the codebook"
        return latest, strongest_dbm

    def _follow(self, receiver: int, follower: Follower) -> SingleSteps[None]:
        """Until a new search is called for."""
        count, probes = self.site.pattern_count, self._probes
        reading_s, time_s, moved_s = READING_S, math.nan, math.inf
        for readings in itertools.count():
            follower.advance(reading_s)
            column = follower.choose()
            power_dbm, now_s = yield column if probes is None or column < count else probes[column - count]
            passed_s, time_s = max(now_s - time_s, 1e-4) if readings else reading_s, now_s
            moved_s = min(moved_s, time_s)
            if readings == 1:
                reading_s = min(passed_s, _LONGEST_STEP_S)
            if (late_s := passed_s - reading_s) > reading_s / 2:
                steps = min(math.ceil(late_s / _LONGEST_STEP_S), _MOST_STEPS)
                for _ in range(steps):
                    follower.advance(min(late_s / steps, _LONGEST_STEP_S))
            reading_s += 0.1 * (min(passed_s, 2 * reading_s, _LONGEST_STEP_S) - reading_s)
            if not follower.weigh(column, power_dbm, passed_s):
                return
            moved_s = time_s if follower.is_searching or follower.is_lost or follower.is_moving else moved_s
            self.views[receiver] = self._view(
                "searching" if follower.is_searching else "lost" if follower.is_lost else "tracking",
                follower.best,
                expected_dbm=follower.expected_dbm,
                level_dbm=follower.best_dbm,
                still=time_s - moved_s > _STILL_AFTER_S,
                misfit=follower.misfit,
            )
