"""Training an adaptive model: it searches recorded sweeps, and is told what it should have read.

A pattern's target is about the dB that reading it would have gained, and that of stopping is 1. Under a
cross-entropy with such unnormalised targets, exp(score − score of stopping) comes to be the expected gain.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..models.features import AdaptiveFeatures
from ..models.training import Batches
from ..support.arrays import Floats, Indices
from .adaptive import AskAgain
from .strategy import NOTHING, Reading, SiteKnowledge

_MAX_GAIN_DB = 6.0
"""Larger gains count as this, so that the first steps of a search do not drown out its last."""
_PROBE_SHARE = 0.25
"""The next probe's target, as a share of the best pattern's: it is read while no pattern is that likely."""
_STRAGGLERS = 0.03
_CURIOSITY = 0.4
"""In practice a reading costs this much of its price, so that the model also sees what lies past stopping."""
_JITTER_ON_PROBES = 0.25
_JITTER_ON_PATTERNS = 0.035
_JITTER_IN_PROPORTION = 0.115
"""For a jitter of 1: amplitude added, against the strongest of its kind, and the share of a pattern's own."""


@dataclass(frozen=True, eq=False)
class Practice:
    """A site's training sweeps."""

    features: AdaptiveFeatures
    amplitudes: Floats
    """(n, C + P), where the best pattern of each sweep has 1."""
    target_power: float

    @classmethod
    def of(
        cls, features: AdaptiveFeatures, sweeps_dbm: Floats, probes_dbm: Floats, target_power: float
    ) -> Practice:
        levels_db = np.hstack([sweeps_dbm, probes_dbm], dtype=np.float32)
        levels_db -= levels_db[:, : features.pattern_count].max(axis=1, keepdims=True)
        np.clip(levels_db, -100, 100, out=levels_db)
        levels_db *= np.float32(np.log(10) / 20)
        return cls(features, np.exp(levels_db, out=levels_db), target_power)

    def __len__(self) -> int:
        return len(self.amplitudes)

    @property
    def _usual_steps(self) -> int:
        """About how often one search asks the network."""
        return max((self.features.max_readings - len(self.features.opening)) // 5, 6)

    def subset(self, rows: Indices) -> Practice:
        return Practice(self.features, self.amplitudes[rows], self.target_power)

    def draw(
        self,
        scores: Callable[[Floats], Floats],
        rng: np.random.Generator,
        steps: int,
        size: int,
        jitter: float = 0.0,
    ) -> Batches:
        """Batches of moments from new searches by the network `scores`."""
        count = steps * size
        amplitudes = self.amplitudes[rng.integers(len(self), size=-(-count // self._usual_steps))]
        seen_dbm = 20 * np.log10(self._jittered(amplitudes, jitter, rng) + np.float32(1e-6))
        rows = self._searches(scores, seen_dbm)

        # A search is asked once before each reading past the opening, and once more at its end.
        asked = np.arange(rows.shape[1] + 1) <= np.count_nonzero(rows != NOTHING, axis=1, keepdims=True)
        asked[:, : len(self.features.opening)] = False
        moments = np.argwhere(asked)
        search, known = moments[np.resize(rng.permutation(len(moments)), count)].T
        rows = np.where(np.arange(rows.shape[1]) < known[:, None], rows[search], NOTHING)
        inputs = np.ones((count, self.features.input_count + 1), np.float32)
        inputs[:, :-1] = self.features.inputs(rows, seen_dbm[search[:, None], rows])
        targets = self._targets(amplitudes, search, rows).reshape(steps, size, -1)
        # A common factor changes no optimum, and this one lets the same step suit narrow and wide lobes.
        targets *= count / targets.sum()
        return Batches(inputs, np.arange(count).reshape(steps, size), targets, weighted=True)

    def _jittered(self, amplitudes: Floats, jitter: float, rng: np.random.Generator) -> Floats:
        """Each search gets its own amount, from none to twice `jitter`."""
        if not jitter:
            return amplitudes
        first_probe = self.features.pattern_count
        deviations = np.hypot(np.float32(_JITTER_ON_PATTERNS), np.float32(_JITTER_IN_PROPORTION) * amplitudes)
        deviations[:, first_probe:] = _JITTER_ON_PROBES * amplitudes[:, first_probe:].max(
            axis=1, keepdims=True, initial=0
        )
        deviations *= np.float32(2 * jitter) * rng.random((len(amplitudes), 1), np.float32)
        return np.asarray(np.abs(amplitudes + deviations * rng.standard_normal(amplitudes.shape, np.float32)))

    def _searches(self, scores: Callable[[Floats], Floats], seen_dbm: Floats) -> Indices:
        """The rows (n, k) that each search reads, and then `NOTHING`.

        They are cut short once only a few go on, or once there are moments to spare, since each step costs.
        """
        features, each = self.features, np.arange(len(seen_dbm))
        curious = features.model_copy(update={"reading_cost_db": _CURIOSITY * features.reading_cost_db})
        steps = AskAgain.by_network(SiteKnowledge(features.pattern_count), curious, scores).run(len(seen_dbm))
        read, going = [np.asarray(next(steps))], [len(seen_dbm)]
        with suppress(StopIteration):
            while going[-1] > _STRAGGLERS * going[0] and sum(going) < 2 * self._usual_steps * going[0]:
                read.append(np.asarray(steps.send(Reading(seen_dbm[each, read[-1].T].T, 0.0))))
                going.append(int(np.count_nonzero(read[-1] != NOTHING)))
        return np.column_stack(read)

    def _targets(self, amplitudes: Floats, search: Indices, rows: Indices) -> Floats:
        """(n, C + P + 1) for the moments at which `rows` (n, k) had been read of amplitudes[search]."""
        first_probe, stop = self.features.pattern_count, amplitudes.shape[1]
        is_pattern = (rows != NOTHING) & (rows < first_probe)
        held = (amplitudes[search[:, None], rows] * is_pattern).max(axis=1)
        gain_db = np.clip(-20 * np.log10(held + np.float32(1e-9)), 0, _MAX_GAIN_DB)

        # The best pattern gets the whole gain, and others a share by how far they exceed what is held.
        targets = np.zeros((len(rows), stop + 1), np.float32)
        held_merit = self._merits(held)
        excess = self._merits(amplitudes[:, :first_probe])[search]
        excess -= held_merit[:, None]
        excess *= (gain_db / np.maximum(1 - held_merit, 1e-6))[:, None]
        np.maximum(excess, 0, out=targets[:, :first_probe])
        next_probe = first_probe + np.count_nonzero(rows >= first_probe, axis=1)
        targets[np.arange(len(rows)), next_probe] = _PROBE_SHARE * gain_db
        targets[:, stop] = 1
        return targets

    def _merits(self, amplitudes: Floats) -> Floats:
        """(power / best)^target_power. The floor keeps denormal numbers, which are slow, out."""
        if not self.target_power:
            return np.asarray(amplitudes >= 1, np.float32)
        exponent = np.float32(2 * self.target_power)
        return np.asarray(np.maximum(amplitudes, np.float32(1e-12) ** (1 / exponent)) ** exponent)
