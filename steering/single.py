"""Strategies for one receiver, a reading at a time, for callers that do other things between readings."""

from abc import abstractmethod
from collections.abc import Generator
from contextlib import closing

import numpy as np

from ..radio.scenes import Pattern
from .runner import checked_steps
from .strategy import NOTHING, Patterns, Reading, Request, SiteKnowledge, Steps, Strategy

type SingleSteps[Result] = Generator[Pattern, tuple[float, float], Result]
"""Yields a pattern, and is sent its power in dBm and the time in seconds."""


class SingleStrategy(Strategy):
    """Is written for one receiver, and serves a batch side by side."""

    @abstractmethod
    def each_alone(self, receivers: int) -> list[SingleSteps[Pattern]]: ...

    def run(self, receivers: int) -> Steps:
        going = dict(enumerate(self.each_alone(receivers)))
        patterns = [next(steps) for steps in going.values()]
        while going:
            reading = yield _as_request(patterns, self.site, [at in going for at in range(receivers)])
            for at, steps in list(going.items()):
                try:
                    patterns[at] = steps.send((float(reading.power_dbm[at]), float(reading.time_s)))
                except StopIteration as end:
                    patterns[at] = end.value
                    del going[at]
        return _as_request(patterns, self.site, [True] * receivers)


def one_by_one(strategy: Strategy) -> SingleSteps[Pattern]:
    """The readings of `strategy`, and then its choice."""
    return strategy.each_alone(1)[0] if isinstance(strategy, SingleStrategy) else _unbatched(strategy)


def _unbatched(strategy: Strategy) -> SingleSteps[Pattern]:
    site, time_s = strategy.site, 0.0
    with closing(checked_steps(strategy, 1)) as steps:
        try:
            patterns = next(steps)
            while True:
                power_dbm = np.full(patterns.rows.shape, np.nan)
                for at in np.flatnonzero(patterns.rows != NOTHING).tolist():
                    power_dbm.flat[at], time_s = yield _pattern(patterns, at, site)
                patterns = steps.send(Reading(power_dbm, time_s))
        except StopIteration as end:
            return _pattern(end.value, 0, site)


def _pattern(patterns: Patterns, at: int, site: SiteKnowledge) -> Pattern:
    """An index wherever the pattern is the codebook's, even if it came as states."""
    row, listed = int(patterns.rows.flat[at]), site.patterns
    states = listed if patterns.states is None else patterns.states
    if states is None:
        return row
    if row < site.pattern_count and listed is not None and np.array_equal(states[row], listed[row]):
        return row
    return np.asarray(states[row])


def _as_request(patterns: list[Pattern], site: SiteKnowledge, are_read: list[bool]) -> Request:
    if all(isinstance(pattern, int) for pattern in patterns):
        return np.where(are_read, np.array(patterns), NOTHING)
    assert site.patterns is not None
    states = np.array([site.patterns[each] if isinstance(each, int) else each for each in patterns])
    return Patterns(np.where(are_read, np.arange(len(states)), NOTHING), states)
