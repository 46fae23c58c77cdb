"""Any strategy for one receiver, a reading at a time, for callers that do other things between readings."""

from collections.abc import Generator

import numpy as np

from ..radio.scenes import Pattern
from .runner import checked_request
from .strategy import NOTHING, Patterns, Reading, Request, SiteKnowledge, Strategy

type SingleSteps[Result] = Generator[Pattern, tuple[float, float], Result]
"""Yields a pattern, and is sent its power in dBm and the time in seconds."""


def one_by_one(strategy: Strategy) -> SingleSteps[Pattern]:
    """The readings of `strategy`, and then its choice."""
    site, steps, time_s = strategy.site, strategy.run(1), 0.0
    try:
        request = next(steps)
        while True:
            if type(request) is int and 0 <= request < site.pattern_count:  # A tracker's usual step.
                power, time_s = yield request
                power_dbm = np.array([power])
            else:
                patterns = checked_request(request, site, 1)
                power_dbm = np.full(patterns.rows.shape, np.nan)
                for at in np.flatnonzero(patterns.rows != NOTHING).tolist():
                    power_dbm.flat[at], time_s = yield _pattern(patterns, at, site)
            request = steps.send(Reading(power_dbm, time_s))
    except StopIteration as end:
        return _pattern(checked_request(end.value, site, 1), 0, site)
    finally:
        steps.close()


def _pattern(patterns: Patterns, at: int, site: SiteKnowledge) -> Pattern:
    """An index wherever the pattern is the codebook's, even if it came as states."""
    row, listed = int(patterns.rows.flat[at]), site.patterns
    states = listed if patterns.states is None else patterns.states
    if states is None:
        return row
    if row < site.pattern_count and listed is not None and np.array_equal(states[row], listed[row]):
        return row
    return np.asarray(states[row])


def as_request(patterns: list[Pattern], site: SiteKnowledge) -> Request:
    """One request that reads a pattern for each receiver."""
    if all(isinstance(pattern, int) for pattern in patterns):
        return patterns[0] if len(patterns) == 1 else np.array(patterns)
    assert site.patterns is not None
    return Patterns.of(
        np.array([site.patterns[each] if isinstance(each, int) else each for each in patterns])
    )
