"""Records sweeps in the pauses of a walk, a few readings at a time, while the tracker holds the link."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ..fleet.live_settings import LiveSettings
from ..radio.codebook import Codebook
from ..support.seeding import random_stream

type Sweep = dict[int, float]
"""The power in dBm of each pattern that was read."""

_PART_OF_A_SWEEP, _NEAREST = 40, 24
_BURST = 3
"""With the reading that ends it, a burst takes the surface from the tracker for about 0.13 s."""
_STILL_READINGS = 4
_MOVED_DB = 1.5


class SweepRecorder:
    """Says which readings are its own. It never takes more than `settings.sweep_share` of those so far.

    A whole sweep outlasts most pauses. So with a `codebook`, whose drawing can fill in the rest, it reads the
    patterns nearest the best one and a few others. With none it reads all `pattern_count`.
    """

    def __init__(
        self, settings: LiveSettings, pattern_count: int, codebook: Codebook | None, seed: int
    ) -> None:
        self.sweeps: list[Sweep] = []
        self._settings = settings
        self._pattern_count, self._codebook = pattern_count, codebook
        self._length = min(_PART_OF_A_SWEEP, pattern_count) if codebook else pattern_count
        self._rng = random_stream(seed, "sweeps")
        self._credit = 0.0
        self._still_for = 0
        self._unread: deque[int] = deque()
        self._due: deque[int] = deque()
        self._burst: Sweep = {}
        self._sweep: Sweep = {}
        self._anchor = 0
        """The best pattern at the start. It is read after each burst, to show that nothing has moved."""

    @property
    def is_done(self) -> bool:
        return len(self.sweeps) >= self._settings.sweeps

    @property
    def is_sweeping(self) -> bool:
        return bool(self._unread or self._due)

    def next_pattern(self) -> int | None:
        """The pattern to read now, or None if this reading is the tracker's."""
        return self._due[0] if self._due else None

    def tracked(self, best: int, is_still: bool) -> None:
        """After each of the tracker's readings."""
        share = self._settings.sweep_share
        self._credit += share / (1 - share)
        self._still_for = self._still_for + 1 if is_still else 0
        if not is_still:
            self._unread.clear()
        elif self._unread:
            self._due.extend(self._unread.popleft() for _ in range(min(_BURST, len(self._unread))))
            self._due.append(self._anchor)
        elif self._still_for >= _STILL_READINGS and self._credit >= self._cost() and not self.is_done:
            self._anchor, self._sweep = best, {}
            self._unread.extend(self._plan(best))
            self._due.append(best)

    def record(self, power_dbm: float) -> None:
        """The reading of `next_pattern`."""
        self._credit -= 1
        self._burst[self._due.popleft()] = power_dbm
        if self._due:
            return
        burst, self._burst = self._burst, {}
        if abs(power_dbm - self._sweep.get(self._anchor, power_dbm)) > _MOVED_DB:
            self._unread.clear()
            self._still_for = 0
            return
        self._sweep = burst | self._sweep
        if not self._unread:
            self.sweeps.append(self._sweep)

    def _cost(self) -> int:
        return self._length + -(-self._length // _BURST)

    def _plan(self, best: int) -> Sequence[int]:
        order = np.arange(self._pattern_count)
        if self._codebook:
            beams = self._codebook.beams
            order = np.argsort(-np.abs(beams @ beams[best].conj()), kind="stable")
            self._rng.shuffle(order[_NEAREST:])
        return [pattern for pattern in order.tolist() if pattern != best][: self._length - 1]
