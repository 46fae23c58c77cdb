"""Reading patterns through any surface and meter, whether they are simulated or real."""

import time
from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..steering.strategy import NOTHING, Patterns, Reading
from ..support.arrays import Floats, States
from ..support.errors import InputError


class Surface(Protocol):
    """Something that takes a pattern."""

    def set_pattern(self, states: States) -> None:
        """Give each element its state, row by row. Returns once the pattern is in force, or raises."""


class Meter(Protocol):
    """Something that measures received power."""

    def read_dbm(self) -> float:
        """One fresh reading, taken through the pattern that the surface now holds."""


def read_patterns_dbm(
    surface: Surface, meter: Meter, patterns: States, progress: Callable[[int, int], None] = lambda *_: None
) -> Floats:
    """Set each of `patterns` (n, Q) in turn and read it. `progress` hears how many are done, of how many."""
    readings_dbm = np.empty(len(patterns))
    for index, states in enumerate(patterns):
        surface.set_pattern(states)
        readings_dbm[index] = meter.read_dbm()
        progress(index + 1, len(patterns))
    return readings_dbm


class BenchReceiver:
    """A surface and a meter as a strategy's batch of one. `listed` (C + P, Q) is the site's list."""

    count = 1

    def __init__(
        self,
        surface: Surface,
        meter: Meter,
        listed: States | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._surface, self._meter, self._listed, self._clock = surface, meter, listed, clock

    def states(self, patterns: Patterns) -> States:
        """The states (k, Q) of the patterns that are asked for."""
        states = self._listed if patterns.states is None else patterns.states
        if states is None:
            raise InputError("the site has no patterns; give it a `surface` or a file of `patterns`")
        return np.asarray(states[patterns.rows[patterns.rows != NOTHING]])

    def read(self, patterns: Patterns) -> Reading:
        power_dbm = np.full(patterns.rows.shape, np.nan)
        power_dbm[patterns.rows != NOTHING] = read_patterns_dbm(
            self._surface, self._meter, self.states(patterns)
        )
        return Reading(power_dbm, self._clock())
