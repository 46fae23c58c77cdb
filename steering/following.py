"""What the tracker's particle filters share: their interface, their random numbers, and how they weigh.

Both try rare events, such as a turn or a blockage, on a fixed share of the particles at every step. The
weights then carry the event's true chance. So no event finds the filter without particles for it.
"""

import math
from abc import ABC, abstractmethod

import numpy as np

from ..support.arrays import Floats, Indices

_POOL = 2**13
_ASKED = 64
_ASKED_MARKS = (np.arange(_ASKED, dtype=np.float32) + 0.5) / _ASKED
_TEMPER = 0.6
_TAILS = 6.0
"""The degrees of freedom of a reading's error, which is Student's."""


class RandomPool:
    """Random numbers drawn once, and handed out from random offsets, at a tenth of the cost of new ones."""

    size = 2 * _POOL

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self._normal = rng.standard_normal((2, self.size), np.float32)
        self._uniform = rng.random(self.size, np.float32)
        self._offsets: list[int] = []

    def offset(self, below: int = _POOL) -> int:
        self._offsets = self._offsets or self.rng.integers(_POOL, size=1024).tolist()
        return self._offsets.pop() % below

    def normal_pairs(self, count: int) -> Floats:
        return self._normal[:, (start := self.offset()) : start + count]

    def uniform(self, count: int) -> Floats:
        return self._uniform[(start := self.offset()) : start + count]

    def indices(self, count: int, below: int) -> Indices:
        return (self.uniform(count) * np.float64(below)).astype(np.intp)


class Follower(ABC):
    """Follows one receiver from where a search found it. A column is a pattern or a probe."""

    def __init__(self, particles: int, values: int, rng: np.random.Generator) -> None:
        self._pool = RandomPool(rng)
        self._marks = np.arange(particles, dtype=np.float32) / particles
        self._evenly = np.full(_ASKED, 1 / _ASKED, np.float32)
        self._state = np.zeros((values, particles), np.float32)
        """Its last two rows are a Kalman filter: the gain, and its variance."""
        self._weights = np.ones(particles, np.float32)
        self._unit_dbm = self._expected = self._best_amplitude = self._clear_gain = 1.0
        self.best = 0
        self.is_searching = self.is_lost = self.is_moving = False
        self.misfit = 1.0

    @abstractmethod
    def start(self, pattern: int, power_dbm: float, strongest_dbm: float | None) -> None:
        """Begin anew where `pattern` is best. `strongest_dbm` is from the search, if there was one."""

    @abstractmethod
    def advance(self, passed_s: float) -> None: ...

    @abstractmethod
    def choose(self) -> int:
        """The column to read: a strong one, on whose strength the particles disagree."""

    @abstractmethod
    def weigh(self, column: int, power_dbm: float, passed_s: float) -> bool:
        """Take in a reading. False if it is so far off that a search had better start anew."""

    @property
    def expected_dbm(self) -> float:
        """Of the last reading, before it was weighed."""
        return self._unit_dbm + 20 * math.log10(max(self._expected, 1e-10))

    @property
    def best_dbm(self) -> float:
        return self._unit_dbm + 20 * math.log10(max(self._best_amplitude, 1e-10))

    def _amplitude(self, power_dbm: float) -> float:
        return float(10 ** (min(max(power_dbm - self._unit_dbm, -200), 200) / 20))

    def _one_in(self, stride: int) -> tuple[Floats, Floats]:
        """Views of the state and the weights of every `stride`th particle."""
        some = slice(self._pool.offset(stride), None, stride)
        return self._state[:, some], self._weights[some]

    def _fade(self, fades: float, recoveries: float) -> Floats:
        """With these chances the gain changes by +6 to −24 dB, or a fade ends. Gives the changed state."""
        state, weights = self._one_in(32)
        faded = state[-2] < 0.5 * self._clear_gain
        weights *= np.where(faded, 32 * recoveries, 32 * fades)
        state[-2] = self._clear_gain * np.where(
            faded, 1, np.exp(0.7 - 3.5 * self._pool.uniform(len(weights)))
        )
        state[-1] = np.square(0.2 * state[-2])
        return state

    def _follow_gain(self, gain: float, passed_s: float) -> None:
        """A deep fade is a blockage, which will end. A shallow one may well be how things now are."""
        share = gain / self._clear_gain
        memory_s = 30.0 if share < 0.25 else 8.0 if share < 0.6 else 0.7
        self._clear_gain += (gain - self._clear_gain) * min(passed_s / memory_s, 1)

    def _asked(self, weights: Floats) -> Indices:
        """A few particles that stand for all."""
        return drawn(weights, _ASKED_MARKS)

    def _update(self, amplitude: float, expected: Floats, slopes: Floats, errors: Floats) -> float:
        """Weigh a reading, and correct the gains, with which `expected` grows by `slopes`.

        `errors` is the variance for a known gain. The result is the squared miss, in standard deviations.
        """
        state, weights = self._state, self._weights
        covariances, misses = state[-1] * slopes, amplitude - expected
        variances = covariances * slopes + errors
        self._expected = float(weights.dot(expected) / weights.sum())
        surprises = misses * misses / variances
        trust = _TAILS / (_TAILS + surprises)
        steps = trust / variances
        weights *= trust ** (_TAILS / 2) * np.sqrt(steps)  # Student's density.
        weights += 1e-15
        weights /= weights.sum()
        steps *= covariances
        state[-2] += steps * misses
        state[-1] -= steps * covariances
        return float(weights.dot(surprises))

    def _resample(self) -> None:
        """By a power of the weights, so that unlikely particles last."""
        tempered = self._weights**_TEMPER
        ends, count = tempered.cumsum(), len(tempered)
        # As `drawn` with even marks, in a third of the time: count the ends that lie before each mark.
        marks_passed = (ends[:-1] * (count / ends[-1]) + self._pool.offset() / _POOL).astype(np.intp)
        kept = np.bincount(marks_passed, minlength=count)[:count].cumsum()
        self._state, self._weights = self._state.take(kept, axis=1), (self._weights / tempered).take(kept)


def drawn(weights: Floats, marks: Floats) -> Indices:
    """The indices at which ascending `marks` in [0, 1] fall, along `weights` laid end to end."""
    ends = weights.cumsum()
    return np.asarray(ends[:-1].searchsorted(marks * ends[-1]))
