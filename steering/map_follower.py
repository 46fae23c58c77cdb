"""A particle filter over a receiver's place, velocity and gain, on a beam map.

A reading's amplitude is |gain · map[place, pattern] + background|. The background is noise, echoes and the
direct path together; its phase is unknown, and its strength is learnt.
"""

import math

import numpy as np

from ..support.arrays import Floats
from .beam_map import BYTE, BeamMap
from .following import Follower, drawn
from .habits import Habits

_PARTICLES = 1024
_BOLDNESS = 1.5
"""A pattern's merit is its mean amplitude, plus so many deviations."""

# Events a second.
_TURNS, _STARTS, _MIRRORINGS = 0.9, 0.3, 0.5
_FADES, _RECOVERIES = 0.05, 1.0
_SHIFTS, _LEAPS = 0.03, 2.0
"""The place shifts by about a beam, as when the transmitter is moved; a lost receiver is elsewhere."""
# Random walks, over one second: at rest, and for each beam width a second of speed.
_VELOCITY_WALK = 0.26
_PLACE_WALK = 0.02, 0.05
_GAIN_WALK = 0.016, 0.07

# Shares of the clear gain.
_NEW_GAIN_ERROR = 0.2
_LEAST_BACKGROUND, _MOST_BACKGROUND = 0.075, 0.4
_WEAK, _FADED = 0.3, 0.55
"""Such a reading, over the background, or such a gain raises doubt: it may be an echo or a side lobe."""
_LEFT_BEHIND = 1.5
"""A search that read this much more than its choice gives was too slow for the receiver."""
_TOO_STRONG = 2.0
"""Such a reading shows that a side lobe was followed, or that a long shadow has ended."""

_WANDER_EVERY_S = 0.12
_STARTLING = 0.25
"""Only a reading that is off by this share calls for particles that have faded or shifted."""
_OFF_THE_MAP = 0.2
_WORRY, _RELIEF = 0.4, 0.67
"""How far a weak reading adds to the doubt, and a stronger one takes from it."""
_ADAPTING, _USUAL_SURPRISE = 0.012, 1.2
_FORGETTING = 0.08
_CHECKS, _NO_CONTRAST = 3, 0.5
"""So many nulls in a row that read above this share of the clear gain show that no beam is being followed."""
_SUSPECT_BACKGROUND, _CHECK_EVERY_S = 0.15, (1.0, 30.0)
_REACH_BEAMS, _REACH_BEAMS_PER_S = 0.7, 1.5


class Elsewhere:
    """Where a lost receiver could be, if it stood in the clear: a coarse grid that soon forgets.

    It starts round the place where the receiver was last seen, and spreads with time.
    """

    def __init__(self, beams: BeamMap) -> None:
        cells = beams.coarse_cells(4)
        self._centres, self._cells_per_beam = beams.centres(cells), beams.cells_per_beam[:, None]
        self._amplitudes = beams.amplitudes[cells].T * BYTE
        self._prior = (beams.prior[cells] / beams.prior[cells].sum()).astype(np.float32)
        self._chances, self._squared_beams = self._prior, np.zeros_like(self._prior)

    def lost_at(self, place: Floats) -> None:
        offsets = (self._centres - place[:, None]) / self._cells_per_beam
        self._squared_beams = np.square(offsets).sum(axis=0).astype(np.float32)
        self._chances = self._spread(0.0)

    def _spread(self, lost_s: float) -> Floats:
        chances = (
            self._prior
            * (1 + self._squared_beams / (_REACH_BEAMS + _REACH_BEAMS_PER_S * lost_s) ** 2) ** -1.5
        )
        return np.asarray(chances / chances.sum())

    def weigh(self, column: int, amplitude: float, background: float, lost_s: float) -> None:
        """`amplitude` and `background` are shares of the clear gain."""
        mapped = self._amplitudes[column]
        variances = np.square(0.25 * mapped) + background**2 / 2
        surprises = np.square(amplitude - np.hypot(mapped, background)) / variances
        chances = self._chances / (np.square(4 + surprises) * np.sqrt(variances))
        self._chances = (1 - _FORGETTING) * chances / chances.sum() + _FORGETTING * self._spread(lost_s)

    def draw(self, marks: Floats) -> Floats:
        return self._centres.take(drawn(self._chances, marks), axis=1)


class MapFollower(Follower):
    """A particle is x and y in cells, their rates in beam widths a second, the gain and its variance.

    While the particles agree, it reads the best beam and its neighbours; when far apart, wide probes.
    """

    def __init__(self, beams: BeamMap, pattern_count: int, rng: np.random.Generator) -> None:
        super().__init__(_PARTICLES, 6, rng)
        self._map, self._pattern_count = beams, pattern_count
        self._habits, self._elsewhere = Habits(self._pool), Elsewhere(beams)
        self._cells_per_beam = beams.cells_per_beam.astype(np.float32)[:, None]
        self._far_corner = np.array(beams.shape, np.float32)[:, None] - np.float32(0.01)
        self._background, self._unwandered_s, self._unnoted_s = _LEAST_BACKGROUND, 0.0, 0.0

    def start(self, pattern: int, power_dbm: float, strongest_dbm: float | None) -> None:
        beams, state = self._map, self._state
        own = beams.amplitudes[:, pattern] * float(BYTE)
        self._cells = drawn((own / beams.peaks) ** 8 * own**2 * beams.prior, self._marks + 0.5 / _PARTICLES)
        state[:2] = beams.centres(self._cells)
        state[2:4] = self._habits.any_velocities(_PARTICLES)
        state[4] = 1 / np.maximum(own[self._cells], 0.1)
        state[5] = np.square(_NEW_GAIN_ERROR * state[4])
        self._weights[:] = 1
        self._unit_dbm, self.best = power_dbm, pattern
        self._gain = self._clear_gain = float(np.median(state[4]))
        self._see(_PARTICLES // 2)
        self._doubt = self._lost_s = self._unchecked_s = 0.0
        self._checks_left, self._check_after_s = 0, _CHECK_EVERY_S[0]
        if strongest_dbm is not None:
            self._background = min(self._background, _SUSPECT_BACKGROUND)
            if self._amplitude(strongest_dbm) > _LEFT_BEHIND:
                self._lose(self._amplitude(strongest_dbm), 0.5)
            else:
                self._checks_left = _CHECKS

    def _see(self, particle: int) -> None:
        """Between the beams of a sparse codebook, even the best one is weak."""
        self._last_seen = self._state[:2, particle].copy()
        self._last_peak = min(max(float(self._map.peaks[self._cells[particle]]), 0.3), 1.0)

    def _lose(self, clear_gain: float, lost_s: float) -> None:
        """Look for a stronger beam than the one that is held, as if it had been lost that long."""
        self._clear_gain, self._doubt, self._lost_s = clear_gain, 1.0, lost_s
        self._elsewhere.lost_at(self._last_seen)
        self._state[4], self._state[5] = clear_gain, (_NEW_GAIN_ERROR * clear_gain) ** 2

    def advance(self, passed_s: float) -> None:
        self._unwandered_s += passed_s
        if self._unwandered_s >= _WANDER_EVERY_S:
            self._wander(self._unwandered_s)
            self._unwandered_s = 0.0
        self._turn(passed_s)
        if self._lost_s:
            self._leap(passed_s)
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
        within = (state[:2] > 0) & (state[:2] < self._far_corner)
        state[2:4] *= within
        self._weights[~(within[0] & within[1])] *= _OFF_THE_MAP
        if self._map.mirror is not None:
            self._mirror(self._map.mirror, passed_s)
        speeds = np.abs(state[2]) + np.abs(state[3])
        state[2:4] += pool.normal_pairs(_PARTICLES) * (speeds * (_VELOCITY_WALK * root))
        jitter = pool.normal_pairs(_PARTICLES) * (speeds * (_PLACE_WALK[1] * root) + _PLACE_WALK[0] * root)
        state[:2] += jitter * self._cells_per_beam
        state[5] += np.square(state[4] * (speeds * (_GAIN_WALK[1] * root) + _GAIN_WALK[0] * root))

    def _turn(self, passed_s: float) -> None:
        state, weights = self._one_in(8)
        starts, turns = -8 * math.expm1(-_STARTS * passed_s), -8 * math.expm1(-_TURNS * passed_s)
        weights *= np.where(state[2], np.float32(turns), np.float32(starts))
        state[2:4] = self._habits.turned_velocities(len(weights))

    def _startle(self, passed_s: float) -> None:
        self._fade(_FADES * passed_s, _RECOVERIES * passed_s)
        state, weights = self._one_in(32)
        weights *= 32 * _SHIFTS * passed_s
        state[:2] += 0.7 * self._pool.normal_pairs(len(weights)) * self._cells_per_beam
        self._find_cells()

    def _leap(self, passed_s: float) -> None:
        stride = 4 if self._doubt > 0.5 else 16
        state, weights = self._one_in(stride)
        weights[:] = self._weights.sum() * _LEAPS * self._doubt**2 * passed_s / len(weights)
        state[:2] = self._elsewhere.draw(self._marks[::stride] + self._pool.uniform(1) / len(weights))
        state[2:4] = self._habits.any_velocities(len(weights))
        state[4], state[5] = self._clear_gain, (_NEW_GAIN_ERROR * self._clear_gain) ** 2

    def _mirror(self, mirror: Floats, passed_s: float) -> None:
        """Keeps a place's twin in mind, for when the receiver goes where only one of them is on the map."""
        state, weights = self._one_in(16)
        twins = mirror[:, None] - state[:2]
        on_map = (twins > 0) & (twins < self._far_corner)
        mirrored = on_map[0] & on_map[1]
        np.copyto(state[:2], twins, where=mirrored)
        state[2:4] *= 1 - 2 * mirrored
        weights[mirrored] *= 16 * _MIRRORINGS * passed_s

    def choose(self) -> int:
        # A blocked receiver reads little through any pattern, so it has little say.
        asked = self._asked(self._weights * np.square(self._state[4]))
        amplitudes = self._map.amplitudes.take(self._cells.take(asked), axis=0) * BYTE
        self._means = means = self._evenly.dot(amplitudes)
        deviations = np.sqrt(np.abs(self._evenly.dot(np.square(amplitudes, out=amplitudes)) - means * means))
        self.best = int(means[: self._pattern_count].argmax())
        self._best_amplitude = self._gain * float(means[self.best])
        if self._checks_left:
            nulls = np.flatnonzero(means + deviations < _NO_CONTRAST / 2 * means[self.best])
            if len(nulls):
                return int(nulls[self._pool.offset(len(nulls))])
            self._checks_left = 0
        return int((means + _BOLDNESS * deviations).argmax())

    def weigh(self, column: int, power_dbm: float, passed_s: float) -> bool:
        amplitude, clear_gain = self._amplitude(power_dbm), self._clear_gain
        if not (amplitude < (_TOO_STRONG + self._background) * clear_gain and clear_gain > 1e-4):
            return False
        if abs(amplitude - self._gain * self._means[column]) > _STARTLING * self._gain:
            self._startle(passed_s)
        gains, mapped = self._state[4], self._map.amplitudes[:, column][self._cells] * BYTE
        background = self._background * clear_gain
        errors = np.square(gains) * self._map.variances.take(self._cells) + (0.6 * background) ** 2
        surprise = self._update(amplitude, np.sqrt(np.square(gains * mapped) + background**2), mapped, errors)
        if not self.is_lost:
            learnt = self._background * math.exp(_ADAPTING * (min(surprise, 4) - _USUAL_SURPRISE))
            self._background = min(max(learnt, _LEAST_BACKGROUND), _MOST_BACKGROUND)
        self.misfit = (self._background / _LEAST_BACKGROUND) ** 2
        if self._checks_left:
            self._check(amplitude / clear_gain)
        else:
            self._take_stock(column, amplitude / clear_gain, passed_s)
        self._resample()
        return True

    def _check(self, share_of_clear: float) -> None:
        """Takes the reading of a null. Until then, a strong direct path or a deaf meter passes for a beam."""
        self._checks_left = self._checks_left - 1 if share_of_clear > _NO_CONTRAST * self._last_peak else -1
        if self._checks_left < 0:
            self._checks_left, self._check_after_s = 0, min(2 * self._check_after_s, _CHECK_EVERY_S[1])
        elif not self._checks_left:  # That was the background alone, so a beam would be far stronger.
            self._background, self._check_after_s = 0.3, _CHECK_EVERY_S[0]
            self._lose(self._clear_gain / self._background, 10.0)

    def _take_stock(self, column: int, share_of_clear: float, passed_s: float) -> None:
        means = self._state[2:5] @ self._weights
        self._gain = float(means[2])
        self._follow_gain(self._gain, passed_s)
        weak = share_of_clear < (_WEAK + self._background) * self._last_peak
        weak = weak or self._gain < _FADED * self._clear_gain
        self._doubt += _WORRY * (1 - self._doubt) if weak else -_RELIEF * self._doubt
        self.is_lost = self._doubt > 0.7
        if self._doubt < 0.1:
            self._lost_s = 0.0
            self._see(int(self._weights.argmax()))
            self._unchecked_s += passed_s
            if self._unchecked_s > self._check_after_s and self._background > _SUSPECT_BACKGROUND:
                self._unchecked_s, self._checks_left = 0.0, _CHECKS
            self.is_moving = self._habits.note(
                self._last_seen / self._cells_per_beam[:, 0], means[:2], passed_s
            )
            return
        if not self._lost_s:
            self._elsewhere.lost_at(self._last_seen)
        self._lost_s += passed_s
        self._elsewhere.weigh(column, share_of_clear, self._background, self._lost_s)
