"""Choosing a pattern from the sweeps whose probe readings are most alike."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..models.features import ProbeFeatures
from ..support.arrays import Floats, Indices
from .model_choice import ProbeAndCheck
from .runner import RecordedSweeps, run_strategy
from .strategy import SiteKnowledge, Strategy, drops_db

_DISTANCES_AT_ONCE = 60_000
_PAIRS_FOR_A_TREE = 100_000_000
"""With fewer, comparing every pair takes less time than importing SciPy."""
_COUNTS = (1, 2, 4, 8, 16, 32)
_SWEEPS_FOR_TUNING = 4000
_SMOOTHING = 1e-3
_POWER = 4.0

_Weights = Iterator[tuple[Floats, Indices | slice]]
"""For a few queries at a time: their weights (queries, k) on k known sweeps, and which sweeps those are."""


class Neighbours:
    """Steers by known sweeps. Their features come with each call, since a search tries many probes."""

    def __init__(self, drop_db: Floats) -> None:
        """`drop_db` (n, C) is how far each pattern lay below the best of its sweep."""
        merits = np.minimum(drop_db, 30, dtype=np.float32)
        merits *= np.float32(-_POWER * np.log(10) / 10)
        self._merits = np.exp(merits, out=merits)

    def scores(self, known: Floats, queries: Floats | None, count: int) -> Floats:
        """Each pattern's merit at the `count` sweeps nearest to each query, weighted by nearness.

        With no `queries`, each of the `known` is judged by the others.
        """
        count = max(min(count, len(known) - (queries is None)), 1)
        if queries is not None and len(known) * len(queries) >= _PAIRS_FOR_A_TREE:
            pieces = _weights_by_tree(known, queries, count)
        else:
            pieces = _weights_by_pairs(known, queries, count)
        return np.concatenate([weights @ self._merits[rows] for weights, rows in pieces])

    def loss_db(
        self,
        features: ProbeFeatures,
        sweeps_dbm: Floats,
        probes_dbm: Floats,
        known: Floats | None,
        count: int,
    ) -> float:
        """The mean loss on sweeps (n, C). With no `known` features, they are the known sweeps themselves."""

        def scores(seen: Floats) -> Floats:
            return self.scores(seen, None, count) if known is None else self.scores(known, seen, count)

        strategy = ProbeAndCheck(SiteKnowledge(sweeps_dbm.shape[1]), features, scores)
        choices = run_strategy(strategy, RecordedSweeps(sweeps_dbm, probes_dbm)).choice.rows
        return float((sweeps_dbm.max(axis=1) - sweeps_dbm[np.arange(len(choices)), choices]).mean())


def nearest(site: SiteKnowledge, features: ProbeFeatures) -> Strategy:
    """Asks the site's most similar sweeps, as many of them as steer its other sweeps best."""
    assert site.sweeps_dbm is not None
    assert site.probes_dbm is not None
    few = slice(None, None, -(-len(site.sweeps_dbm) // _SWEEPS_FOR_TUNING))
    sweeps_dbm, probes_dbm = site.sweeps_dbm[few], site.probes_dbm[few]
    count = min(
        _COUNTS, key=partial(Neighbours(drops_db(sweeps_dbm)).loss_db, features, sweeps_dbm, probes_dbm, None)
    )
    neighbours, known = Neighbours(drops_db(site.sweeps_dbm)), features.make(site.probes_dbm)
    return ProbeAndCheck(site, features, lambda seen: neighbours.scores(known, seen, count))


def _weights_by_pairs(known: Floats, queries: Floats | None, count: int) -> _Weights:
    own = queries is None
    queries = known if queries is None else queries
    doubled, squares = -2 * known.T, np.einsum("ij,ij->i", known, known)
    step = max(_DISTANCES_AT_ONCE // len(known), 16)
    for start in range(0, len(queries), step):
        piece = queries[start : start + step]
        squared = piece @ doubled
        squared += squares
        squared += np.einsum("ij,ij->i", piece, piece)[:, None] + _SMOOTHING
        if own:
            np.fill_diagonal(squared[:, start:], 1e30)
        near = squared <= np.partition(squared, count - 1, axis=1)[:, count - 1 : count]
        # Sweeps lie in order of position, so the queries of a piece often share their few neighbours.
        if 2 * len(used := np.flatnonzero(near.any(axis=0))) < len(known):
            yield near.take(used, axis=1) / squared.take(used, axis=1), used
        else:
            yield near / squared, slice(None)


def _weights_by_tree(known: Floats, queries: Floats, count: int) -> _Weights:
    from scipy.spatial import KDTree

    tree = KDTree(known, leafsize=32, balanced_tree=False)
    distances, nearest = tree.query(queries, range(1, count + 1))
    weights = (1 / (np.square(distances) + _SMOOTHING)).astype(np.float32)
    for own_weights, rows in zip(weights, np.asarray(nearest), strict=True):
        yield own_weights[None], rows
