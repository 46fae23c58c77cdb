"""Where a stronger path could be than the one that is followed: odds on a coarse grid of gains and places.

A weak reading rules out the places that its pattern lights. So a few wide probes find such a path, or show
that there is none, whatever the room. With no path followed yet, the odds are the chances of a first search.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Floats, Indices
from .beam_map import BYTE, BeamMap
from .following import drawn

_PER_BEAM, _GAINS = 4, 16
_ERROR = 0.17
"""How far a reading strays from the grid's, as a share of it."""
_ECHOES, _FEW_BEAMS = 0.08, 35
"""What a path adds to every reading, as a share of its gain. Among more beams, each gets less."""
_ROUGHER, _ROUGH_PRIOR = 3.1, 0.15
_FLOOR_VARIANCE = 0.3
"""Of the amplitude of a background, over its power."""
_MISLEADING = 0.05
_MOST_ODDS = 30.0
_DRIFT_PER_S = 2.4
"""The share of a cell's odds that moves to each neighbour."""
_STRONGER, _FAR_STRONGER = 1.3, 5.0
"""Between these ratios of gains, a rival comes to count in full."""
_NEAR_BEAMS, _NEAR_BEAMS_PER_S = 0.7, 1.5
_SIDE_LOBE, _MAIN_LOBE = 0.25, 0.5
_TOLD_APART, _GREED = 2.0, 0.3
_SHUFFLING = 27


@dataclass(frozen=True, eq=False)
class Paths:
    """n draws: each a cell of the map, a gain, and its echoes as a share of that gain."""

    cells: Indices
    gains: Floats
    echoes: Floats


class Rivals:
    """Odds (gains, rows, columns) against the path that is followed."""

    def __init__(self, beams: BeamMap) -> None:
        self._map, self._usual_echoes = beams, _ECHOES * min(_FEW_BEAMS / beams.beams, 1) ** 0.4
        across, down = np.maximum(beams.cells_per_beam / _PER_BEAM, 1).round().astype(int)
        self._cells = np.arange(len(beams.prior)).reshape(beams.shape[::-1])[::down, ::across].copy()
        self._places = beams.centres(self._cells) / beams.cells_per_beam[:, None, None]
        self._prior = _chances(beams.prior[self._cells].astype(np.float32) + 1e-12)
        self._drifts = [_second_differences(size) for size in self._cells.shape]
        self._gains, self._echoes = np.ones((2, _GAINS), np.float32)
        self._odds = np.zeros((_GAINS, *self._cells.shape), np.float32)

    def clear(self, lowest_gain: float, highest_gain: float) -> None:
        """Begin anew, with no odds anywhere."""
        self._gains[:] = lowest_gain * (highest_gain / lowest_gain) ** np.linspace(0, 1, _GAINS)
        self._echoes[:], self._odds[:] = self._usual_echoes, 1e-20

    def begin_search(self, lowest_gain: float, highest_gain: float) -> None:
        self.clear(lowest_gain, highest_gain)
        self._echoes[1::2] *= _ROUGHER
        self._odds[::2], self._odds[1::2] = (1 - _ROUGH_PRIOR) * self._prior, _ROUGH_PRIOR * self._prior

    def add(self, odds: float, gains: tuple[float, float] = (0, math.inf), at: Floats | None = None) -> None:
        """Shares `odds` among the range of `gains`, and among cells by the chances `at` or the prior."""
        some = self._odds[slice(*self._gains.searchsorted(gains))]
        some += (self._prior if at is None else at) * (odds / len(some))

    def near(self, place: Floats, since_s: float) -> Floats:
        """The chance of each cell, for a receiver that was at `place` (2,), in beam widths, so long ago."""
        reach = _NEAR_BEAMS + _NEAR_BEAMS_PER_S * since_s
        offsets = (self._places - place[:, None, None]) / reach
        return _chances(self._prior * (1 + np.square(offsets).sum(axis=0)) ** -1.5)

    def side_lobes(self, column: int) -> Floats:
        """The chance of each cell, for a receiver that stands in a side lobe of `column`."""
        mapped = self._map.amplitudes[self._cells, column] * BYTE
        return _chances(self._prior * (np.minimum(mapped, _SIDE_LOBE) ** 4 * (mapped < _MAIN_LOBE) + 1e-9))

    def weigh_alone(self, column: int, amplitude: float, passed_s: float) -> None:
        """A reading of a search."""
        odds, powers, echoes = self._predict(column, passed_s)
        odds *= _likelihood(amplitude, powers, echoes)
        self._odds = _chances(odds) + 1e-5 * self._prior

    def weigh_beside(
        self, column: int, amplitude: float, passed_s: float, own: float, background: float, trust: float
    ) -> None:
        """A reading of which the followed path explains `own`. That hides any rival that would give less."""
        odds, powers, echoes = self._predict(column, passed_s)
        floor = background**2
        own_power = own**2 + floor
        # A rival's echoes would be alike in all readings of the followed beam, so they count only off it.
        ratios = _likelihood(
            amplitude, np.maximum(powers, own_power), floor + echoes * (own_power < 4 * echoes)
        )
        ratios *= (1 - _MISLEADING) / float(_likelihood(amplitude, own_power, floor))
        odds *= (ratios + _MISLEADING) ** trust
        self._odds = odds * min(_MOST_ODDS / (float(odds.sum()) + 1e-9), 1) + 1e-20

    def _predict(self, column: int, passed_s: float) -> tuple[Floats, Floats, Floats]:
        """The odds once receivers have moved, the power that each would give, and that of its echoes."""
        down, across = self._drifts
        odds = self._odds + min(_DRIFT_PER_S * passed_s, 0.25) * (down @ self._odds + self._odds @ across)
        mapped = self._map.amplitudes[self._cells, column] * BYTE
        echoes = np.square(self._gains * self._echoes)[:, None, None]
        return odds, np.square(self._gains)[:, None, None] * np.square(mapped) + echoes, echoes

    def odds(self, own_gain: float) -> float:
        """Of a path that is stronger than `own_gain`, counted by how much."""
        return float(self._worth(own_gain).dot(self._odds.reshape(_GAINS, -1).sum(axis=1)))

    def divide(self, odds: float) -> None:
        self._odds /= odds

    def draw(self, own_gain: float, marks: Floats) -> Paths:
        worth = self._odds * self._worth(own_gain)[:, None, None]
        rows, cells = np.divmod(drawn(worth.ravel(), marks), self._cells.size)
        return Paths(self._cells.take(cells), self._gains[rows], self._echoes[rows])

    def _worth(self, own_gain: float) -> Floats:
        nepers = np.log(self._gains) - math.log(_STRONGER * max(own_gain, 1e-20))
        return np.asarray(np.minimum(np.maximum(nepers / math.log(_FAR_STRONGER / _STRONGER), 0), 1))


def merits(
    beams: BeamMap, paths: Paths, own: Floats | None = None, background: float = 0.0, odds: float = math.inf
) -> tuple[Floats, Floats]:
    """Each column's mean amplitude over `paths`, and how well it would tell them from each other.

    As far as their `odds` are low, it counts how well it would tell them from the path that gives `own`.
    """
    mapped, gains = beams.amplitudes.take(paths.cells, axis=0) * BYTE, paths.gains[:, None]
    count, echoes = len(mapped), np.square(gains * paths.echoes[:, None])
    evenly, other = np.full(count, 1 / count, np.float32), (_SHUFFLING * np.arange(count) + 5) % count
    powers = np.square(mapped * gains) + echoes
    if own is not None:
        own = np.square(own) + background**2
        np.maximum(powers, own, out=powers)
    variances = _TOLD_APART * _variances(powers, echoes if own is None else background**2)
    expected, places = np.sqrt(powers), beams.centres(paths.cells) / beams.cells_per_beam[:, None]
    distances = np.minimum(np.square(places - places[:, other]).sum(axis=0), 1) + 0.01
    gaps = np.square(expected - expected[other])
    told = _chances(distances).dot(gaps / (gaps + variances + variances[other]))
    if own is not None:
        gaps = np.square(expected - np.sqrt(own))
        told = (odds * told + evenly.dot(gaps / (gaps + 2 * variances))) / (1 + odds)
    means = evenly.dot(mapped)
    return means, told + _GREED * means


def _variances(powers: Floats | float, floor: Floats | float) -> Floats:
    return np.asarray(_ERROR**2 * powers + _FLOOR_VARIANCE * floor)


def _likelihood(amplitude: float, powers: Floats | float, floor: Floats | float) -> Floats:
    """Student's density with 4 degrees of freedom, where `powers` are expected over a `floor`."""
    variances = _variances(powers, floor)
    trust = variances / (variances + np.square(amplitude - np.sqrt(powers)) / 4)
    return np.asarray(trust * trust * np.sqrt(trust / variances))


def _chances(weights: Floats) -> Floats:
    return np.asarray(weights / weights.sum())


def _second_differences(size: int) -> Floats:
    neighbours = np.eye(size, k=1, dtype=np.float32) + np.eye(size, k=-1, dtype=np.float32)
    return np.asarray(neighbours - np.diag(neighbours.sum(axis=0)))
