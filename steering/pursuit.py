"""`pursuit`: a search that is repeated as a receiver moves, and starts from where the last ones led.

It is a hidden Markov model whose states are the site's sweeps. From one search to the next, the receiver goes
on as it did after that sweep or a similar one. So the sweeps should be in order of time, and about as far
apart as the searches. A reading in dB is the sweep's, plus an offset that is common to the search.
"""

import math

import numpy as np

from ..radio.scenes import Pattern
from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .following import drawn
from .single import SingleSteps, SingleStrategy
from .strategy import SiteKnowledge
from .sweep_follower import SweepGraph

_WORTH_DB, _REGRET_SHARE = 0.135, 0.1
"""It reads on while a reading's expected gain, and this share of all that is left to gain, are worth that."""
_MOST_READINGS_PER_BIT = 3
_OUT_OF_STEP, _LEAP = 0.1, 0.03
"""The chance of being a sweep ahead, or behind, and that of being anywhere."""
_CARRIED, _LASTING = 0.4, 0.05
"""The shares of a search's offset that are left at the next one, and for good."""
_UNKNOWN_GAIN_DB, _LEAST_FADE_DB = 20.0, 0.3
_TAILS, _TEMPER = 4.0, 0.85
_MARKS = (np.arange(96) + 0.5) / 96


class Pursuit(SingleStrategy):
    """Needs the site's sweeps. Each run goes on from the last, if that served as many receivers."""

    def __init__(self, site: SiteKnowledge) -> None:
        super().__init__(site)
        if site.sweeps_dbm is None or not len(site.sweeps_dbm):
            raise InputError("the search pursuit needs sweeps in the site's `data`")
        self._sweeps = _Sweeps(SweepGraph.of(site.sweeps_dbm))
        self._trails: list[_Trail] = []

    def each_alone(self, receivers: int) -> list[SingleSteps[Pattern]]:
        if len(self._trails) != receivers:
            self._trails = [_Trail(self._sweeps) for _ in range(receivers)]
        return [trail.search() for trail in self._trails]


class _Sweeps:
    """A graph's n sweeps in dB."""

    def __init__(self, graph: SweepGraph) -> None:
        self.power_dbm = graph.unit_dbm + 20 * np.log10(graph.amplitudes)
        self.variances = graph.variances * np.square(20 / math.log(10) / graph.amplitudes)
        self.peaks_dbm = self.power_dbm.max(axis=1)
        count = len(self.peaks_dbm)
        self.onward: Indices = (np.column_stack([np.arange(count), graph.similar]) + 1) % count
        self.earlier_peaks_dbm = np.roll(self.peaks_dbm, 1)
        self.fade_variance = 2 * np.square(self.peaks_dbm - self.earlier_peaks_dbm).mean() + _LEAST_FADE_DB**2


class _Trail:
    """What is known of one receiver."""

    def __init__(self, sweeps: _Sweeps) -> None:
        self._sweeps = sweeps
        self._chances: Floats = np.ones(len(sweeps.peaks_dbm))
        self._gain_db = 0.0
        self._peak_dbm: float | None = None

    def search(self) -> SingleSteps[int]:
        sweeps, chances = self._sweeps, self._moved()
        if self._peak_dbm is None:
            offsets_db, variance = np.zeros(len(chances)), _UNKNOWN_GAIN_DB**2
        else:
            fades_db = self._peak_dbm - sweeps.earlier_peaks_dbm - self._gain_db
            offsets_db, variance = self._gain_db + _CARRIED * fades_db, sweeps.fade_variance
        doubts, read = np.full(len(chances), variance), dict[int, float]()
        column, regret_db = self._advice(chances, offsets_db, read)
        while column is not None:
            read[column], _ = yield column
            misses_db = read[column] - sweeps.power_dbm[:, column] - offsets_db
            variances = doubts + sweeps.variances[:, column]
            densities = (_TAILS + misses_db**2 / variances) ** (-(_TAILS + 1) / 2) / np.sqrt(variances)
            chances *= densities**_TEMPER
            chances /= chances.sum()
            offsets_db += doubts / variances * misses_db
            doubts *= 1 - doubts / variances
            column, regret_db = self._advice(chances, offsets_db, read)
        change_db = float(chances @ offsets_db) - self._gain_db
        is_new = self._peak_dbm is None and abs(change_db) > np.ptp(sweeps.peaks_dbm) / 2
        self._gain_db += change_db * (1 if is_new else _LASTING)
        self._chances, self._peak_dbm = chances, max(read.values()) + regret_db
        return max(read, key=read.__getitem__)

    def _moved(self) -> Floats:
        onward = self._sweeps.onward
        moved = np.bincount(onward.ravel(), self._chances.repeat(onward.shape[1]), len(onward))
        moved += _OUT_OF_STEP * (np.roll(moved, 1) + np.roll(moved, -1) - 2 * moved)
        return np.asarray(moved / moved.sum() + _LEAP / len(moved))

    def _advice(
        self, chances: Floats, offsets_db: Floats, read: dict[int, float]
    ) -> tuple[int | None, float]:
        """What to read next, if anything, and by how much the best pattern may beat those that were read."""
        sweeps, roots = self._sweeps, np.sqrt(chances)  # So that unlikely sweeps are among the draws.
        rows = drawn(roots, _MARKS)
        shares, expected_dbm = (
            roots[rows] / roots[rows].sum(),
            sweeps.power_dbm[rows] + offsets_db[rows, None],
        )
        if not read:
            return int((shares @ expected_dbm).argmax()), math.inf
        above_db, widths_db = expected_dbm - max(read.values()), 0.58 * np.sqrt(sweeps.variances[rows])
        gains_db = shares @ (widths_db * np.logaddexp(0, above_db / widths_db))  # Nearly a Gaussian's.
        gains_db[list(read)], above_db[:, list(read)] = -np.inf, 0
        regret_db = float(shares @ above_db.max(axis=1))
        is_worth = gains_db.max() + _REGRET_SHARE * regret_db > _WORTH_DB
        is_allowed = len(read) < _MOST_READINGS_PER_BIT * math.log2(len(gains_db))
        return int(gains_db.argmax()) if is_worth and is_allowed else None, regret_db
