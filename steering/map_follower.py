"""A particle filter over a receiver's place, velocity and gain, on a beam map.

A reading's amplitude is |gain · map[place, pattern] + background|. The background is noise, echoes and the
direct path together; its phase is unknown, and its strength is learnt.
"""

import math

import numpy as np

from ..support.arrays import Floats, Indices
from .beam_map import BYTE, BeamMap
from .following import drawn
from .lookout import Followed, Lookout
from .map_particles import PARTICLES, MapParticles
from .rivals import Paths

_BOLDNESS = 1.15
"""A pattern's merit is its mean amplitude, plus so many deviations."""
_ASK_EVERY = 13
"""One in so many particles is asked. No event's stride may divide it."""
_MISS_SHARE, _MISS_S, _MISS_BEAMS = 0.3, 10.0, 0.2
"""How much of a pattern's miss is remembered, and for how long a time or a way."""
_HOPE, _HOPE_AFTER_S = 0.2, 2.0
"""Once the receiver has stood that long, untried patterns count as so much stronger, for a while."""

# Shares of the clear gain.
_LEAST_BACKGROUND, _FIRST_BACKGROUND, _MOST_BACKGROUND = 0.075, 0.15, 0.4
_WEAK, _FADED = 0.3, 0.55
"""Such a reading, over the background, or such a gain raises doubt: it may be an echo or a side lobe."""
_NEW_PATH = 1.3
_TOO_STRONG = 2.0
"""Such a reading shows that a side lobe was followed, or that a long shadow has ended."""

_FAINTEST = 1e-5
"""Against the first reading. Beyond it, single precision calls for a new unit."""
_QUIETEST = 0.2
_STARTLING = 0.35
_BACKGROUND_ERROR = 0.62
_WORRY, _RELIEF = 0.4, 0.67
"""How far a weak reading adds to the doubt, and a stronger one takes from it."""
_CALM, _LOST = 0.1, 0.75
_ADAPTING, _ADAPTING_IN_A_FADE, _USUAL_SURPRISE = 0.012, 0.04, 1.35
_SETTLING_S, _NOTE_EVERY_S = 0.5, 0.09


class MapFollower(MapParticles):
    """It reads the best beam and its neighbours, but for the readings that its lookout asks for."""

    def __init__(self, beams: BeamMap, pattern_count: int, rng: np.random.Generator) -> None:
        super().__init__(beams, rng)
        self._pattern_count = pattern_count
        self._misses = np.zeros(beams.amplitudes.shape[1], np.float32)
        """How far each pattern lay above the map of late. Echoes stay while the receiver does."""
        self._tries = self._misses.copy()
        self._path = Followed(self._misses.copy(), np.zeros(2, np.float32))
        self._lookout = Lookout(beams, pattern_count, self._pool, self._path)
        self._background, self._quieter = _LEAST_BACKGROUND, 1.0
        """A share of the clear gain, and the share of that which is left in a fade."""
        self._doubt = self._still_s = self._settling_s = self._unnoted_s = 0.0

    def search(self) -> None:
        """Begin anew, with no beam known."""
        self.is_searching, self.is_lost, self._unit_dbm = True, False, math.nan
        self._lookout.search()

    def start(self, pattern: int, power_dbm: float, strongest_dbm: float | None) -> None:
        beams = self._map
        own = beams.amplitudes[:, pattern] * float(BYTE)
        cells = drawn((own / beams.peaks) ** 8 * own**2 * beams.prior, self._marks + 0.5 / PARTICLES)
        self._unit_dbm, self.best = power_dbm, pattern
        self._background = min(self._background, _FIRST_BACKGROUND)
        self._begin(cells, 1 / np.maximum(own[cells], 0.1), 0.0)
        self._lookout.follow_new_path(None, is_proven=strongest_dbm is None)

    def _take(self, paths: Paths) -> None:
        gain, self.best = float(paths.gains.mean()), self._lookout.best
        if self.is_searching or gain > _NEW_PATH * self._clear_gain:
            kept = min(self._background, _FIRST_BACKGROUND)
            self._background = float(paths.echoes.mean()) if self.is_searching else kept
            self._begin(paths.cells, paths.gains, 0.0 if self.is_searching else 0.2)
            self._lookout.follow_new_path(paths)
        else:
            self._place(paths.cells, paths.gains, 0.2)
            self._path.gain = gain
            self._lookout.follow_rival()

    def _begin(self, cells: Indices, gains: Floats, kept_share: float) -> None:
        self._place(cells, gains, kept_share)
        path, self._misses[:], self._tries[:], self.is_searching = self._path, 0, 0, False
        path.gain = path.clear_gain = self._clear_gain = float(gains.mean())
        path.background, path.best, path.lost_s = self._background * path.gain, self.best, 0.0
        self._doubt, self._quieter, self._settling_s = 0.0, 1.0, _SETTLING_S
        self._see(PARTICLES // 2 + 1)

    def _see(self, particle: int) -> None:
        self._path.place = self._state[:2, particle] / self._map.cells_per_beam
        self._path.peak = min(max(float(self._map.peaks[self._cells[particle]]), 0.3), 1.0)

    def choose(self) -> int:
        own = 0 if self.is_searching else self._choose_own()
        wish = self._lookout.choose(self._marks)
        if isinstance(wish, Paths):
            self._take(wish)
            return self._choose_own()
        if self.is_searching:
            self.best = self._lookout.best
        return own if wish is None else wish

    def _choose_own(self) -> int:
        path, asked = self._path, slice(self._pool.offset(_ASK_EVERY), None, _ASK_EVERY)
        # A blocked receiver reads little through any pattern, so it has little say.
        shares = self._weights[asked] * np.square(self._state[4, asked]) + 1e-30
        shares /= shares.sum()
        amplitudes = self._map.amplitudes.take(self._cells[asked], axis=0) * BYTE
        path.means = shares.dot(amplitudes)
        deviations = np.sqrt(
            np.abs(shares.dot(np.square(amplitudes, out=amplitudes)) - np.square(path.means))
        )
        means = path.means + self._misses
        path.best = self.best = int(means[: self._pattern_count].argmax())
        self._best_amplitude = path.gain * float(means[self.best])
        merits = means + _BOLDNESS * deviations
        if self._still_s:
            stood = self._still_s / _HOPE_AFTER_S
            merits += _HOPE * min(stood, 1, 2 / stood) / (1 + self._tries)
        return int(merits.argmax())

    def weigh(self, column: int, power_dbm: float, passed_s: float) -> bool:
        self._unit_dbm = power_dbm if math.isnan(self._unit_dbm) else self._unit_dbm
        amplitude, path = self._amplitude(power_dbm), self._path
        if self.is_searching:
            self._lookout.weigh(column, amplitude, passed_s)
            return _FAINTEST < self._lookout.strongest < 1 / _FAINTEST
        if amplitude > (_TOO_STRONG + self._background) * path.clear_gain or path.clear_gain < _FAINTEST:
            return False
        if abs(amplitude - path.gain * path.means[column]) > _STARTLING * path.gain:
            self._startle(passed_s)
        gains, mapped = self._state[4], self._map.amplitudes[:, column][self._cells] * BYTE
        before = float(self._weights.dot(mapped) / self._weights.sum())
        errors = np.square(gains) * self._map.variances.take(self._cells)
        errors += (_BACKGROUND_ERROR * path.background) ** 2
        expected = np.sqrt(np.square(gains * mapped) + path.background**2)
        self._learn_background(self._update(amplitude, expected, mapped, errors))
        self._take_stock(amplitude, passed_s)
        miss = amplitude / path.gain - float(self._weights.dot(mapped))
        self._misses[column] += _MISS_SHARE * (min(max(miss, -0.5), 0.3) - self._misses[column])
        self._tries[column] += 1
        self._lookout.weigh(column, amplitude, passed_s, before)
        self._resample()
        return True

    def _learn_background(self, surprise: float) -> None:
        excess = min(surprise, 4) - _USUAL_SURPRISE
        if self.is_lost:
            least = max(self._path.gain / self._clear_gain, _QUIETEST)
            self._quieter = min(max(self._quieter * math.exp(_ADAPTING_IN_A_FADE * excess), least), 1)
        else:
            learnt = self._background * math.exp(_ADAPTING * excess)
            self._background, self._quieter = min(max(learnt, _LEAST_BACKGROUND), _MOST_BACKGROUND), 1.0
        self.misfit = (self._background / _LEAST_BACKGROUND) ** 2

    def _take_stock(self, amplitude: float, passed_s: float) -> None:
        path, means = self._path, self._state[2:5].dot(self._weights)
        across, down, gain = means.tolist()
        path.gain = max(gain, 0.01 * self._clear_gain)
        kept = math.exp(-passed_s * (1 / _MISS_S + math.hypot(across, down) / _MISS_BEAMS))
        self._misses *= kept
        if self.is_moving:
            self._tries *= kept
        self._still_s = 0.0 if self.is_moving or self.is_lost else self._still_s + passed_s
        self._follow_gain(path.gain, passed_s)
        if self._settling_s > 0:
            self._settling_s -= passed_s
            self._clear_gain = max(path.gain, 0.8 * self._lookout.strongest)
        path.clear_gain = self._clear_gain
        path.background = self._quieter * self._background * path.clear_gain
        if not self._lookout.is_looking:
            weak = amplitude < (_WEAK + self._background) * path.peak * path.clear_gain
            weak = weak or path.gain < _FADED * path.clear_gain
            self._doubt += _WORRY * (1 - self._doubt) if weak else -_RELIEF * self._doubt
        self.is_lost = self._doubt > _LOST
        if self._doubt >= _CALM:
            path.lost_s += passed_s
            self._lookout.path_is_weak(passed_s, self.is_lost)
            return
        path.lost_s, self._unnoted_s = 0.0, self._unnoted_s + passed_s
        if self._unnoted_s >= _NOTE_EVERY_S:
            self._see(int(self._weights.argmax()))
            self.is_moving, self._unnoted_s = self._habits.note(path.place, means[:2], self._unnoted_s), 0.0
        self._lookout.all_is_well(passed_s)
