"""When a tracker spends a reading on a path that it does not follow, and on which pattern.

It does so in its first search, to check that it has not found a mere side lobe or echo, and after a fade.
"""

import math
from collections import deque
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..support.arrays import Floats
from .beam_map import BYTE, BeamMap
from .following import RandomPool
from .rivals import Paths, Rivals, merits

_KEPT_READINGS, _DRAWS = 24, 64
_TOP = 14.0
"""A path may be this much stronger than anything that was read of it."""
_READ_AGAIN = 0.7
_FOUND, _CONFIRMED = 0.65, 0.5
"""Shares of the best: what one beam, and one of the last readings, must give the draws of a found path."""
_NULL = 0.18
"""Real nulls are no deeper than this share of the beam."""

# Odds.
_WORTH_A_LOOK, _LIKELY, _WON = 0.1, 1.0, 2.0
"""Rivals get every other reading, then every reading, and then the particles."""
_LEAST_IN_A_CHECK = 0.05
_FIRST_CHECK, _SECOND_CHECK, _LATER_CHECKS = (0.5, 0.5), (0.04, 0.36), (0.1, 0.1)
"""Of a stronger path anywhere, and of one whose side lobe is followed."""
_ECHO_AT_A_FADE, _STRAYED_AT_A_FADE = 0.5, 0.3
_ECHOES_PER_S, _RETURNS_PER_S, _BLOCKAGE_S = 0.1, 3.0, 2.5
_REPLAY_TRUST, _PASSING_TRUST = 0.6, 0.3
"""Powers of the likelihood, for readings that found the followed path and for those that follow it."""

_DELIVERY_SHARE = 0.4
_CHECK_EVERY_S = 1.0, 30.0
_SUSPECT_BACKGROUND, _CHANGED_LEVEL = 0.15, 2.2


class _Reading(NamedTuple):
    column: int
    amplitude: float
    passed_s: float


@dataclass(slots=True)
class Followed:
    """What the particles make of their path. Gains and the background are amplitudes, like readings."""

    means: Floats
    """What each column gives, for a gain of 1."""
    place: Floats
    """Where it was last seen, in beam widths."""
    best: int = 0
    peak: float = 1.0
    """What the best pattern gave there. Between the beams of a sparse codebook, even that one is weak."""
    gain: float = 1.0
    clear_gain: float = 1.0
    background: float = 0.1
    lost_s: float = 0.0


class Lookout:
    def __init__(self, beams: BeamMap, pattern_count: int, pool: RandomPool, path: Followed) -> None:
        self._map, self._pattern_count, self._pool, self._path = beams, pattern_count, pool, path
        self._rivals = Rivals(beams)
        self._read: deque[_Reading] = deque(maxlen=_KEPT_READINGS)
        self._task: Literal["search", "check", "fade"] | None = None
        self._odds = self._own_gain = self._search_scale = self._checked_level = self._delivered = 0.0
        self._unchecked_s, self._check_after_s = 0.0, _CHECK_EVERY_S[0]
        self._returning = 0.0, math.inf
        self.is_looking = False
        """Whether the reading that is due is the lookout's."""
        self.best = 0
        """The best pattern for its rivals."""

    @property
    def is_searching(self) -> bool:
        return self._task == "search"

    @property
    def strongest(self) -> float:
        """Of the last few readings."""
        return max((each.amplitude for each in self._read), default=0.0)

    def search(self) -> None:
        """Begin with nothing known."""
        self._task, self._own_gain, self._search_scale = "search", 0.0, 0.0
        self._rivals.begin_search(1, _TOP)
        self._read.clear()

    def choose(self, marks: Floats) -> int | Paths | None:
        """The column to read, a path that has won with a draw for each of `marks`, or no wish at all."""
        self.is_looking = self.is_searching or self._odds > self._bar()
        if not self.is_looking:
            return None
        path, rivals = self._path, self._rivals
        paths = rivals.draw(self._own_gain, marks[:: len(marks) // _DRAWS] + self._pool.uniform(1) / _DRAWS)
        if self.is_searching:
            means, merit = merits(self._map, paths)
        else:
            means, merit = merits(self._map, paths, self._own_gain * path.means, self._null(), self._odds)
        self.best = int(means[: self._pattern_count].argmax())
        read, peak = [each.column for each in self._read], self._map.peaks[paths.cells].mean()
        if means[self.best] > _FOUND * peak and (self.is_searching or self._odds > _WON):
            if means[read[-3:]].max(initial=0) < _CONFIRMED * peak:
                return self.best
            self.is_looking = False
            return rivals.draw(self._own_gain, marks + 0.5 / len(marks))
        merit[read] *= _READ_AGAIN
        return int(merit.argmax())

    def _bar(self) -> float:
        """The odds that are worth this reading. The longer a path is kept, the more a doubt about it is."""
        if self.is_looking:
            return _LIKELY
        if self._task == "fade":
            return _WORTH_A_LOOK
        return max(_WORTH_A_LOOK - self._unchecked_s / 5, _LEAST_IN_A_CHECK)

    def _null(self) -> float:
        return math.hypot(self._path.background, _NULL * self._own_gain)

    def weigh(self, column: int, amplitude: float, passed_s: float, mapped: float = 0.0) -> None:
        """`mapped` is what the followed path should give through `column`, for a gain of 1."""
        self._read.append(reading := _Reading(column, amplitude, passed_s))
        path, rivals, self._odds = self._path, self._rivals, 0.0
        if self._task == "search":
            self._weigh_search(reading)
        elif self._task:
            if not self.is_looking:
                self._delivered += _DELIVERY_SHARE * (amplitude / path.peak - self._delivered)
            # Scattered particles give little through any one beam, whatever their gain.
            self._own_gain = min(path.gain, self._delivered) if self._task == "fade" else path.gain
            trust = 1.0 if self.is_looking else _PASSING_TRUST
            rivals.weigh_beside(*reading, self._own_gain * mapped, self._null(), trust)
            self._odds = rivals.odds(self._own_gain)
            if self._task == "check" and self._odds <= _LEAST_IN_A_CHECK:
                self._task = None

    def _weigh_search(self, reading: _Reading) -> None:
        """The grid's gains follow the strongest reading."""
        if reading.amplitude < 1.2 * self._search_scale:
            self._rivals.weigh_alone(*reading)
            return
        self._search_scale = reading.amplitude
        self._rivals.begin_search(0.8 * reading.amplitude, _TOP * reading.amplitude)
        for each in self._read:
            self._rivals.weigh_alone(*each)

    def follow_new_path(self, paths: Paths | None, is_proven: bool = False) -> None:
        """The strongest path yet is now followed. `paths` are its draws, if it was found here."""
        path, self._check_after_s = self._path, _CHECK_EVERY_S[0]
        self._check(*_FIRST_CHECK)
        if paths is None:
            self._read.clear()
        else:
            background = min(path.background, 0.1 * path.gain)
            for each in self._read:
                own = float(np.median(paths.gains * self._map.amplitudes[paths.cells, each.column]) * BYTE)
                self._rivals.weigh_beside(*each, own, background, _REPLAY_TRUST)
        self._odds = self._rivals.odds(self._own_gain)
        if is_proven:
            self._task, self._odds, self._check_after_s = None, 0.0, _CHECK_EVERY_S[1]

    def follow_rival(self) -> None:
        """The winner is now followed, and what was known of the others still holds."""
        self._rivals.divide(self._odds)
        self._own_gain = self._delivered = self._path.gain
        self._odds = self._rivals.odds(self._own_gain)

    def _check(self, anywhere: float, side_lobe: float) -> None:
        path, rivals = self._path, self._rivals
        rivals.clear(1.5 * path.clear_gain, _TOP * path.clear_gain)
        rivals.add(anywhere)
        rivals.add(side_lobe, (1.7 * path.clear_gain, 4.5 * path.clear_gain), rivals.side_lobes(path.best))
        self._task, self._own_gain = "check", path.gain
        self._unchecked_s, self._checked_level = 0.0, path.clear_gain * path.peak

    def all_is_well(self, passed_s: float) -> None:
        """Checks once more, and again if the level has changed much or the readings fit badly."""
        path, (soonest_s, latest_s) = self._path, _CHECK_EVERY_S
        self._task = None if self._task == "fade" else self._task
        self._unchecked_s += passed_s
        if not 1 / _CHANGED_LEVEL < path.clear_gain * path.peak / self._checked_level < _CHANGED_LEVEL:
            self._check(*_FIRST_CHECK)
        elif self._unchecked_s > self._check_after_s:
            is_second = self._check_after_s == soonest_s
            if is_second or path.background > _SUSPECT_BACKGROUND * path.clear_gain:
                self._check_after_s = min(2 * self._check_after_s, latest_s)
                self._check(*(_SECOND_CHECK if is_second else _LATER_CHECKS))

    def path_is_weak(self, passed_s: float, is_lost: bool) -> None:
        """The particles have strayed, or the path is blocked: then it may come back, or an echo may serve."""
        path, rivals = self._path, self._rivals
        returns = _RETURNS_PER_S * passed_s / (1 + (path.lost_s / _BLOCKAGE_S) ** 4)
        if self._task != "fade":
            if not is_lost:
                return
            self._task, returns = "fade", _STRAYED_AT_A_FADE
            self._delivered = 0.4 * path.clear_gain
            rivals.clear(0.08 * path.clear_gain, 2.5 * path.clear_gain)
            rivals.add(_ECHO_AT_A_FADE, (0, 0.7 * path.clear_gain))
            self._returning = 0.7 * path.clear_gain, 1.3 * path.clear_gain
        rivals.add(returns, self._returning, rivals.near(path.place, path.lost_s))
        rivals.add(_ECHOES_PER_S * passed_s)
