"""Where a receiver is, and whether it is blocked, at any time. Time never runs backwards."""

from collections.abc import Iterator
from itertools import cycle

import numpy as np

from ..support.arrays import Floats
from .motion_settings import MotionSettings
from .room import receiver_points
from .settings import RadioSettings

_SHORTEST_LEG_S = 0.01
"""Keeps time going where all places are one."""


class Walk:
    """Straight legs at a constant speed, with sharp turns. It starts by leaving its first place."""

    def __init__(self, motion: MotionSettings, radio: RadioSettings, rng: np.random.Generator) -> None:
        self._motion, self._rng = motion, rng
        self._places = (
            cycle(np.array(motion.places)) if motion.places else _uniform_places(motion, radio, rng)
        )
        self._start = self._end = receiver_points(next(self._places))
        self._arrives_s, self._leg_s = 0.0, _SHORTEST_LEG_S
        self._leaves_s = 0.0 if motion.speed_m_per_s else np.inf

    def arrives_s(self, time_s: float) -> float:
        """When the leg ends that it walks at `time_s`, or after which it then pauses."""
        while time_s > self._leaves_s:
            self._start, self._end = self._end, receiver_points(next(self._places))
            leg_s = float(np.linalg.norm(self._end - self._start)) / self._motion.speed_m_per_s
            self._leg_s = max(leg_s, _SHORTEST_LEG_S)
            self._arrives_s = self._leaves_s + self._leg_s
            self._leaves_s = self._arrives_s + self._rng.uniform(*self._motion.pause_s)
        return self._arrives_s

    def points(self, times_s: Floats) -> Floats:
        """The receiver's x, y and z (n, 3) at `times_s` (n,), all within one leg and its pause."""
        left_s = np.maximum(self.arrives_s(times_s[0]) - times_s, 0)[:, None]
        return np.asarray(self._end + left_s / self._leg_s * (self._start - self._end))


def _uniform_places(
    motion: MotionSettings, radio: RadioSettings, rng: np.random.Generator
) -> Iterator[Floats]:
    low, high = zip(
        motion.azimuth_deg or radio.receiver_azimuth_deg,
        motion.elevation_deg or radio.receiver_elevation_deg,
        motion.distance_m or radio.receiver_distance_m,
        strict=True,
    )
    while True:
        yield rng.uniform(low, high)


class Blockages:
    """Someone steps into the line of sight: at random, and when the timetable says."""

    def __init__(self, motion: MotionSettings, rng: np.random.Generator) -> None:
        self._motion, self._rng = motion, rng
        self._starts_s = self._ends_s = self._ordered_until_s = 0.0

    def block_until(self, time_s: float) -> None:
        self._ordered_until_s = max(self._ordered_until_s, time_s)

    def loss_db(self, time_s: float) -> float:
        motion = self._motion
        while motion.blockage_every_s and time_s >= self._ends_s:
            self._starts_s = self._ends_s + self._rng.exponential(motion.blockage_every_s)
            self._ends_s = self._starts_s + self._rng.uniform(*motion.blockage_s)
        blocked = self._starts_s <= time_s < self._ends_s or time_s < self._ordered_until_s
        return motion.blockage_db * blocked
