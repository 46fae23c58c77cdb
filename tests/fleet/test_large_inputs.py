"""The default step follows the number of features."""

import pytest

from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario

LARGE = {
    "site.count": 2,
    "site.surface": {"rows": 64, "columns": 64, "pitch_wavelengths": 0.5, "bits": 2},
    "training.sites_per_round": 2,
    "training.evaluations": 0,
}


def test_two_large_surfaces_learn_with_the_default_step():
    scenario = load_scenario(
        "city", LARGE | {"site.train_samples": 600, "site.test_samples": 200, "training.rounds": 15}
    )
    assert min(site.evaluation.score.accuracy for site in run_in_memory(scenario).sites.values()) > 0.6


@pytest.mark.parametrize(
    ("changes", "scale"),
    [({}, 1 / 16), ({"training.step": 0.04}, 1), ({"training.recipe": "published"}, 1)],
)
def test_a_step_that_is_given_is_kept(changes, scale):
    untrained = {"site.train_samples": 2, "site.test_samples": 2, "training.rounds": 0}
    scenario = load_scenario(
        load_scenario("city", LARGE), changes | untrained | {"training.sites_per_round": 2}
    )
    assert run_in_memory(scenario).state.step_scale == scale
