"""What a lab could do without a fleet, tested on the same samples and noise as the classifier."""

from functools import partial, reduce

import numpy as np

from ..models.features import ProbeFeatures
from ..ps.messages import Score
from ..radio.settings import RadioSettings
from ..support.arrays import Floats, Indices
from .neighbours import Neighbours
from .samples import Samples, drops_db
from .steering import choose_recorded, reading_count

_NEIGHBOUR_COUNTS = (1, 2, 4, 8, 16, 32)
_SWEEPS_FOR_TUNING = 4000
_SWAP_PASSES = 4
_VALUES_AT_ONCE = 100_000


def score_baselines(
    features: ProbeFeatures, train: Samples, test: Samples, alone_scores: Floats, radio: RadioSettings
) -> dict[str, Score]:
    """`alone_scores` are the test scores of the network that the site trained by itself."""
    assert train.readings_dbm is not None
    assert test.readings_dbm is not None
    assert test.probes_dbm is not None
    patterns = test.readings_dbm.shape[1]
    readings = reading_count(features, patterns)
    drop_db, few = drops_db(train.readings_dbm), train.thinned(_SWEEPS_FOR_TUNING)
    assert few.readings_dbm is not None
    among_few = Neighbours(drops_db(few.readings_dbm))
    neighbours = min(_NEIGHBOUR_COUNTS, key=partial(among_few.loss_db, features, few, None))
    nearest_scores = Neighbours(drop_db).scores(train.features, test.features, neighbours)
    subset = best_subset(drop_db, min(readings, patterns))
    choices = {
        "exhaustive": (test.readings_dbm.argmax(axis=1), patterns),
        "best_probe": (subset[test.readings_dbm[:, subset].argmax(axis=1)], len(subset)),
        "nearest": (choose_recorded(features, test.probes_dbm, nearest_scores, test.readings_dbm), readings),
        "alone": (choose_recorded(features, test.probes_dbm, alone_scores, test.readings_dbm), readings),
    }
    return {name: test.score(chosen, count, radio) for name, (chosen, count) in choices.items()}


def best_subset(drop_db: Floats, size: int) -> Indices:
    """The `size` patterns whose strongest loses least over the sweeps (n, C): greedily, then by swaps."""
    subset: list[int] = []
    without_db = np.full(len(drop_db), np.inf, drop_db.dtype)
    losses_db = drop_db.sum(axis=0, dtype=float)  # With each pattern added to the subset.
    columns: dict[int, Floats] = {}
    for _ in range(1 + _SWAP_PASSES):
        before = set(subset)
        for _ in range(size):
            subset = subset[1:] if len(subset) == size else subset
            now_db = reduce(
                np.minimum, (columns[pattern] for pattern in subset), np.full_like(without_db, np.inf)
            )
            _update_losses(losses_db, drop_db, without_db, now_db)
            without_db, free_db = now_db, losses_db.copy()
            free_db[subset] = np.inf
            subset.append(best := int(free_db.argmin()))
            columns[best] = drop_db[:, best].copy()
        if set(subset) == before:
            break
    return np.array(subset)


def _update_losses(losses_db: Floats, drop_db: Floats, before_db: Floats, now_db: Floats) -> None:
    """Follow a change in what the subset loses at each sweep. Only the few that changed are summed."""
    changed = np.flatnonzero(now_db != before_db)
    for rows in np.array_split(changed, 1 + changed.size * len(losses_db) // _VALUES_AT_ONCE):
        piece_db = drop_db[rows]
        change_db = np.minimum(piece_db, now_db[rows, None]) - np.minimum(piece_db, before_db[rows, None])
        losses_db += change_db.sum(axis=0)
