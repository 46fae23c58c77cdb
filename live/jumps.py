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
from ..support.arrays import Floats, States

_BEFORE, _AFTER = 12, 12
_CALM_READINGS, _CALM_DB, _DROP_DB = 5, 3.0, 3.5
_LOOKS_IN_BEAMS = (0.8, -0.8, 1.7, -1.7)
_SPEEDS_PER_S = np.stack(np.meshgrid(np.linspace(-0.75, 0.75, 11), (-0.2, 0, 0.2)), axis=-1).reshape(-1, 2)
"""Of u and v. The fastest is 2 m/s across, at 2.7 m."""
_STEPS_IN_A_BEAM, _MOST_STEPS = (10, 5), 64
_GAINS_BEFORE, _GAINS_AFTER = np.array([0.85, 1.4]), np.array([0.6, 1.5])
"""Without bounds, a side lobe with a huge gain would explain anything."""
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

    @property
    def show_a_jump(self) -> bool:
        return self.error < _GOOD_FIT and self.evidence > _EVIDENCE and self.gap_deg > _LEAST_JUMP_DEG


class JumpWatch:
    def __init__(self, drawing: Drawing) -> None:
        self._drawing = drawing
        self._readings: deque[_Reading] = deque(maxlen=_BEFORE + _AFTER)
        self._looks: deque[States] = deque()
        self._level_dbm = 0.0
        self._since_drop = 0
        """How many readings there have been since a drop; 0 if none is being looked into."""

    def next_pattern(self) -> States | None:
        """The pattern to read now, or None if this reading is the tracker's."""
        return self._looks[0] if self._looks else None

    def add(
        self, time_s: float, states: States, power_dbm: float, direction_deg: tuple[float, float] | None
    ) -> float | None:
        """How many degrees the beam jumped, if that has just become clear. The direction is a tracker's."""
        readings = self._readings
        readings.append(_Reading(time_s, states, power_dbm, direction_deg))
        if not self._since_drop:
            self._look_for_drop()
            return None
        if self._looks:
            self._looks.popleft()
            if power_dbm > self._level_dbm - _DROP_DB:
                self._looks.clear()
        self._since_drop = (self._since_drop + 1) % _AFTER
        if self._since_drop or len(readings) < _BEFORE + _AFTER:
            return None
        return next((walks.gap_deg for walks in self._fit(list(readings)) if walks.show_a_jump), None)

    def _look_for_drop(self) -> None:
        if len(self._readings) < _CALM_READINGS + 2:
            return
        *calm, first, second = (self._readings[at] for at in range(-_CALM_READINGS - 2, 0))
        level_dbm = median(each.power_dbm for each in calm)
        if (
            max(first.power_dbm, second.power_dbm) < level_dbm - _DROP_DB
            and calm[-1].power_dbm > level_dbm - _CALM_DB
            and (direction_deg := calm[-1].direction_deg)
        ):
            self._level_dbm, self._since_drop = level_dbm, 2
            # The last good pattern comes first: if it is still good, the tracker has only strayed.
            self._looks.extend([calm[-1].states, *self._beside(direction_deg)])

    def _beside(self, direction_deg: tuple[float, float]) -> States:
        drawing, (azimuth_deg, elevation_deg) = self._drawing, direction_deg
        sines = math.sin(math.radians(azimuth_deg)) + beam_widths(drawing)[0] * np.array(_LOOKS_IN_BEAMS)
        directions_deg = [(each, elevation_deg) for each in np.degrees(np.arcsin(np.clip(sines, -1, 1)))]
        transmitter_deg = drawing.transmitter_azimuth_deg, drawing.radio.transmitter_elevation_deg
        return drawing.panel.nearest_states(steering_beams(drawing.panel, directions_deg, transmitter_deg))

    def _fit(self, readings: Sequence[_Reading]) -> list[Walks]:
        """For each moment at which the jump may lie: a wide beam can hide it for a reading."""
        powers_dbm = np.array([each.power_dbm for each in readings], np.float32)
        if powers_dbm[_BEFORE:].max() < self._level_dbm - 2 * _CALM_DB:
            return []
        amplitudes = 10 ** ((powers_dbm - self._level_dbm) / 20)
        ends = [each.direction_deg for each in (readings[_BEFORE - 1], readings[-1]) if each.direction_deg]
        u, v = self._axes(np.radians(ends))
        grid = Directions(self._drawing, u, v, np.arange(len(u) * len(v)))
        predicted = np.abs(grid.fields(np.array([each.states for each in readings])))
        predicted = predicted.reshape(len(readings), len(v), len(u))
        times_s, step = np.array([each.time_s for each in readings]), np.array([u[1] - u[0], v[1] - v[0]])
        unit, found = 1 / np.median(predicted[:_BEFORE].max(axis=(1, 2))), []
        for first in (_BEFORE, _BEFORE - 1):
            moves = (times_s - times_s[first])[:, None, None] * _SPEEDS_PER_S / step
            early, late = slice(first), slice(first, None)
            before, gain = _walk_errors(
                predicted[early], amplitudes[early], moves[early], unit * _GAINS_BEFORE
            )
            after, _ = _walk_errors(predicted[late], amplitudes[late], moves[late], gain * _GAINS_AFTER)
            blocked, _ = _walk_errors(
                predicted[late], amplitudes[late], moves[late], gain * _GAINS_AFTER * (0, 1)
            )
            apart = float(before.min() + after.min()) + 1e-6
            # The moment is known only to within one reading, in which a walker moves on.
            reach = np.rint((times_s[first] - times_s[first - 1]) * _SPEEDS_PER_S.max(axis=0) / step)
            joined = (before + minimum_filter(blocked, 2 * reach[::-1].astype(int) + 1)).min()
            old, new = (np.unravel_index(each.argmin(), each.shape) for each in (before, after))
            gap = min(math.hypot(u[new[1]] - u[old[1]], v[new[0]] - v[old[0]]), 1)
            found.append(
                Walks(math.sqrt(apart / len(readings)), joined / apart, math.degrees(math.asin(gap)))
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


def _walk_errors(
    predicted: Floats, amplitudes: Floats, moves: Floats, bounds: Floats
) -> tuple[Floats, float]:
    """For each place (V, U), the squared error of the best straight walk through it; and the best one's gain.

    `predicted` (n, V, U) holds each reading's amplitude at each place, and `moves` (n, speeds, 2) how many
    steps of u and v each speed has taken the receiver from that place by then. `bounds` are the gain's.
    """
    count, rows, columns = predicted.shape
    shifts = np.clip(np.rint(moves).astype(int), (-columns, -rows), (columns, rows))
    padded = np.pad(predicted, ((0, 0), (rows, rows), (columns, columns)), mode="edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (rows, columns), axis=(1, 2))
    along = windows[np.arange(count)[:, None], rows + shifts[..., 1], columns + shifts[..., 0]]
    match, power = np.tensordot(amplitudes, along, 1), np.einsum("nsvu,nsvu->svu", along, along) + 1e-12
    gains = np.clip(match / power, *bounds)
    errors = amplitudes @ amplitudes - gains * (2 * match - gains * power)
    return errors.min(axis=0), float(gains.flat[errors.argmin()])
