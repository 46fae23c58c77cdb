"""What a lab could do without a fleet, tested on the same samples and noise as the classifier."""

from functools import partial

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


def score_baselines(
    features: ProbeFeatures, train: Samples, test: Samples, alone_scores: Floats, radio: RadioSettings
) -> dict[str, Score]:
    """`alone_scores` are the test scores of the network that the site trained by itself."""
    assert train.readings_dbm is not None
    assert test.readings_dbm is not None
    assert test.probes_dbm is not None
    patterns = test.readings_dbm.shape[1]
    readings = reading_count(features, patterns)
    few = train.thinned(_SWEEPS_FOR_TUNING)
    neighbours = min(_NEIGHBOUR_COUNTS, key=partial(Neighbours(few).loss_db, features, few, None))
    nearest_scores = Neighbours(train).scores(train.features, test.features, neighbours)
    subset = best_subset(drops_db(train.readings_dbm), min(readings, patterns))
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
    by_pattern_db, kept = np.ascontiguousarray(drop_db.T), np.empty(drop_db.shape[::-1], drop_db.dtype)
    for _ in range(1 + _SWAP_PASSES):
        before = set(subset)
        for _ in range(size):
            subset = subset[1:] if len(subset) == size else subset
            without_db = by_pattern_db[subset].min(axis=0, initial=np.inf)
            losses_db = np.minimum(by_pattern_db, without_db, out=kept).sum(axis=1)
            losses_db[subset] = np.inf
            subset.append(int(losses_db.argmin()))
        if set(subset) == before:
            break
    return np.array(subset)
