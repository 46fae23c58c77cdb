"""How particles move over a beam map between readings."""

import math

import numpy as np

from ..support.arrays import Floats, Indices
from .beam_map import BeamMap
from .following import Follower
from .habits import Habits

PARTICLES = 1024

# Events a second.
_TURNS, _STARTS, _MIRRORINGS = 1.25, 0.3, 0.3
_FADES, _RECOVERIES = 0.06, 1.0
_SHIFTS = 0.03
"""The place shifts by about a beam, as when the transmitter is moved."""
# Random walks, over one second: at rest, and for each beam width a second of speed.
_VELOCITY_WALK = 0.24
_PLACE_WALK = 0.02, 0.04
_GAIN_WALK = 0.016, 0.06
_WANDER_EVERY_S = 0.12

_NEW_GAIN_ERROR = 0.2
_OFF_THE_MAP = 0.2


class MapParticles(Follower):
    """A particle is x and y in cells, their rates in beam widths a second, the gain and its variance."""

    def __init__(self, beams: BeamMap, rng: np.random.Generator) -> None:
        super().__init__(PARTICLES, 6, rng)
        self._map, self._habits = beams, Habits(self._pool)
        self._cells_per_beam = beams.cells_per_beam[:, None]
        self._far_corner = np.array(beams.shape, np.float32)[:, None] - np.float32(0.01)
        self._unwandered_s = 0.0

    def _place(self, cells: Indices, gains: Floats, kept_share: float) -> None:
        """Move the particles to `cells`. The old ones keep `kept_share` of the weight."""
        state, kept, kept_weights = self._state, self._state[:, ::4].copy(), self._weights[::4].copy()
        state[:2] = self._map.centres(cells) + 0.1 * self._cells_per_beam * self._pool.normal_pairs(PARTICLES)
        state[2:4] = self._habits.any_velocities(PARTICLES)
        state[4], state[5], self._weights[:] = gains, np.square(_NEW_GAIN_ERROR * gains), 1 / PARTICLES
        if kept_share:
            state[:, ::4], self._weights[::4] = kept, kept_weights * (kept_share / kept_weights.sum())
        self._find_cells()

    def advance(self, passed_s: float) -> None:
        if self.is_searching:
            return
        self._unwandered_s += passed_s
        if self._unwandered_s >= _WANDER_EVERY_S:
            self._wander(self._unwandered_s)
            self._unwandered_s = 0.0
        state, weights = self._one_in(8)
        starts, turns = -8 * math.expm1(-_STARTS * passed_s), -8 * math.expm1(-_TURNS * passed_s)
        weights *= np.where(state[2], np.float32(turns), np.float32(starts))
        state[2:4] = self._habits.turned_velocities(len(weights))
        self._state[:2] += self._state[2:4] * (self._cells_per_beam * passed_s)
        self._find_cells()

    def _find_cells(self) -> None:
        places = self._state[:2]
        np.minimum(np.maximum(places, 0, out=places), self._far_corner, out=places)
        whole = places.astype(np.intp)
        self._cells = whole[1] * self._map.shape[0] + whole[0]

    def _wander(self, passed_s: float) -> None:
        """What changes so slowly that it need not be done at every reading."""
        state, pool, root = self._state, self._pool, math.sqrt(passed_s)
        self._find_cells()
        within = (state[:2] > 0) & (state[:2] < self._far_corner)
        state[2:4] *= within
        self._weights[~(within[0] & within[1] & (self._map.peaks.take(self._cells) > 1e-3))] *= _OFF_THE_MAP
        if self._map.mirror is not None:
            self._mirror(self._map.mirror, passed_s)
        speeds = np.abs(state[2]) + np.abs(state[3])
        state[2:4] += pool.normal_pairs(PARTICLES) * (speeds * (_VELOCITY_WALK * root))
        jitter = pool.normal_pairs(PARTICLES) * (speeds * (_PLACE_WALK[1] * root) + _PLACE_WALK[0] * root)
        state[:2] += jitter * self._cells_per_beam
        state[5] += np.square(state[4] * (speeds * (_GAIN_WALK[1] * root) + _GAIN_WALK[0] * root))

    def _mirror(self, mirror: Floats, passed_s: float) -> None:
        """Keeps a place's twin in mind, for when the receiver goes where only one of them is on the map."""
        state, weights = self._one_in(16)
        twins = mirror[:, None] - state[:2]
        on_map = (twins > 0) & (twins < self._far_corner)
        mirrored = on_map[0] & on_map[1]
        np.copyto(state[:2], twins, where=mirrored)
        state[2:4] *= 1 - 2 * mirrored
        weights[mirrored] *= 16 * _MIRRORINGS * passed_s

    def _startle(self, passed_s: float) -> None:
        """Events that only a reading far from the expected one could bear out."""
        self._fade(_FADES * passed_s, _RECOVERIES * passed_s)
        state, weights = self._one_in(32)
        weights *= 32 * _SHIFTS * passed_s
        state[:2] += 0.7 * self._pool.normal_pairs(len(weights)) * self._cells_per_beam
        self._find_cells()
