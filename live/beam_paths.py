"""The cheapest account of a second of readings by a beam that moves as people walk: Viterbi's algorithm.

A state is a velocity, a gain, and a place in u and v near where the beam was. Legs are straight, and each
turn has a price. Costs are twice a negative log-likelihood, kept as small integers for speed.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from ..support.arrays import Floats

type Costs = NDArray[np.int16]
"""(velocities, gains · v · u)"""

_UNIT = 8
_NEVER = 12_000
_TURN, _STOP, _GAIN_STEP = 15, 10, 2
_REPEAT_WITHIN, _ABRUPTNESS, _MOST_ABRUPT = 4, 3.0, 12.0
_FADING_ERRORS = 2.0
"""A walker passes through the ripples of a direct path from one reading to the next."""
_TAILS = 4
"""The degrees of freedom of a reading's error, which is Student's."""
_BACKGROUND = 0.07
_TAPER_S = 0.3
"""Readings this far from the moment in question count half, since no leg is quite straight."""


@dataclass(frozen=True)
class Allowance:
    """What a path may do. Speeds are in sines a second."""

    gains: tuple[float, ...]
    speeds_across: tuple[float, ...]
    speeds_up: tuple[float, ...]
    shadow_cost: int | None = None
    """Of any change of gain at any time. Without it, the gain drifts only at turns."""


@dataclass(frozen=True, eq=False)
class Window:
    """n readings, as shares of the link's level, and what the drawing expects of them on a grid."""

    times_s: Floats
    """(n,), from the moment in question."""
    amplitudes: Floats
    """(n,)"""
    errors: Floats
    """(n,): each one's standard deviation."""
    maps: Floats
    """(n, v, u)"""
    cell: Floats
    """(2,): the grid's steps in u and v."""


class BeamPaths:
    def __init__(self, window: Window, allowance: Allowance) -> None:
        self._allowance, self._shape = allowance, (len(allowance.gains), *window.maps.shape[1:])
        self._misfits = _misfits(window, allowance.gains)
        across, up = (
            (0, *speeds, *(-speed for speed in speeds))
            for speeds in (allowance.speeds_across, allowance.speeds_up)
        )
        velocities = np.array([(u, v) for u in across for v in up])
        prices = np.where(velocities.any(axis=1), _TURN, _STOP)
        self._prices = (_UNIT * prices[:, None]).astype(np.int16)
        places = np.round(window.times_s[:, None, None] * velocities / window.cell).astype(int)
        moves = np.diff(places @ (1, self._shape[2]), axis=0)
        # Each velocity's row is moved by reading it from its own offset in a padded copy.
        margin, size = int(np.abs(moves).max()), self._misfits.shape[1]
        padded = np.full((len(velocities), size + 2 * margin), _NEVER, np.int16)
        self._before_move, self._moved = padded[:, margin:][:, :size], sliding_window_view(padded, size, 1)
        self._rows, self._offsets = np.arange(len(velocities)), margin - moves

    def unbroken(self, kept: range = range(0)) -> tuple[float, dict[int, Costs]]:
        """The cost of the best path, and of all paths just before each of the readings in `kept`."""
        costs, before = self._misfits[0] + self._prices, {}
        for reading in range(1, len(self._misfits)):
            costs = self._advanced(costs, reading)
            if reading in kept:
                before[reading] = costs.copy()
            costs += self._misfits[reading]
        return int(costs.min()) / _UNIT, before

    def broken(self, before: dict[int, Costs], least_cells: int, *, any_gain: bool = False) -> float:
        """The cost of the best path that jumps at least so far in u, just before one of those readings.

        With `any_gain`, the gain changes with it for free. That gives a lower bound in half the time.
        """
        costs = np.full_like(before[min(before)], _NEVER)
        for reading in range(min(before), len(self._misfits)):
            costs = self._advanced(costs, reading)
            if reading in before:
                shaped = costs.reshape(len(costs), *self._shape)
                origins = before[reading].reshape(shaped.shape)
                origins = origins.min(axis=1, keepdims=True) if any_gain else _with_gain_steps(origins)
                for way in (np.s_[..., :], np.s_[..., ::-1]):
                    landings = shaped[way][..., least_cells:]
                    cheapest = np.minimum.accumulate(origins[way], axis=-1)[..., :-least_cells]
                    np.minimum(landings, cheapest, out=landings)
            costs += self._misfits[reading]
        return int(costs.min()) / _UNIT

    def _advanced(self, costs: Costs, reading: int) -> Costs:
        gains = self._shape[0]
        if (shadow_cost := self._allowance.shadow_cost) is not None:
            any_gain = costs.reshape(len(costs), gains, -1).min(axis=1) + _UNIT * shadow_cost
            costs = np.minimum(costs, np.tile(any_gain, gains))
        turning = costs.min(axis=0).reshape(gains, -1)
        drifted = turning + _UNIT * _GAIN_STEP
        np.minimum(turning[1:], drifted[:-1], out=turning[1:])
        np.minimum(turning[:-1], drifted[1:], out=turning[:-1])
        np.minimum(costs, turning.ravel() + self._prices, out=self._before_move)
        return np.asarray(self._moved[self._rows, self._offsets[reading - 1]])


def abruptness(window: Window, allowance: Allowance, readings: range) -> float:
    """What any unbroken path costs more, if one of `readings` repeats a pattern and has changed too fast.

    The drawing's errors are the same both times, so this sees a smaller step than the paths can.
    """
    excess = 0.0
    for late in readings:
        for early in range(late - 1, late - _REPEAT_WITHIN - 1, -1):
            if np.array_equal(window.maps[early], window.maps[late]):
                cells = (
                    allowance.speeds_across[-1]
                    * (window.times_s[late] - window.times_s[early])
                    / window.cell[0]
                )
                most = cells * np.abs(np.diff(window.maps[late])).max()
                change = abs(window.amplitudes[late] - window.amplitudes[early])
                excess = max(excess, float((change - most) / window.errors[late]) - _FADING_ERRORS)
                break
    return min(_ABRUPTNESS * excess**2, _MOST_ABRUPT)


def _with_gain_steps(costs: Costs) -> Costs:
    """`costs` (velocities, gains, v, u), if the gain may first change at the price of each step."""
    costs, gains = costs.copy(), range(costs.shape[1])
    for old, new in (*pairwise(gains), *pairwise(reversed(gains))):
        np.minimum(costs[:, new], costs[:, old] + _UNIT * _GAIN_STEP, out=costs[:, new])
    return costs


def _misfits(window: Window, gains: tuple[float, ...]) -> Costs:
    """(n, gains · v · u): what each reading costs in each state."""
    count = len(window.maps)
    terms = np.square(window.maps).reshape(count, 1, -1) * np.square(gains, dtype=np.float32)[:, None]
    terms = np.sqrt(terms.reshape(count, -1) + _BACKGROUND**2)
    terms -= window.amplitudes[:, None].astype(np.float32)
    terms /= (window.errors * _TAILS**0.5)[:, None].astype(np.float32)
    terms = np.log(np.square(terms, out=terms) + 1)
    terms *= (_UNIT * (_TAILS + 1) / (1 + (window.times_s / _TAPER_S) ** 2))[:, None].astype(np.float32)
    return np.asarray((terms + 0.5).astype(np.int16))
