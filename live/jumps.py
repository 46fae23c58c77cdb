"""Notices a transmitter that was moved.

Power depends on the difference between the transmitter's and the receiver's directions, so afterwards the
room looks as it would with the receiver elsewhere. Only the moment tells: the beam jumps, and nobody walks
like that. So the second round each sudden drop is explained twice by the drawing, with a jump and without,
whichever patterns were read in it.
"""

import math
from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise
from statistics import median

import numpy as np

from ..radio.codebook import Drawing, steering_beams
from ..radio.panel import phasor
from ..steering.directions import beam_widths
from ..steering.tracker import TrackerView
from ..support.arrays import Floats, States
from .beam_paths import Allowance, BeamPaths, Window, abruptness

_BEFORE, _AFTER, _JUST_BEFORE = 13, 15, 7
_MOMENTS = range(_BEFORE - 2, _BEFORE + 3)
"""The jump may have come just before any of these readings."""
_DROP_DB = 2.0
# Shares of the amplitude before.
_STEADY, _GOOD, _STRONG, _FOUND, _TOO_STRONG = 0.65, 0.85, 0.72, 0.58, 1.6
_WEAK_READINGS, _LONGEST_GAP_READINGS = 3, 3.5
_LOOKS_IN_BEAMS = (0.75, -0.75, 1.7, -1.7)

_CELLS_PER_BEAM, _REACH_BEAMS = (14, 7), (2.2, 0.75)
_LEAST_JUMP_BEAMS, _LEAST_JUMP_READINGS = 0.57, 6.5
"""A jump is at least this wide, and as far as a walker gets in so many readings."""
_ECHO_ERROR, _NOISE = 0.1, 0.02
"""Shares of a pattern's mean field round the beam, and of an aligned surface's."""

_WALKING = Allowance((0.76, 0.86, 0.95, 1.05, 1.16, 1.28), (0.08, 0.16, 0.24, 0.32, 0.41), (0.13,))
_RUNNING = replace(_WALKING, speeds_across=(0.16, 0.32, 0.48, 0.64, 0.82), speeds_up=(0.22,))
_SHADOWED = replace(_WALKING, gains=(0.1, 0.3, 0.48, 0.58, 0.67, *_WALKING.gains), shadow_cost=10)
_RUNNING_COST, _SHADOWED_COST = 2.0, 12.0
"""These two are rarer than a walk, and are tried only where that fails."""
_PROOF, _MISFIT_SHARE = 22.0, 0.1
"""How much cheaper the path with a jump must be: more so, the worse even that one fits."""
_TOO_GOOD = _PROOF + 15
"""No path costs much less than 15, so a walk that is this cheap stands."""
_USUAL_COST, _WARINESS, _ADAPTING = 55.0, 0.4, 0.15
"""Among strong echoes no path fits. So the proof grows with what recent ones have cost beyond the usual."""
_HALF_LOST, _UNHARMED_COST = 0.6, 40.0
"""A jump takes the link down, whereas an echo spoils only the odd probe. So a mild drop needs more proof."""


@dataclass(frozen=True, slots=True, eq=False)
class _Reading:
    time_s: float
    states: States
    power_dbm: float
    direction_deg: tuple[float, float] | None


@dataclass(frozen=True, eq=False)
class _Drop:
    """A reading that was far weaker than expected, with those before it and, so far, after it."""

    readings: list[_Reading]
    level_dbm: float
    direction_deg: tuple[float, float]
    least_cells: int

    def share(self, at: int) -> float:
        """A reading's amplitude over that of the level, up to 3."""
        return float(10 ** (min(self.readings[at].power_dbm - self.level_dbm, 10) / 20))


class JumpWatch:
    """Is told each of the tracker's readings, and those of its own `next_pattern`."""

    def __init__(self, drawing: Drawing) -> None:
        self._drawing, panel = drawing, drawing.panel
        self._cell = beam_widths(drawing) / _CELLS_PER_BEAM
        u, v = (
            -panel.wavenumber * cell * np.arange(-round(reach), round(reach) + 1)
            for cell, reach in zip(self._cell, np.multiply(_CELLS_PER_BEAM, _REACH_BEAMS), strict=True)
        )
        self._across = phasor(np.outer(panel.column_offsets_m, u).astype(np.float32))
        self._down = phasor(np.outer(v, panel.row_offsets_m).astype(np.float32))
        self._readings: deque[_Reading] = deque(maxlen=_BEFORE)
        self._drops: deque[_Drop] = deque()
        self._looks: deque[States] = deque()
        self._recent_cost = _USUAL_COST

    def next_pattern(self) -> States | None:
        """The pattern to read now, or None if this reading is the tracker's."""
        return self._looks[0] if self._looks else None

    def add(self, time_s: float, states: States, power_dbm: float, view: TrackerView | None) -> bool:
        """Whether the beam has proved to have jumped, half a second ago. A look has no `view`."""
        drops, reading = (
            self._drops,
            _Reading(time_s, states, power_dbm, view.direction_deg if view else None),
        )
        if self._looks:
            self._looks.popleft()
        is_new = not drops or len(drops[-1].readings) > _MOMENTS[-1]
        if view and power_dbm < view.expected_dbm - _DROP_DB and is_new and (drop := self._drop()):
            drops.append(drop)
        self._readings.append(reading)
        for drop in drops:
            drop.readings.append(reading)
            if self._looks and drop.share(-1) > (_STRONG if view else _FOUND):
                self._looks.clear()
            elif len(drop.readings) == _BEFORE + _WEAK_READINGS and not self._looks:
                self._look_round(drop)
        if not drops or len(drops[0].readings) < _BEFORE + _AFTER:
            return False
        if has_jumped := self._evidence(drops.popleft()) > _PROOF:
            drops.clear()
        return has_jumped

    def _drop(self) -> _Drop | None:
        """None unless the link was steady, and the bench is fast enough to tell a jump from a walk."""
        readings = list(self._readings)
        if len(readings) < _BEFORE or (direction_deg := readings[-1].direction_deg) is None:
            return None
        reading_s = median(late.time_s - early.time_s for early, late in pairwise(readings))
        stride = _WALKING.speeds_across[-1] * reading_s / self._cell[0]
        least_cells = round(max(_LEAST_JUMP_BEAMS * _CELLS_PER_BEAM[0], _LEAST_JUMP_READINGS * stride))
        drop = _Drop(
            readings, median(each.power_dbm for each in readings[-_JUST_BEFORE:]), direction_deg, least_cells
        )
        is_steady = sorted(map(drop.share, range(-_JUST_BEFORE, 0)))[1] > _STEADY
        return drop if is_steady and least_cells < _REACH_BEAMS[0] * _CELLS_PER_BEAM[0] else None

    def _look_round(self, drop: _Drop) -> None:
        """A tracker may take a sudden fall for a shadow, and wait. The link is down, so looks cost little."""
        after = [drop.share(at) for at in range(_BEFORE, len(drop.readings))]
        if max(after) > _STRONG or drop.share(_BEFORE - 1) < _GOOD:
            return
        drawing, (azimuth_deg, elevation_deg) = self._drawing, drop.direction_deg
        offsets = self._cell[0] * _CELLS_PER_BEAM[0] * np.array(_LOOKS_IN_BEAMS)
        sines = np.clip(math.sin(math.radians(azimuth_deg)) + offsets, -1, 1)
        directions_deg = [(each, elevation_deg) for each in np.degrees(np.arcsin(sines))]
        transmitter_deg = drawing.transmitter_azimuth_deg, drawing.radio.transmitter_elevation_deg
        beams = steering_beams(drawing.panel, directions_deg, transmitter_deg)
        self._looks.extend(drawing.panel.nearest_states(beams))

    def _evidence(self, drop: _Drop) -> float:
        """Twice the log of the odds for a jump, less allowances for a poor fit."""
        shares = np.array([drop.share(at) for at in range(len(drop.readings))])
        *_, third, _, strongest = np.sort(shares[_BEFORE:])
        if strongest < _FOUND or third > _TOO_STRONG:  # A shadow has begun, or ended.
            return 0.0
        gaps_s = np.diff([each.time_s for each in drop.readings])
        if gaps_s.max() > _LONGEST_GAP_READINGS * np.median(gaps_s):  # Anything may have happened in it.
            return 0.0
        paths = BeamPaths(window := self._window(drop, shares), _WALKING)
        walked, before = paths.unbroken(_MOMENTS)
        wariness = _WARINESS * max(self._recent_cost - _USUAL_COST, 0)
        fitted, walked = walked, walked + abruptness(window, _WALKING, _MOMENTS)
        jumped = paths.broken(before, drop.least_cells, any_gain=True) if walked > _TOO_GOOD else walked
        if walked - jumped > _PROOF:
            jumped = paths.broken(before, drop.least_cells)
        self._recent_cost += _ADAPTING * (min(fitted, jumped, 2 * _USUAL_COST) - self._recent_cost)
        kept_share = float(np.minimum(shares[_BEFORE:][:_WEAK_READINGS], 1).mean())
        jumped += _MISFIT_SHARE * jumped + wariness + _UNHARMED_COST * max(kept_share - _HALF_LOST, 0)
        if walked - jumped > _PROOF:
            ran = BeamPaths(window, _RUNNING).unbroken()[0] + abruptness(window, _RUNNING, _MOMENTS)
            walked = min(walked, ran + _RUNNING_COST)
        if walked - jumped > _PROOF:
            walked = min(walked, BeamPaths(window, _SHADOWED).unbroken()[0] + _SHADOWED_COST)
        return walked - jumped

    def _window(self, drop: _Drop, shares: Floats) -> Window:
        readings, panel = drop.readings, self._drawing.panel
        near_m, far_m = self._drawing.radio.receiver_distance_m
        sight = self._drawing.line_of_sight(np.array([[*drop.direction_deg, math.sqrt(near_m * far_m)]]))
        cascade = (sight.g.conj() * sight.h)[0]
        lit = panel.states[np.array([each.states for each in readings])] * (cascade / np.abs(cascade).sum())
        lit = lit.astype(np.complex64).reshape(-1, panel.rows, panel.columns)
        maps = np.abs(self._down @ lit @ self._across)
        maps /= (peak := np.median(maps[_BEFORE - _JUST_BEFORE : _BEFORE].max(axis=(1, 2))))
        errors = np.sqrt(_ECHO_ERROR**2 * np.square(maps).mean(axis=(1, 2)) + (_NOISE / peak) ** 2)
        times_s = np.array([each.time_s for each in readings]) - readings[_BEFORE].time_s
        return Window(times_s, shares, errors, maps, self._cell)
