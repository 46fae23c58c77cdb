"""Choosing a pattern from the sweeps whose probe readings are most alike."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..models.features import AdaptiveFeatures, ProbeFeatures, ReadingFeatures
from ..support.arrays import Floats, Indices
from .adaptive import AskAgain
from .model_choice import ProbeAndCheck
from .runner import RecordedSweeps, run_strategy
from .strategy import SiteKnowledge, Strategy, drops_db

_DISTANCES_AT_ONCE = 60_000
_PAIRS_FOR_A_TREE = 100_000_000
"""With fewer, comparing every pair takes less time than importing SciPy."""
_COUNTS = (1, 2, 4, 8, 16, 32)
_SWEEPS_FOR_TUNING = 4000
_ADAPTIVE_COUNTS = (4, 16, 64)
_SWEEPS_FOR_ADAPTIVE_TUNING = 300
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
        self.merits = np.exp(merits, out=merits)

    def scores(self, known: Floats, queries: Floats | None, count: int) -> Floats:
        """Each pattern's merit at the `count` sweeps nearest to each query, weighted by nearness.

        With no `queries`, each of the `known` is judged by the others.
        """
        count = max(min(count, len(known) - (queries is None)), 1)
        if queries is not None and len(known) * len(queries) >= _PAIRS_FOR_A_TREE:
            pieces = _weights_by_tree(known, queries, count)
        else:
            pieces = _weights_by_pairs(known, queries, count)
        asked = known if queries is None else queries
        scores, start = np.empty((len(asked), self.merits.shape[1]), np.result_type(asked, known)), 0
        for weights, rows in pieces:
            np.matmul(weights, self.merits[rows], out=scores[start : start + len(weights)])
            start += len(weights)
        return scores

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
        return _loss_db(strategy, sweeps_dbm, probes_dbm)


class AdaptiveNeighbours:
    """After each reading, reads what would gain most at the known sweeps that fit all readings so far."""

    def __init__(self, features: AdaptiveFeatures, sweeps_dbm: Floats, probes_dbm: Floats) -> None:
        self._features = features
        self._merits = Neighbours(drops_db(sweeps_dbm)).merits
        listed_dbm = np.hstack([sweeps_dbm, probes_dbm], dtype=np.float32)
        self._amplitudes = np.ascontiguousarray(_amplitudes(listed_dbm).T)

    def strategy(
        self, site: SiteKnowledge, readings: int, count: int, *, others_only: bool = False
    ) -> Strategy:
        """It takes `readings` each time. With `others_only`, it leaves the sweep that fits best out."""
        opening, stop = self._features.opening, len(self._amplitudes)
        count = max(min(count, len(self._merits) - others_only), 1)

        def advice(rows: Indices, power_dbm: Floats) -> Floats:
            scores = np.full((len(rows), stop + 1), -1, np.float32)
            step = max(_DISTANCES_AT_ONCE // max(len(self._merits), count * stop // 8), 1)
            for start in range(0, len(rows), step):
                piece = slice(start, start + step)
                scores[piece, : site.pattern_count] = self._gains(
                    rows[piece], power_dbm[piece], count, others_only
                )
            return scores

        return AskAgain(site, opening, min(max(readings, len(opening) + 1), stop), advice)

    def _gains(self, rows: Indices, power_dbm: Floats, count: int, others_only: bool) -> Floats:
        seen, known = _amplitudes(power_dbm), self._amplitudes[rows]
        # The squared sine of the angle between the amplitudes, which no common gain changes.
        misfit = 1 - (seen[:, None] @ known)[:, 0] ** 2 / (
            np.einsum("nkm,nkm->nm", known, known) * np.einsum("nk,nk->n", seen, seen)[:, None]
        )
        if others_only:
            misfit[np.arange(len(rows)), misfit.argmin(axis=1)] = 1
        near = np.argpartition(misfit, count - 1, axis=1)[:, :count]
        weights, merits = 1 / (np.take_along_axis(misfit, near, 1) + _SMOOTHING / 4), self._merits[near]
        read = np.where(rows < merits.shape[2], rows, 0)[:, None]
        held = (np.take_along_axis(merits, read, 2) * (rows < merits.shape[2])[:, None]).max(axis=2)
        return np.asarray(
            (weights[:, None] @ np.maximum(merits - held[..., None], _SMOOTHING * merits))[:, 0]
        )

    def loss_db(
        self, sweeps_dbm: Floats, probes_dbm: Floats, readings: int, count: int, *, others_only: bool = False
    ) -> float:
        site = SiteKnowledge(sweeps_dbm.shape[1])
        return _loss_db(self.strategy(site, readings, count, others_only=others_only), sweeps_dbm, probes_dbm)


def _amplitudes(power_dbm: Floats) -> Floats:
    return np.asarray(np.exp(np.minimum(drops_db(power_dbm), 100) * np.float32(-np.log(10) / 20)))


def _loss_db(strategy: Strategy, sweeps_dbm: Floats, probes_dbm: Floats) -> float:
    choices = run_strategy(strategy, RecordedSweeps(sweeps_dbm, probes_dbm)).choice.rows
    return float((sweeps_dbm.max(axis=1) - sweeps_dbm[np.arange(len(choices)), choices]).mean())


def nearest(site: SiteKnowledge, features: ReadingFeatures, readings: int = 0) -> Strategy:
    """Asks the site's most similar sweeps, as many of them as steer its other sweeps best.

    Beside an adaptive model it adapts too, and takes `readings`.
    """
    assert site.sweeps_dbm is not None
    assert site.probes_dbm is not None
    if isinstance(features, AdaptiveFeatures):
        few = slice(None, None, -(-len(site.sweeps_dbm) // _SWEEPS_FOR_ADAPTIVE_TUNING))
        own = AdaptiveNeighbours(features, site.sweeps_dbm, site.probes_dbm)
        trial = partial(own.loss_db, site.sweeps_dbm[few], site.probes_dbm[few], readings, others_only=True)
        return own.strategy(site, readings, min(_ADAPTIVE_COUNTS, key=trial))
    few = slice(None, None, -(-len(site.sweeps_dbm) // _SWEEPS_FOR_TUNING))
    sweeps_dbm, probes_dbm = site.sweeps_dbm[few], site.probes_dbm[few]
    count = min(
        _COUNTS, key=partial(Neighbours(drops_db(sweeps_dbm)).loss_db, features, sweeps_dbm, probes_dbm, None)
    )
    neighbours, known = Neighbours(drops_db(site.sweeps_dbm)), features.make(site.probes_dbm)
    return ProbeAndCheck(site, features, lambda seen: neighbours.scores(known, seen, count))


def squared_distances(known: Floats, queries: Floats | None, step: int) -> Iterator[Floats]:
    """(..., step, n) at a time, from queries (..., m, P) or else from each other, to `known` (..., n, P)."""
    doubled, squares = -2 * known.mT, np.einsum("...j,...j->...", known, known)
    own_squares = squares if queries is None else np.einsum("...j,...j->...", queries, queries)
    asked, own_squares = known if queries is None else queries, own_squares + _SMOOTHING
    for start in range(0, asked.shape[-2], step):
        squared = asked[..., start : start + step, :] @ doubled
        squared += squares[..., None, :]
        squared += own_squares[..., start : start + step, None]
        if queries is None:
            own = np.arange(squared.shape[-2])
            squared[..., own, start + own] = 1e30
        yield squared


def nearest_weights(squared: Floats, count: int) -> tuple[Floats, Indices | slice]:
    """From squared distances (m, n): weights (m, k) on the `count` nearest, and which k sweeps those are."""
    # Positive floats are in the order of their bits as integers, which NumPy selects among far faster.
    ranks = squared.view(f"i{squared.itemsize}")
    near = ranks <= np.partition(ranks, count - 1, axis=1)[:, count - 1 : count]
    # Sweeps lie in order of position, so the queries of a piece often share their few neighbours.
    if 2 * len(used := np.flatnonzero(near.any(axis=0))) < squared.shape[1]:
        return near.take(used, axis=1) / squared.take(used, axis=1), used
    return near / squared, slice(None)


def _weights_by_pairs(known: Floats, queries: Floats | None, count: int) -> _Weights:
    for squared in squared_distances(known, queries, max(_DISTANCES_AT_ONCE // len(known), 16)):
        yield nearest_weights(squared, count)


def _weights_by_tree(known: Floats, queries: Floats, count: int) -> _Weights:
    from scipy.spatial import KDTree

    tree = KDTree(known, leafsize=32, balanced_tree=False)
    distances, nearest = tree.query(queries, range(1, count + 1))
    weights = (1 / (np.square(distances) + _SMOOTHING)).astype(np.float32)
    for own_weights, rows in zip(weights, np.asarray(nearest), strict=True):
        yield own_weights[None], rows
