"""What probes cost a site that has only recorded sweeps: the loss if each is steered by its nearest others.

That is `Neighbours.loss_db` for each candidate, in a fraction of the time. A sweep has much the same few
neighbours whichever candidate is added, so many candidates share one small matrix product.
"""

from collections.abc import Sequence

import numpy as np

from ..models.features import ProbeFeatures
from ..support.arrays import Floats, Indices
from ..support.probe import Probe
from .model_choice import best_guesses
from .neighbours import Neighbours, nearest_weights, squared_distances
from .strategy import NOTHING, drops_db

_NEIGHBOURS = 24
_CANDIDATES_AT_ONCE = 16
_VALUES_AT_ONCE = 140_000
"""Pieces this small stay in the cache."""


class SweepSurvey:
    def __init__(self, sweeps_dbm: Floats) -> None:
        self._sweeps_dbm, self._drops_db = sweeps_dbm, drops_db(sweeps_dbm)
        self._merits = Neighbours(self._drops_db).merits

    def losses_db(
        self, features: ProbeFeatures, candidates: Sequence[Probe], probes_dbm: Floats, candidates_dbm: Floats
    ) -> Floats:
        """The mean loss (K,) with each of the `candidates` in place of the last of the features' probes.

        The others read `probes_dbm` (n, P − 1), and the candidates `candidates_dbm` (n, K).
        """
        kept, losses_db = features.probes[:-1], np.empty(len(candidates))
        for start in range(0, len(candidates), _CANDIDATES_AT_ONCE):
            few = slice(start, start + _CANDIDATES_AT_ONCE)
            patterns = np.array([[_pattern(probe) for probe in (*kept, last)] for last in candidates[few]])
            read_dbm = np.empty((len(kept) + 1, len(patterns), len(probes_dbm)), np.float32)
            read_dbm[:-1], read_dbm[-1] = probes_dbm.T[:, None], candidates_dbm.T[few]
            choices = self._choices(features, patterns, read_dbm.transpose(1, 2, 0))
            losses_db[few] = self._drops_db[np.arange(len(probes_dbm)), choices].mean(axis=1)
        return losses_db

    def _choices(self, features: ProbeFeatures, patterns: Indices, probes_dbm: Floats) -> Indices:
        """(K, n), for K sets of probes that are the `patterns` (K, P) and that read (K, n, P)."""
        known = features.of_drop(drops_db(probes_dbm))
        if not features.checks:
            return self._guesses(known, patterns[:, :0], 1)[..., 0]
        guesses = self._guesses(known, patterns, min(features.checks, self._merits.shape[1]))
        read = np.concatenate([np.broadcast_to(patterns[:, None], probes_dbm.shape), guesses], axis=2)
        checks_dbm = self._sweeps_dbm[np.arange(len(self._merits))[:, None], guesses]
        read_dbm = np.where(read == NOTHING, -np.inf, np.concatenate([probes_dbm, checks_dbm], axis=2))
        return np.take_along_axis(read, read_dbm.argmax(axis=2, keepdims=True), axis=2)[..., 0]

    def _guesses(self, known: Floats, read: Indices, count: int) -> Indices:
        """(K, n, count): the patterns not yet `read` (K, P) that serve best near features (K, n, P)."""
        sets, sweeps, probes = known.shape
        is_read, guesses = np.nonzero(read != NOTHING), []
        step = max(_VALUES_AT_ONCE // (sets * max(self._merits.shape)), 4)
        # A lone probe gives the same feature whichever it is.
        for squared in squared_distances(known[:1] if probes == 1 else known, None, step):
            weights, used = nearest_weights(squared.reshape(-1, sweeps), max(min(_NEIGHBOURS, sweeps - 1), 1))
            scores = (weights @ self._merits[used]).reshape(*squared.shape[:2], -1)
            if len(scores) < sets:
                scores = scores.repeat(sets, axis=0)
            scores[is_read[0], :, read[is_read]] = -np.inf
            guesses.append(best_guesses(scores.reshape(-1, scores.shape[2]), count).reshape(sets, -1, count))
        return np.concatenate(guesses, axis=1)


def _pattern(probe: Probe) -> int:
    return NOTHING if probe.pattern is None else probe.pattern
