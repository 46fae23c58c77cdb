"""Notices a transmitter that was moved.

Power depends on the sum of the transmitter's and the receiver's directions, so afterwards the room looks as
it would with the receiver elsewhere. Only the moment tells: the beam jumps, and nobody walks that fast. So
after a sudden drop, the site reads its last good pattern again. If that too has fallen, it looks to both
sides, which costs little while the link is down. A blockage leaves all of those weak; a jump, one strong.
"""

import math
from collections import deque
from dataclasses import dataclass
from statistics import median

import numpy as np

from ..radio.codebook import Drawing, steering_beams
from ..steering.directions import beam_widths
from ..steering.tracker import TrackerView
from ..support.arrays import States

_READINGS_BEFORE = 12
_GOOD_DB, _DROP_DB, _STRONG_DB = 2.0, 3.0, 4.5
"""Below the link's level: a good reading, a dropped one, and a look that has found the beam."""
_STEADY_DB = 4.0
_JUMP_DB = 3.5
_LOOKS_IN_BEAMS = (0.8, -0.8, 1.7, -1.7)
_WALKER_SINE_PER_S = 0.5
_WARY_DB, _WARY_S = 1.5, 120.0
"""Fast walkers and strong echoes often make near misses. Each raises the bar by this much, for this long."""


@dataclass(frozen=True, slots=True, eq=False)
class _Reading:
    time_s: float
    states: States
    power_dbm: float
    direction_deg: tuple[float, float] | None


@dataclass
class _Drop:
    level_dbm: float
    good: _Reading
    unrest_db: float
    """How much of a fall the readings before it explain: they spread, or were fading already."""
    looks: deque[States]
    again_dbm: float | None = None
    """What the good pattern gives now."""


class JumpWatch:
    def __init__(self, drawing: Drawing) -> None:
        self._drawing = drawing
        self._beam_width = float(beam_widths(drawing)[0])
        self._readings: deque[_Reading] = deque(maxlen=_READINGS_BEFORE)
        self._drop: _Drop | None = None
        self._near_misses_s: deque[float] = deque(maxlen=16)

    def next_pattern(self) -> States | None:
        """The pattern to read now, or None if this reading is the tracker's."""
        return self._drop.looks[0] if self._drop else None

    def add(self, time_s: float, states: States, power_dbm: float, view: TrackerView | None) -> float | None:
        """By how many dB the beam fell, if it has just proved to be a jump. A look has no `view`."""
        if drop := self._drop:
            return self._take_look(drop, time_s, power_dbm)
        if view and power_dbm < view.expected_dbm - _DROP_DB and len(self._readings) == _READINGS_BEFORE:
            self._drop = self._sudden_drop(time_s, power_dbm)
        self._readings.append(_Reading(time_s, states, power_dbm, view.direction_deg if view else None))
        return None

    def _sudden_drop(self, time_s: float, power_dbm: float) -> _Drop | None:
        readings, powers_dbm = self._readings, [each.power_dbm for each in self._readings]
        level_dbm, (_, low_dbm, *_, high_dbm, _) = median(powers_dbm[-5:]), sorted(powers_dbm)
        good = next((readings[at] for at in (-1, -2) if powers_dbm[at] > level_dbm - _GOOD_DB), None)
        if good is None or good.direction_deg is None or power_dbm > level_dbm - _DROP_DB:
            return None
        # On a slow bench or in a narrow beam, a walker too can be gone by the time that it is read again.
        could_walk_out = 2 * (time_s - readings[-1].time_s) * _WALKER_SINE_PER_S > 0.6 * self._beam_width
        if could_walk_out or high_dbm - low_dbm > _STEADY_DB:
            return None
        unrest_db = high_dbm - low_dbm + 1.5 * max(median(powers_dbm[:-2]) - good.power_dbm, 0)
        return _Drop(level_dbm, good, unrest_db, deque([good.states]))

    def _take_look(self, drop: _Drop, time_s: float, power_dbm: float) -> float | None:
        drop.looks.popleft()
        fall_db = None
        if drop.again_dbm is None:
            drop.again_dbm = power_dbm
            if power_dbm < drop.good.power_dbm - _DROP_DB:  # Or else the tracker has only strayed.
                drop.looks.extend(self._beside(drop.good))
        elif power_dbm > max(drop.level_dbm - _STRONG_DB, drop.again_dbm + _GOOD_DB):
            drop.looks.clear()
            wary_db = _WARY_DB * sum(time_s - each < _WARY_S for each in self._near_misses_s)
            self._near_misses_s.append(time_s)
            if drop.good.power_dbm - drop.again_dbm > _JUMP_DB + drop.unrest_db + wary_db:
                fall_db = drop.good.power_dbm - drop.again_dbm
        if not drop.looks:
            self._drop = None
        return fall_db

    def _beside(self, good: _Reading) -> States:
        assert good.direction_deg
        drawing, (azimuth_deg, elevation_deg) = self._drawing, good.direction_deg
        sines = math.sin(math.radians(azimuth_deg)) + self._beam_width * np.array(_LOOKS_IN_BEAMS)
        directions_deg = [(each, elevation_deg) for each in np.degrees(np.arcsin(np.clip(sines, -1, 1)))]
        transmitter_deg = drawing.transmitter_azimuth_deg, drawing.radio.transmitter_elevation_deg
        return drawing.panel.nearest_states(steering_beams(drawing.panel, directions_deg, transmitter_deg))
