"""What a tracker expects of a receiver's next turn, learnt from how it has moved so far.

Nothing is assumed of the paths but that they are smooth between turns. Speeds are in beam widths a second.
"""

import numpy as np

from ..support.arrays import Floats
from .following import RandomPool

_LEAST_STOPS, _MORE_STOPS = 0.05, 0.5
"""The share of turns that are stops, and how it grows with the share of time spent standing."""
_SPEED_SPREAD = 0.4
_UNUSUAL_SHARE = 0.3
"""These turns take a speed far from the usual one."""
_FIRST_SPEED = 1.0
_MOVING_SPEED = 0.25
_SPEED_GAIN, _LEAST_SPEED = 1.8, 0.15
_SPEED_MEMORY_S = 10.0
_PLACES, _PLACE_EVERY_S = 64, 0.5
_TURNS_AT_HAND = 1024
_RETURN_SHARE = 0.7
"""Up to this share of turns head for a place where the receiver has been."""


class Habits:
    """Places are (2, n), in beam widths."""

    def __init__(self, pool: RandomPool) -> None:
        self._pool = pool
        self._usual_speeds = np.full((2, 1), _FIRST_SPEED, np.float32)
        self._places = np.zeros((2, _PLACES), np.float32)
        self._places_seen, self._moved_s, self._standing_share = 0, 0.0, 0.4
        rng, count = pool.rng, pool.size
        spreads = np.where(rng.random(count) < _UNUSUAL_SHARE, 1.0, _SPEED_SPREAD)
        speeds = np.exp(spreads * rng.standard_normal(count))
        headings = rng.uniform(0, 2 * np.pi, count)
        self._turns = (np.stack([np.cos(headings), np.sin(headings)]) * speeds).astype(np.float32)
        self._at_hand = self.any_velocities(_TURNS_AT_HAND)

    def any_velocities(self, count: int) -> Floats:
        start, stops = self._pool.offset(), _LEAST_STOPS + _MORE_STOPS * self._standing_share
        moving = self._pool.uniform(count) > stops
        return np.asarray(self._turns[:, start : start + count] * self._usual_speeds * moving)

    def turned_velocities(self, count: int) -> Floats:
        """Those after a turn where the receiver was last noted. Some are 0."""
        start = self._pool.offset(_TURNS_AT_HAND - count)
        return self._at_hand[:, start : start + count]

    def _plan_turns(self, place: Floats) -> None:
        pool, count, seen = self._pool, _TURNS_AT_HAND, self._places_seen
        velocities = self.any_velocities(count)
        goals = self._places.take(pool.indices(count, min(seen, _PLACES)), axis=1)
        ways = goals - place[:, None] + 0.3 * pool.normal_pairs(count)
        ways *= np.sqrt(np.square(velocities).sum(axis=0) / (np.square(ways).sum(axis=0) + 1e-9))
        self._at_hand = np.where(pool.uniform(count) < _RETURN_SHARE * seen / (seen + 8), ways, velocities)

    def note(self, place: Floats, velocity: Floats, passed_s: float) -> bool:
        """The receiver is at `place` (2,), with `velocity` (2,). Whether that counts as moving."""
        speeds = np.abs(velocity)
        stands, share = bool(speeds[0] + speeds[1] < _MOVING_SPEED), min(passed_s / _SPEED_MEMORY_S, 1)
        self._standing_share += (stands - self._standing_share) * share
        if stands:
            return False
        usual = self._usual_speeds[:, 0]
        usual += (_SPEED_GAIN * speeds + _LEAST_SPEED - usual) * share
        self._moved_s += passed_s
        if self._moved_s > _PLACE_EVERY_S:
            self._places[:, self._places_seen % _PLACES] = place
            self._places_seen, self._moved_s = self._places_seen + 1, 0.0
            self._plan_turns(place)
        return True
