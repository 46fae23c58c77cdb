"""Steering by known sweeps, against the plain formula."""

import numpy as np
import pytest

from risfleet.steering.neighbours import Neighbours
from risfleet.steering.settings import ObservationSettings
from risfleet.steering.strategy import drops_db
from risfleet.support.probe import Probe


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbours_weigh_the_nearest_sweeps_by_their_distance(dtype):
    rng = np.random.default_rng(0)
    known, neighbours = rng.normal(size=(400, 3)).astype(dtype), Neighbours(rng.uniform(0, 5, (400, 6)))
    squared = ((known[:, None] - known) ** 2).sum(axis=2) + 1e-3
    np.fill_diagonal(squared, np.inf)
    weights = (squared <= np.sort(squared, axis=1)[:, 4:5]) / squared
    np.testing.assert_allclose(neighbours.scores(known, None, 5), weights @ neighbours.merits, rtol=1e-3)


def test_a_loss_does_not_depend_on_what_was_asked_before():
    sweeps_dbm = np.random.default_rng(0).normal(-50, 5, (60, 12)).astype(np.float32)
    observation, used = ObservationSettings.model_construct(floor_db=30.0), Neighbours(drops_db(sweeps_dbm))
    for patterns, count in [([0], 4), ([1], 4), ([1], 9), ([1, 2], 9), ([1, 3], 9), ([1, 3], 2)]:
        features = observation.probe_features(tuple(map(Probe.single, patterns)), 2)
        asked = features, sweeps_dbm, sweeps_dbm[:, patterns], None, count
        assert used.loss_db(*asked) == Neighbours(drops_db(sweeps_dbm)).loss_db(*asked)
