"""A particle filter over a site's own sweeps, for a site that has no drawing or differs too much from it.

Each particle takes the receiver to be where one recorded sweep was taken. It plays the recording on at a pace
of its own, as far as the rows follow a path, and often changes to a similar sweep. A reading is that sweep's
amplitude, times a gain that changes slowly and a fade that is new with each row.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..support.arrays import Floats, Indices
from .following import Follower, drawn

_MOST_SWEEPS, _MOST_VALUES = 4000, 2**21
_SIMILAR = 16
_LEVELS_WEIGHT = 0.3
"""Sweeps are alike by the correlation of their shapes, less this for each neper between their levels."""
_COURSE_WEIGHT = 0.25
"""So much counts the likeness of the rows before and after, which tell direction and speed."""
_ERRORS = 0.01, 0.15
"""The bounds of an amplitude's error, over its sweep's peak. Larger ones come of unlike sweeps."""
_PATH_QUANTILE = 0.75
"""One row follows another on a path if they are more alike than this share of all pairs."""
_IN_ORDER = 0.6
"""If this share of rows do, the rest are jumps that may come again, such as to the next passing car."""

_PARTICLES = 4096
_BOLDNESS = 1.2
_PACES = 0.2, 30.0
"""Rows a second."""
_BACKWARDS_SHARE, _STANDING_SHARE = 0.15, 0.1
# Events a second, and chances at each row.
_PACE_CHANGES, _FADES, _RECOVERIES, _LEAPS = 0.05, 0.005, 1.0, 0.2
_SWITCH, _LEAP_FROM_A_PATH, _LEAP_AT_ITS_END = 0.35, 0.02, 0.5
_PACE_WALK = 0.05
_ROW_FADE, _LASTING_SHARE = 0.065, 0.01
"""A row's own fade, in nepers, and the share of it that stays in the slow gain."""

_ROW, _PACE, _PHASE, _SLOW_GAIN, _GAIN, _GAIN_VARIANCE = range(6)


@dataclass(frozen=True, eq=False)
class SweepGraph:
    """n sweeps of C patterns, and the ways from one to another."""

    unit_dbm: float
    amplitudes: Floats
    """(n, C): half each sweep's own, and half those of similar sweeps."""
    variances: Floats
    """(n, C), among the similar sweeps."""
    peaks: Floats
    """(n,)"""
    similar: Indices
    """(n, k)"""
    onward: Indices
    """(2, n): the next row and the one before, or −1 where the path ends."""

    @classmethod
    def of(cls, sweeps_dbm: Floats) -> Self:
        """From sweeps (n, C). Where they are in order of time, it learns how receivers move."""
        kept = min(_MOST_SWEEPS, _MOST_VALUES // sweeps_dbm.shape[1])
        sweeps_dbm = sweeps_dbm[:: -(-len(sweeps_dbm) // kept)]
        unit_dbm = float(np.median(sweeps_dbm.max(axis=1)))
        own = (10 ** (np.maximum(sweeps_dbm - unit_dbm, -100) / 20)).astype(np.float32)
        shapes, levels = own - own.mean(axis=1, keepdims=True), np.log(own.max(axis=1))
        shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-12
        courses = np.hstack([np.roll(shapes, by, axis=0) for by in (-2, 2)])
        rows, count = np.arange(len(own)), min(_SIMILAR, 1 + len(own) // 16)
        similar = np.empty((len(own), count), np.intp)
        means, variances = np.empty((2, *own.shape), np.float32)
        for some in np.array_split(rows, 1 + len(rows) // 256):
            alike = shapes[some] @ shapes.T - _LEVELS_WEIGHT * np.abs(levels - levels[some, None])
            alike[np.arange(len(some)), some] = -np.inf
            others = own[np.argpartition(-alike, count - 1, axis=1)[:, :count]]
            alike += _COURSE_WEIGHT * courses[some] @ courses.T
            similar[some] = np.argpartition(-alike, count - 1, axis=1)[:, :count]
            others *= np.square(own[some]).sum(axis=1)[:, None, None] / (others @ own[some, :, None])
            means[some], variances[some] = (
                others.mean(axis=1),
                np.square(others - own[some, None]).mean(1) / 2,
            )
        share = count / _SIMILAR / 2  # Among few sweeps, the nearest is not near.
        amplitudes = own + share * (means - own)
        peaks = amplitudes.max(axis=1)
        linked = np.sum(shapes[1:] * shapes[:-1], axis=1) > np.quantile(
            shapes[::7] @ shapes[::3].T, _PATH_QUANTILE
        )
        linked |= linked.sum() > max(_IN_ORDER * len(linked), _SIMILAR)
        onward = np.stack(
            [np.where(np.r_[linked, False], rows + 1, -1), np.where(np.r_[False, linked], rows - 1, -1)]
        )
        least, most = (np.square(error * peaks[:, None]) for error in _ERRORS)
        return cls(unit_dbm, amplitudes, least + np.minimum(variances, most), peaks, similar, onward)


class SweepFollower(Follower):
    """A particle is a row, its pace, how much of the row has passed, the slow gain, and the whole gain."""

    def __init__(self, graph: SweepGraph, rng: np.random.Generator) -> None:
        super().__init__(_PARTICLES, 6, rng)
        self._graph, self._unit_dbm = graph, graph.unit_dbm
        self._recorded = float(graph.amplitudes.min()), float(graph.peaks.max())
        self._misses = np.zeros(graph.amplitudes.shape[1], np.float32)
        """How far each pattern lay above its sweeps when last read, fading as rows pass."""
        self._unread = np.ones_like(self._misses)
        self._held = 0

    def start(self, pattern: int, power_dbm: float, strongest_dbm: float | None) -> None:
        graph, state = self._graph, self._state
        strongest = max(self._amplitude(power_dbm if strongest_dbm is None else strongest_dbm), 1e-10)
        self._rows = drawn((graph.amplitudes[:, pattern] / graph.peaks) ** 4, self._marks + 0.5 / _PARTICLES)
        state[_ROW], state[_PHASE] = self._rows, self._pool.uniform(_PARTICLES)
        state[_PACE] = self._paces(_PARTICLES)
        state[_GAIN], self._weights[:] = strongest / graph.peaks[self._rows], 0.01
        if self._recorded[0] / 2 < strongest < 2 * self._recorded[1]:  # Most likely, nothing has changed.
            state[_GAIN, ::2], self._weights[::2] = 1, 1
        state[_SLOW_GAIN], state[_GAIN_VARIANCE] = state[_GAIN], np.square(_ROW_FADE * state[_GAIN])
        self._clear_gain = float(np.average(state[_GAIN], weights=self._weights))
        self.best = pattern

    def _paces(self, count: int) -> Floats:
        kinds, (slowest, fastest) = self._pool.uniform(count), _PACES
        paces = slowest * (fastest / slowest) ** self._pool.uniform(count)
        return np.where(kinds < _BACKWARDS_SHARE, -paces, paces * (kinds < 1 - _STANDING_SHARE))

    def advance(self, passed_s: float) -> None:
        pool, sweeps = self._pool, len(self._graph.peaks)
        self._weights /= self._weights.sum()
        state, weights = self._one_in(16)
        weights *= 16 * _PACE_CHANGES * passed_s
        state[_PACE], state[_PHASE] = self._paces(len(weights)), pool.uniform(len(weights))
        state, weights = self._one_in(32)
        weights *= 32 * _LEAPS * passed_s
        state[_ROW] = pool.indices(len(weights), sweeps)
        state = self._fade(_FADES * passed_s, _RECOVERIES * passed_s)
        state[_SLOW_GAIN] = state[_GAIN]
        state = self._state
        state[_PACE] *= 1 + _PACE_WALK * math.sqrt(passed_s) * pool.normal_pairs(_PARTICLES)[0]
        state[_PHASE] += np.abs(state[_PACE]) * passed_s
        due = np.flatnonzero(state[_PHASE] >= 1)
        renewed = float(self._weights[due].sum() / self._weights.sum())
        state[:, due] = self._next_rows(state[:, due], due)
        self._rows = state[_ROW].astype(np.intp)
        self._misses *= 1 - renewed
        self._unread += renewed * (1 - self._unread)

    def _next_rows(self, state: Floats, due: Indices) -> Floats:
        graph, pool, count = self._graph, self._pool, len(due)
        rows = state[_ROW].astype(np.intp)
        others = graph.similar[rows, pool.indices(count, graph.similar.shape[1])]
        rows = np.where(pool.uniform(count) < _SWITCH, others, rows)
        onward = graph.onward[(state[_PACE] < 0).astype(np.intp), rows]
        ended, leaping = onward < 0, pool.uniform(count) < 0.25
        state[_ROW] = np.where(leaping, pool.indices(count, len(graph.peaks)), np.where(ended, rows, onward))
        self._weights[due] *= np.where(
            leaping, np.where(ended, _LEAP_AT_ITS_END, _LEAP_FROM_A_PATH) / 0.25, 1 / 0.75
        )
        state[_PHASE] %= 1
        state[_SLOW_GAIN] += _LASTING_SHARE * (state[_GAIN] - state[_SLOW_GAIN])
        state[_GAIN], state[_GAIN_VARIANCE] = state[_SLOW_GAIN], np.square(_ROW_FADE * state[_SLOW_GAIN])
        return state

    def choose(self) -> int:
        graph, asked = self._graph, self._asked(self._weights * np.square(self._state[_SLOW_GAIN]))
        rows = self._rows[asked]
        shares, amplitudes = self._evenly / graph.peaks[rows], graph.amplitudes.take(rows, axis=0)
        means = shares @ amplitudes
        squares = (shares / graph.peaks[rows]) @ (np.square(amplitudes) + graph.variances.take(rows, axis=0))
        deviations = np.sqrt(np.abs(squares - np.square(means)) * self._unread)
        means += self._misses
        self.best = int(means.argmax())
        self._best_amplitude = float((self._evenly * self._state[_GAIN, asked]) @ amplitudes[:, self.best])
        self.is_moving = bool(means[self._held] < 0.85 * means[self.best])
        self._held = self.best if self.is_moving else self._held
        return int((means + _BOLDNESS * deviations).argmax())

    def weigh(self, column: int, power_dbm: float, passed_s: float) -> bool:
        graph, rows, gains = self._graph, self._rows, self._state[_GAIN]
        amplitude = self._amplitude(power_dbm)
        if not 1e-5 < amplitude / self._clear_gain < 2 * self._recorded[1]:
            return False
        recorded = graph.amplitudes[:, column][rows]
        errors = np.square(gains) * graph.variances[:, column][rows]
        surprise = self._update(amplitude, gains * recorded, recorded, errors)
        self.misfit += 0.01 * (max(min(surprise, 20), 1) - self.misfit)
        self._misses[column] = self._weights @ ((amplitude / gains - recorded) / graph.peaks[rows])
        self._unread[column] = 0
        gain = float(self._weights @ self._state[_SLOW_GAIN])
        self._follow_gain(gain, passed_s)
        self.is_lost = gain < 0.4 * self._clear_gain
        self._resample()
        return True
