"""Notices a transmitter that was moved.

Power depends on the sum of the transmitter's and the receiver's directions, so afterwards the room looks as
it would with the receiver elsewhere. Only the moment tells: the beam jumps, and nobody walks that fast.
So after a sudden drop the site looks to both sides at once, which costs little while the link is down. It
then fits one straight walk to the readings before the drop and another to those after, and asks if they meet.
"""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
from scipy.ndimage import minimum_filter

from ..radio.codebook import Drawing, steering_beams
from ..steering.directions import Directions, beam_widths
from ..steering.tracker import TrackerView
from ..support.arrays import Floats, States

_BEFORE, _AFTER = 12, 12
_CALM_READINGS, _CALM_DB, _DROP_DB = 5, 2.0, 3.0
_LOOKS_IN_BEAMS = (0.8, -0.8, 1.7, -1.7)
_SPEEDS_PER_S = np.stack(np.meshgrid(np.linspace(-0.75, 0.75, 11), (-0.2, 0, 0.2)), axis=-1).reshape(-1, 2)
"""Of u and v. The fastest is 2 m/s across, at 2.7 m."""
_STEPS_IN_A_BEAM, _MOST_STEPS = (10, 5), 64
_GAINS_BEFORE = np.array([0.85, 1.4])
"""Without bounds, a side lobe with a huge gain would explain anything."""
_MOVED, _SAME, _BLOCKED = np.array([(0.6, 1.6), (0.85, 1.2), (0.0, 0.4)])
"""The gain afterwards, against that before: in a new place, for the same walk, and behind someone."""
_GOOD_FIT = 0.08
_EVIDENCE = 3.0
_LEAST_JUMP_DEG = 4.0


@dataclass(frozen=True, slots=True, eq=False)
class _Reading:
    time_s: float
    states: States
    power_dbm: float
    direction_deg: tuple[float, float] | None


@dataclass(frozen=True)
class Walks:
    """The best walks before and after a moment."""

    error: float
    """Their root mean square error, where the link's usual amplitude is 1."""
    evidence: float
    """How many times larger the squared error is if they must meet."""
    gap_deg: float
    fade_db: float
    """How far the last two readings before the moment had already fallen. A jump gives no warning."""

    @property
    def show_a_jump(self) -> bool:
        return self.error < _GOOD_FIT and self.evidence > _EVIDENCE and self.gap_deg > _LEAST_JUMP_DEG


class JumpWatch:
    def __init__(self, drawing: Drawing) -> None:
        self._drawing = drawing
        self._readings: deque[_Reading] = deque(maxlen=_BEFORE + _AFTER)
        self._looks: deque[States] = deque()
        self._level_dbm = self._good_dbm = 0.0
        self._since_drop = 0
        """How many readings there have been since a drop; 0 if none is being looked into."""

    def next_pattern(self) -> States | None:
        """The pattern to read now, or None if this reading is the tracker's."""
        return self._looks[0] if self._looks else None

    def add(self, time_s: float, states: States, power_dbm: float, view: TrackerView | None) -> float | None:
        """How many degrees the beam jumped, if that has just become clear. Its own readings have no `view`."""
        readings = self._readings
        readings.append(_Reading(time_s, states, power_dbm, view.direction_deg if view else None))
        if not self._since_drop:
            if view and power_dbm < view.expected_dbm - _DROP_DB and len(readings) > _BEFORE:
                self._look_into_drop()
            return None
        self._since_drop = (self._since_drop + 1) % _AFTER
        if self._looks:
            self._looks.popleft()
            # The last good pattern comes first. If it still is, or once another is, the tracker can go on.
            if power_dbm > (self._good_dbm if self._since_drop == 2 else self._level_dbm) - _DROP_DB:
                self._looks.clear()
            return None
        if self._since_drop:
            return None
        return next((walks.gap_deg for walks in self._fit(list(readings)) if walks.show_a_jump), None)

    def _look_into_drop(self) -> None:
        *calm, dropped = (self._readings[at] for at in range(-_CALM_READINGS - 1, 0))
        level_dbm = median(each.power_dbm for each in calm)
        good = next((each for each in (calm[-1], calm[-2]) if each.power_dbm > level_dbm - _CALM_DB), None)
        if good and good.direction_deg and dropped.power_dbm < level_dbm - _DROP_DB:
            self._level_dbm, self._good_dbm, self._since_drop = level_dbm, good.power_dbm, 1
            self._looks.extend([good.states, *self._beside(good.direction_deg)])

    def _beside(self, direction_deg: tuple[float, float]) -> States:
        drawing, (azimuth_deg, elevation_deg) = self._drawing, direction_deg
        sines = math.sin(math.radians(azimuth_deg)) + beam_widths(drawing)[0] * np.array(_LOOKS_IN_BEAMS)
        directions_deg = [(each, elevation_deg) for each in np.degrees(np.arcsin(np.clip(sines, -1, 1)))]
        transmitter_deg = drawing.transmitter_azimuth_deg, drawing.radio.transmitter_elevation_deg
        return drawing.panel.nearest_states(steering_beams(drawing.panel, directions_deg, transmitter_deg))

    def _fit(self, readings: Sequence[_Reading]) -> list[Walks]:
        """For each moment at which the jump may lie: a wide beam can hide it for a reading."""
        powers_dbm = np.array([each.power_dbm for each in readings], np.float32)
        if len(readings) < _BEFORE + _AFTER or powers_dbm[_BEFORE:].max() < self._level_dbm - 2 * _DROP_DB:
            return []
        amplitudes = 10 ** ((powers_dbm - self._level_dbm) / 20)
        ends = [each.direction_deg for each in readings[_BEFORE - 2 :] if each.direction_deg]
        u, v = self._axes(np.radians(ends))
        grid = Directions(self._drawing, u, v, np.arange(len(u) * len(v)))
        predicted = np.abs(grid.fields(np.array([each.states for each in readings])))
        predicted = predicted.reshape(len(readings), len(v), len(u))
        times_s, step = np.array([each.time_s for each in readings]), np.array([u[1] - u[0], v[1] - v[0]])
        unit, found = 1 / np.median(predicted[:_BEFORE].max(axis=(1, 2))), []
        for first in (_BEFORE, _BEFORE - 1):
            moves = (times_s - times_s[first])[:, None, None] * _SPEEDS_PER_S / step
            early = _Fits(predicted[:first], amplitudes[:first], moves[:first])
            late = _Fits(predicted[first:], amplitudes[first:], moves[first:])
            before, gain = early.errors(unit * _GAINS_BEFORE)
            after, same, blocked = (late.errors(gain * each)[0] for each in (_MOVED, _SAME, _BLOCKED))
            fade_db = float(np.median(powers_dbm[: first - 2]) - powers_dbm[first - 2 : first].max())
            apart = float(before.min() + after.min()) + 1e-6
            # The moment is known only to within one reading, in which a walker moves on.
            reach = np.rint((times_s[first] - times_s[first - 1]) * _SPEEDS_PER_S.max(axis=0) / step)
            joined = (
                before + minimum_filter(np.minimum(same, blocked), 2 * reach[::-1].astype(int) + 1)
            ).min()
            old, new = (np.unravel_index(each.argmin(), each.shape) for each in (before, after))
            gap = min(math.hypot(u[new[1]] - u[old[1]], v[new[0]] - v[old[0]]), 1)
            found.append(
                Walks(math.sqrt(apart / len(readings)), joined / apart, math.degrees(math.asin(gap)), fade_db)
            )
        return found

    def _axes(self, ends_rad: Floats) -> list[Floats]:
        """Even steps of u and of v, round where the receiver seemed to be before and after."""
        azimuths, elevations = ends_rad.T
        axes, sines = [], (np.sin(azimuths) * np.cos(elevations), np.sin(elevations))
        for ends, beam, steps, margin, most in zip(
            sines, beam_widths(self._drawing), _STEPS_IN_A_BEAM, (0.3, 0.15), (0.9, 0.43), strict=True
        ):
            low, high = np.clip([ends.min() - margin, ends.max() + margin], -most, most)
            count = np.clip(round(steps * (high - low) / beam), 3, _MOST_STEPS)
            axes.append(np.linspace(low, max(high, low + 0.01), count))
        return axes


class _Fits:
    """Every straight walk through every place of a grid (V, U), held against n readings' `amplitudes`.

    `predicted` (n, V, U) holds each reading's amplitude at each place, and `moves` (n, speeds, 2) how many
    steps of u and v each speed has taken the receiver from that place by then.
    """

    def __init__(self, predicted: Floats, amplitudes: Floats, moves: Floats) -> None:
        count, rows, columns = predicted.shape
        shifts = np.clip(np.rint(moves).astype(int), (-columns, -rows), (columns, rows))
        padded = np.pad(predicted, ((0, 0), (rows, rows), (columns, columns)), mode="edge")
        windows = np.lib.stride_tricks.sliding_window_view(padded, (rows, columns), axis=(1, 2))
        along = windows[np.arange(count)[:, None], rows + shifts[..., 1], columns + shifts[..., 0]]
        self._total = amplitudes @ amplitudes
        self._match = np.tensordot(amplitudes, along, 1)
        self._power = np.einsum("nsvu,nsvu->svu", along, along) + 1e-12

    def errors(self, gain_bounds: Floats) -> tuple[Floats, float]:
        """For each place, the squared error of the best walk through it; and the gain of the best of all."""
        gains = np.clip(self._match / self._power, *gain_bounds.tolist())
        errors = self._total - gains * (2 * self._match - gains * self._power)
        return errors.min(axis=0), float(gains.flat[errors.argmin()])
