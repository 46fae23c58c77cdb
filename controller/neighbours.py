"""Choosing a pattern from the sweeps whose probe readings are most alike."""

import numpy as np

from ..models.features import ProbeFeatures
from ..support.arrays import Floats
from .samples import Samples, drops_db
from .steering import choose_recorded

_DISTANCES_AT_ONCE = 60_000
_SMOOTHING = 1e-3
_POWER = 4.0


def neighbour_scores(known: Floats, known_drops_db: Floats, queries: Floats | None, count: int) -> Floats:
    """Each pattern's merit at the `count` sweeps nearest to each query, weighted by nearness: (queries, C).

    `known` (n, P) are the features of sweeps whose patterns lay `known_drops_db` (n, C) below their best.
    With no `queries`, each known sweep is judged by the others.
    """
    own = queries is None
    queries = known if queries is None else queries
    count = max(min(count, len(known) - own), 1)
    merits = np.exp(np.minimum(known_drops_db, 30, dtype=np.float32) * np.float32(-_POWER * np.log(10) / 10))
    doubled, squares = -2 * known.T, np.einsum("ij,ij->i", known, known)
    scores = np.empty((len(queries), merits.shape[1]), np.float32)
    step = max(_DISTANCES_AT_ONCE // len(known), 16)
    for start in range(0, len(queries), step):
        piece = queries[start : start + step]
        squared = piece @ doubled
        squared += squares
        squared += np.einsum("ij,ij->i", piece, piece)[:, None] + _SMOOTHING
        if own:
            np.fill_diagonal(squared[:, start:], 1e30)
        near = squared <= np.partition(squared, count - 1, axis=1)[:, count - 1 : count]
        used = near.any(axis=0) if count * len(piece) < len(known) else slice(None)
        scores[start : start + step] = (near[:, used] / squared[:, used]) @ merits[used]
    return scores


def neighbour_loss_db(features: ProbeFeatures, sweeps: Samples, known: Samples | None, count: int) -> float:
    """The mean loss of `sweeps` when steered by their neighbours among `known`, or else among themselves."""
    reference = known or sweeps
    assert reference.readings_dbm is not None
    assert sweeps.readings_dbm is not None
    assert sweeps.probes_dbm is not None
    queries = sweeps.features if known else None
    scores = neighbour_scores(reference.features, drops_db(reference.readings_dbm), queries, count)
    choices = choose_recorded(features, sweeps.probes_dbm, scores, sweeps.readings_dbm)
    return float(np.take_along_axis(drops_db(sweeps.readings_dbm), choices[:, None], axis=1).mean())
