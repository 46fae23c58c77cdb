"""A particle filter over a receiver's place, velocity and gain, on a beam map.

A reading's amplitude is gain · map[place, pattern] plus a heavy-tailed error. Each particle keeps its gain
as a Kalman filter. Rare events (a turn, a blockage, a leap to anywhere) are tried on a fixed share of the
particles at every step, whose weights then carry the event's true chance. So none catches the filter unready.
"""

import math

import numpy as np

from ..support.arrays import Floats, Indices
from .beam_map import BeamMap
from .habits import Habits, RandomPool

_COUNT, _ASKED = 1024, 128
_TEMPER = 0.6
"""Particles are drawn by this power of their weights, so that unlikely ones last."""
_TAILS = 4.0
"""Student's degrees of freedom."""
_NOISE, _GAIN_ERROR = 0.03, 0.03
"""Shares of the clear gain, and of the expected amplitude."""
_BOLDNESS, _CAUTION, _OUTAGE = 1.7, 0.1, 0.68

# Events a second.
_TURNS, _STARTS, _MIRRORINGS = 0.7, 0.3, 0.5
_FADES, _RECOVERIES = 0.05, 1.0
_LEAPS, _LEAPS_WHEN_LOST = 0.002, 2.0
# Random walks, over one second: at rest, and for each beam width a second of speed.
_VELOCITY_WALK = 0.3
_PLACE_WALK = 0.02, 0.05
_GAIN_WALK = 0.02, 0.08

_NEW_GAIN_ERROR = 0.2
_OFF_THE_MAP = 0.2
_WEAK, _WORRY, _RELIEF = 0.4, 0.35, 0.7
"""A reading below the first share of the clear gain adds to the doubt, and a stronger one takes from it."""
_FORGETTING = 0.08
_ADAPTING, _USUAL_SURPRISE, _LEAST_MISFIT = 0.01, 0.8, 1.0


class Elsewhere:
    """Where else the receiver could be, if it stood in the clear: a coarse grid that soon forgets."""

    def __init__(self, beams: BeamMap) -> None:
        cells = beams.coarse_cells(4)
        self._centres = beams.centres(cells)
        self._amplitudes = beams.amplitudes[cells].T.copy()
        self._variances = beams.variances[cells]
        self._prior = (beams.prior[cells] / beams.prior[cells].sum()).astype(np.float32)
        self._chances = self._prior

    def weigh(self, column: int, share_of_clear: float) -> None:
        expected = self._amplitudes[column]
        variances = self._variances + np.square(0.25 * expected)
        chances = self._chances / (np.square(_TAILS + np.square(share_of_clear - expected) / variances))
        chances /= np.sqrt(variances)
        self._chances = chances * ((1 - _FORGETTING) / float(chances.sum())) + _FORGETTING * self._prior

    def draw(self, marks: Floats) -> Floats:
        return self._centres.take(_drawn(self._chances, marks), axis=1)


class ParticleFilter:
    """Amplitudes are in units of the one at `start`. A column is a pattern of the map."""

    def __init__(self, beams: BeamMap, pattern_count: int, rng: np.random.Generator) -> None:
        self._map, self._pattern_count, self._rng = beams, pattern_count, rng
        self._pool = RandomPool(rng)
        self._habits, self._elsewhere = Habits(self._pool, rng), Elsewhere(beams)
        self._cells_per_beam = beams.cells_per_beam.astype(np.float32)[:, None]
        self._beams_per_cell = (self._cells_per_beam > 0) / np.maximum(self._cells_per_beam, np.float32(1e-6))
        self._far_corner = np.array(beams.shape, np.float32)[:, None] - np.float32(0.01)
        self._marks = np.arange(_COUNT, dtype=np.float32) / _COUNT
        self._evenly = np.full(_ASKED, 1 / _ASKED, np.float32)
        self._state = np.zeros((6, _COUNT), np.float32)
        """x and y in cells, their rates in beam widths a second, the gain and its variance."""
        self._weights = np.ones(_COUNT, np.float32)
        self.misfit = 1.0
        """How many times larger the errors' variance has lately been than the map expects."""
        self.start(0)

    def start(self, pattern: int) -> None:
        """Begin anew, from the places where `pattern` is best."""
        amplitudes, state = self._map.amplitudes, self._state
        own, best = amplitudes[:, pattern].astype(float), amplitudes[:, : self._pattern_count].max(axis=1)
        self._cells = _drawn((own / best) ** 8 * own**2 * self._map.prior, self._marks + 0.5 / _COUNT)
        state[:2] = self._map.centres(self._cells)
        state[2:4] = self._habits.any_velocities(_COUNT)
        state[4] = 1 / own[self._cells]
        state[5] = np.square(_NEW_GAIN_ERROR * state[4])
        self._weights[:] = 1 / _COUNT
        self.best = pattern
        self.gain = self.clear_gain = float(state[4].mean())
        """The gain now, and with nothing in the way."""
        self.doubt = self.speed_beams_per_s = 0.0
        self.expected = self.best_amplitude = 1.0

    def advance(self, passed_s: float) -> None:
        """Let time pass."""
        self._weights /= self._weights.sum()
        self._turn(passed_s)
        self._fade(passed_s)
        self._leap(passed_s)
        if self._map.mirror is not None:
            self._mirror(self._map.mirror, passed_s)
        state, pool, root = self._state, self._pool, math.sqrt(passed_s)
        speeds = np.abs(state[2]) + np.abs(state[3])
        state[2:4] += pool.normal_pairs(_COUNT) * (speeds * (_VELOCITY_WALK * root))
        jitter = pool.normal_pairs(_COUNT) * (speeds * (_PLACE_WALK[1] * root) + _PLACE_WALK[0] * root)
        places = state[:2] + (state[2:4] * passed_s + jitter) * self._cells_per_beam
        state[5] += np.square(state[4] * (speeds * (_GAIN_WALK[1] * root) + _GAIN_WALK[0] * root))
        np.minimum(np.maximum(places, 0), self._far_corner, out=state[:2])
        within = state[:2] == places
        state[2:4] *= within & (self._cells_per_beam > 0)
        self._weights[~(within[0] & within[1])] *= _OFF_THE_MAP
        whole = state[:2].astype(np.int32)
        self._cells = whole[1] * self._map.shape[0] + whole[0]

    def _one_in(self, stride: int) -> tuple[Floats, Floats]:
        """Views of the state and the weights of every `stride`th particle."""
        some = slice(self._pool.offset(stride), None, stride)
        return self._state[:, some], self._weights[some]

    def _turn(self, passed_s: float) -> None:
        state, weights = self._one_in(8)
        starts, turns = (-8 * math.expm1(-rate * passed_s) for rate in (_STARTS, _TURNS))
        weights *= np.where(state[2] == 0, starts, turns)
        state[2:4] = self._habits.velocities_from(state[:2] * self._beams_per_cell)

    def _fade(self, passed_s: float) -> None:
        """A blockage ends, or the gain changes by +6 to −24 dB."""
        state, weights = self._one_in(32)
        faded = state[4] < 0.5 * self.clear_gain
        weights *= np.where(faded, 32 * _RECOVERIES * passed_s, 32 * _FADES * passed_s)
        state[4] = self.clear_gain * np.where(faded, 1, np.exp(0.7 - 3.5 * self._pool.uniform(len(weights))))
        state[5] = np.square(_NEW_GAIN_ERROR * state[4])

    def _leap(self, passed_s: float) -> None:
        stride = 4 if self.doubt > 0.4 else 64
        state, weights = self._one_in(stride)
        weights[:] = (_LEAPS + _LEAPS_WHEN_LOST * self.doubt**2) * passed_s / len(weights)
        state[:2] = self._elsewhere.draw(self._marks[::stride] + self._pool.uniform(1) / len(weights))
        state[2:4] = self._habits.any_velocities(len(weights))
        state[4], state[5] = self.clear_gain, (_NEW_GAIN_ERROR * self.clear_gain) ** 2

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
        """The column to read: one that is strong, and whose strength the particles disagree on.

        While they agree, that is the best beam or its neighbour. When they are far apart, it is a wide probe.
        """
        asked = _drawn(
            self._weights * np.square(self._state[4]), self._marks[:: _COUNT // _ASKED] + 0.5 / _ASKED
        )
        amplitudes = self._map.amplitudes.take(self._cells[asked], axis=0)
        means, outages = self._evenly @ amplitudes, self._evenly @ (amplitudes < _OUTAGE)
        deviations = np.sqrt(np.abs(self._evenly @ np.square(amplitudes, out=amplitudes) - np.square(means)))
        self.best = int(means[: self._pattern_count].argmax())
        self.best_amplitude = self.gain * float(means[self.best])
        return int((means + _BOLDNESS * deviations - _CAUTION * outages).argmax())

    def weigh(self, column: int, amplitude: float, passed_s: float) -> None:
        """Take in a reading of `column`."""
        state, weights, cells = self._state, self._weights, self._cells
        self._elsewhere.weigh(column, amplitude / self.clear_gain)
        gains, mapped = state[4], self._map.amplitudes[:, column].take(cells)
        expected, covariances = gains * mapped, state[5] * mapped
        errors = np.square(gains) * self._map.variances.take(cells) + np.square(_GAIN_ERROR * expected)
        variances = covariances * mapped + self.misfit * (errors + (_NOISE * self.clear_gain) ** 2)
        misses = amplitude - expected
        surprises = np.square(misses) / variances
        trust = _TAILS / (_TAILS + surprises)
        self.expected = float(weights @ expected / weights.sum())
        weights *= trust ** ((_TAILS + 1) / 2) / np.sqrt(variances)
        weights /= weights.sum()
        steps = covariances * trust / variances
        gains += steps * misses
        state[5] -= steps * covariances
        self._take_stock(amplitude, float(weights @ surprises), passed_s)
        tempered = (weights + 1e-15) ** _TEMPER
        kept = _drawn(tempered, self._marks + self._pool.uniform(1) / _COUNT)
        self._state, self._weights = state.take(kept, axis=1), ((weights + 1e-15) / tempered).take(kept)

    def _take_stock(self, amplitude: float, surprise: float, passed_s: float) -> None:
        means = self._state[2:5] @ self._weights
        self.speed_beams_per_s, self.gain = math.hypot(means[0], means[1]), float(means[2])
        # A deep fade is a blockage, which will end. A shallow one may well be how things now are.
        share = self.gain / self.clear_gain
        memory_s = 20.0 if share < 0.25 else 5.0 if share < 0.6 else 0.7
        self.clear_gain += (self.gain - self.clear_gain) * min(passed_s / memory_s, 1)
        weak = amplitude < _WEAK * self.clear_gain
        self.doubt += _WORRY * (1 - self.doubt) if weak else -_RELIEF * self.doubt
        if self.doubt < 0.2:
            change = math.exp(_ADAPTING * (min(surprise, 4) - _USUAL_SURPRISE))
            self.misfit = min(max(self.misfit * change, _LEAST_MISFIT), 100)
            likeliest = self._state[:2, self._weights.argmax()]
            self._habits.note(likeliest * self._beams_per_cell[:, 0], means[:2], passed_s)


def _drawn(weights: Floats, marks: Floats) -> Indices:
    """The indices at which ascending `marks` in [0, 1] fall, along `weights` laid end to end."""
    ends = weights.cumsum()
    return ends[:-1].searchsorted(marks * ends[-1])
