"""The one loop that holds a link, a reading at a time, for `hil track`, `controller --steer` and `live`."""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from ..radio.scenes import LinkScore, Pattern
from ..steering.single import one_by_one
from ..steering.strategy import Strategy
from ..steering.tracker import Tracker, TrackerView
from ..support.arrays import States
from .links import Link, LinkReading


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """One reading."""

    time_s: float
    pattern: int | None
    """Its index in the codebook, or None for a probe from beyond it."""
    states: States | None
    """None at a site that is known only by a table of sweeps."""
    power_dbm: float
    loss_db: float | None
    """The truth, where a scene knows it."""
    view: TrackerView | None
    """What the tracker made of it. None for a reading that it did not see, and for other strategies."""


class SteeringLoop:
    """Drives `strategy` on `link`. A strategy that returns has its choice read, and starts again.

    After an error of the link, the next `step` takes the same reading again.
    """

    def __init__(self, link: Link, strategy: Strategy) -> None:
        self.link = link
        self.strategy = strategy
        self._start()

    def _start(self) -> None:
        self._requests = _again_and_again(self.strategy)
        self._next = next(self._requests)

    @property
    def score(self) -> LinkScore | None:
        """The mean `loss_db` and the `outage_share` so far; None unless the link is simulated."""
        return self.link.score

    def step(self) -> Step:
        """The strategy's next reading."""
        pattern = self._next
        reading = self.link.read(pattern)
        self._next = self._requests.send((reading.power_dbm, reading.time_s))
        return self._step(
            pattern, reading, self.strategy.view if isinstance(self.strategy, Tracker) else None
        )

    def read(self, pattern: Pattern) -> Step:
        """Lend the surface for a reading of the caller's own. It costs air time like any other."""
        pattern = pattern if isinstance(pattern, np.ndarray) else int(pattern)
        return self._step(pattern, self.link.read(pattern), None)

    def swap(self, strategy: Strategy) -> None:
        """Go on with `strategy`. A new tracker starts from where the old one had the receiver."""
        if isinstance(strategy, Tracker) and isinstance(self.strategy, Tracker):
            strategy.take_over(self.strategy)
        self._requests.close()
        self.strategy = strategy
        self._start()

    def _step(self, pattern: Pattern, reading: LinkReading, view: TrackerView | None) -> Step:
        if isinstance(pattern, np.ndarray):
            return Step(reading.time_s, None, pattern, reading.power_dbm, reading.loss_db, view)
        listed = self.strategy.site.patterns
        states = None if listed is None else listed[pattern]
        return Step(reading.time_s, pattern, states, reading.power_dbm, reading.loss_db, view)


def _again_and_again(strategy: Strategy) -> Generator[Pattern, tuple[float, float]]:
    while True:
        yield (yield from one_by_one(strategy))
