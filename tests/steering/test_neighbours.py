"""Steering by known sweeps, against the plain formula."""

import numpy as np
import pytest

from risfleet.steering.neighbours import Neighbours
from risfleet.steering.settings import ObservationSettings
from risfleet.steering.strategy import drops_db
from risfleet.steering.sweep_survey import SweepSurvey
from risfleet.support.probe import Probe


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_neighbours_weigh_the_nearest_sweeps_by_their_distance(dtype):
    rng = np.random.default_rng(0)
    known, neighbours = rng.normal(size=(400, 3)).astype(dtype), Neighbours(rng.uniform(0, 5, (400, 6)))
    squared = ((known[:, None] - known) ** 2).sum(axis=2) + 1e-3
    np.fill_diagonal(squared, np.inf)
    weights = (squared <= np.sort(squared, axis=1)[:, 4:5]) / squared
    np.testing.assert_allclose(neighbours.scores(known, None, 5), weights @ neighbours.merits, rtol=1e-3)


@pytest.mark.parametrize("checks", [0, 2, 30])
@pytest.mark.parametrize("chosen", [[], [3], [20, 21], [20, 1, 7]])
def test_a_survey_gives_what_steering_with_each_candidate_loses(chosen, checks):
    """Columns 20 and 21 are recorded sums of beams, which can be read but not chosen."""
    power_dbm = np.random.default_rng(0).normal(-50, 5, (60, 22)).astype(np.float32)
    probes = [*map(Probe.single, range(20)), *(Probe(beams=(0, k), phases_deg=(0, 0)) for k in (1, 2))]
    observation, sweeps_dbm = ObservationSettings.model_construct(floor_db=30.0), power_dbm[:, :20]
    neighbours, expected_db = Neighbours(drops_db(sweeps_dbm)), []
    for columns in ([*chosen, candidate] for candidate in range(22)):
        features = observation.probe_features(tuple(probes[column] for column in columns), checks)
        expected_db.append(neighbours.loss_db(features, sweeps_dbm, power_dbm[:, columns], None, 24))
    found_db = SweepSurvey(sweeps_dbm).losses_db(features, probes, power_dbm[:, chosen], power_dbm)
    np.testing.assert_allclose(found_db, expected_db, atol=1e-5)
