"""Holding a link: search once, then follow the receiver with beams that still carry the link."""

import math
from dataclasses import dataclass
from typing import Literal, NoReturn

import numpy as np

from ..support.seeding import random_stream
from .bayes import Bayes
from .beam_map import beam_map
from .particles import ParticleFilter
from .single import SingleSteps, as_request, one_by_one
from .strategy import NOTHING, SiteKnowledge, Steps, Strategy

_SEARCH_READINGS_PER_BIT = 3
"""A receiver that moves would leave a longer search behind."""
_TOO_STRONG, _TOO_WEAK = 2.0, 1e-4
"""A reading this far above the clear gain shows that a side lobe was followed, or a shadow has ended."""
_MOST_IN_DOUBT = 30
_STILL_BEAMS_PER_S, _STILL_AFTER_S = 0.25, 1.0
_LONGEST_STEP_S, _MOST_STEPS = 0.1, 10


@dataclass(frozen=True, slots=True)
class TrackerView:
    """What a tracker makes of its last reading."""

    state: Literal["searching", "tracking", "lost"] = "searching"
    """`lost` while readings are weak: the receiver is blocked, or somewhere else."""
    best: int = 0
    """The pattern of the codebook that it takes to be best."""
    expected_dbm: float = math.nan
    """What it expected the reading to be."""
    level_dbm: float = math.nan
    """What it takes the best pattern to deliver."""
    direction_deg: tuple[float, float] | None = None
    """Where the best pattern points, if the codebook is a grid."""
    speed_beams_per_s: float = 0.0
    still: bool = False
    misfit: float = 1.0
    """The variance of recent errors, over what the drawing or the sweeps lead it to expect. At least 1."""


class Tracker(Strategy):
    """Never returns. It needs the site's drawing or sweeps, and no training.

    It starts with `search`, such as a model's strategy, or else with `bayes`. It searches again when it has
    followed a side lobe; after a turn or a blockage it finds the receiver by itself.
    """

    def __init__(self, site: SiteKnowledge, search: Strategy | None = None) -> None:
        super().__init__(site)
        self._map = beam_map(site)
        self._search = search or Bayes(site)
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

    def run(self, receivers: int) -> Steps:
        self.views = [TrackerView()] * receivers
        found, self._handed_over = dict(enumerate(self._handed_over)), []
        holding = [self._hold(receiver, found.get(receiver)) for receiver in range(receivers)]
        patterns = [next(steps) for steps in holding]
        while True:
            reading = yield as_request(patterns, self.site)
            powers_dbm = reading.power_dbm.tolist()
            patterns = [
                steps.send((dbm, reading.time_s)) for steps, dbm in zip(holding, powers_dbm, strict=True)
            ]

    def _hold(self, receiver: int, found: int | None) -> SingleSteps[NoReturn]:
        particles = ParticleFilter(self._map, self.site.pattern_count, random_stream(0, "tracker", receiver))
        while True:
            if found is None:
                self.views[receiver] = TrackerView(best=self.views[receiver].best, misfit=particles.misfit)
                found = yield from self._find()
            particles.start(found)
            yield from self._follow(receiver, particles)
            found = None

    def _find(self) -> SingleSteps[int]:
        if not isinstance(search := self._search, Bayes):
            choice = yield from one_by_one(search)
            assert isinstance(choice, int), "a tracker's search must choose from the codebook"
            return choice
        read: list[int] = []
        powers_dbm: list[float] = []
        most = _SEARCH_READINGS_PER_BIT * math.log2(self.site.pattern_count)
        while True:
            best, wanted = (
                int(each[0]) for each in search.advise(np.array([read], np.intp), np.array([powers_dbm]))
            )
            if wanted == NOTHING or len(read) >= most:
                return best
            hypotheses = search.hypotheses
            row = wanted if hypotheses.rows is None else int(hypotheses.rows[wanted])
            listed = self.site.patterns if hypotheses.patterns is None else hypotheses.patterns
            power_dbm, _ = yield row if row < self.site.pattern_count or listed is None else listed[row]
            read.append(wanted)
            powers_dbm.append(power_dbm)

    def _follow(self, receiver: int, particles: ParticleFilter) -> SingleSteps[None]:
        """Until a new search is called for."""
        count, probes = self.site.pattern_count, self._map.probes
        _, before_s = yield particles.best
        unit_dbm, time_s = yield particles.best
        reading_s, moved_s, in_doubt = max(time_s - before_s, 1e-4), time_s, 0.0
        while in_doubt < _MOST_IN_DOUBT and particles.clear_gain > _TOO_WEAK:
            particles.advance(reading_s)
            column = particles.choose()
            power_dbm, now_s = yield column if probes is None or column < count else probes[column - count]
            passed_s, time_s = max(now_s - time_s, 1e-4), now_s
            if (late_s := passed_s - reading_s) > reading_s / 2:
                steps = min(math.ceil(late_s / _LONGEST_STEP_S), _MOST_STEPS)
                for _ in range(steps):
                    particles.advance(min(late_s / steps, 3 * _LONGEST_STEP_S))
            reading_s += 0.1 * (min(max(passed_s, reading_s / 2), 2 * reading_s) - reading_s)
            amplitude = 10 ** (min(power_dbm - unit_dbm, 200) / 20)
            if not amplitude < _TOO_STRONG * particles.clear_gain:
                return
            particles.weigh(column, amplitude, passed_s)
            # Weak readings with a fair gain are no blockage.
            astray = particles.doubt > 0.3 and particles.gain > 0.25 * particles.clear_gain
            in_doubt = in_doubt + 1 if astray else 0.9 * in_doubt
            lost = particles.doubt > 0.6
            moved_s = time_s if lost or particles.speed_beams_per_s > _STILL_BEAMS_PER_S else moved_s
            self.views[receiver] = TrackerView(
                "lost" if lost else "tracking",
                particles.best,
                unit_dbm + 20 * math.log10(max(particles.expected, 1e-10)),
                unit_dbm + 20 * math.log10(max(particles.best_amplitude, 1e-10)),
                self._directions_deg[particles.best] if self._directions_deg else None,
                particles.speed_beams_per_s,
                time_s - moved_s > _STILL_AFTER_S,
                particles.misfit,
            )
