import json

import numpy as np
import pytest

from risfleet.uplink.channels import seeded_draws
from risfleet.uplink.model import Problem, channel_errors
from risfleet.uplink.planners import judge_all, open_scheme
from risfleet.uplink.settings import UplinkSettings

UNCERTAIN = UplinkSettings(estimation={"error_db": -20})


def judged(settings, planner="solver"):
    true = seeded_draws(settings.layout, 150, seed=7)
    problem, estimates = Problem.from_settings(settings), channel_errors(settings).seeded_estimates(true, 7)
    return judge_all(problem, list(open_scheme(planner).plan_all(problem, estimates)), estimates, true)


def test_the_covariance_is_that_of_sampled_errors():
    settings = UNCERTAIN.changed(
        {"layout.elements": 8, "estimation.link_errors_db": {"h_ke": -30, "h_re": -6}}
    )
    errors, (known,), rng = (
        channel_errors(settings),
        seeded_draws(settings.layout, 1),
        np.random.default_rng(0),
    )
    theta = rng.uniform(0, 2 * np.pi, 8)
    sampled = np.array(
        [errors.estimate(known, rng).combined(theta) - known.combined(theta) for _ in range(4000)]
    )
    for receiver, expected in enumerate(errors.covariance(known)):
        found = sampled[:, receiver].T @ sampled[:, receiver].conj() / len(sampled)
        assert np.abs(found - expected).max() < 0.06 * np.abs(expected).max()


@pytest.mark.parametrize("planner", ["solver", "random-phases"])
def test_a_margin_keeps_uploads_secret_on_the_true_channels(planner):
    robust, trusting = (
        judged(UNCERTAIN, planner),
        judged(UNCERTAIN.changed({"estimation.margin": False}), planner),
    )
    assert robust["uploads"] > 200
    assert robust["leaked_uploads"] < 0.01 * robust["uploads"]
    assert trusting["leaked_uploads"] > 0.3 * trusting["uploads"]


def test_a_robust_plan_promises_the_latency_that_it_takes():
    robust = judged(UNCERTAIN)
    assert robust["latency_s"] == pytest.approx(robust["promised_latency_s"], rel=0.15)


def test_the_commands_plan_on_estimates_and_judge_on_the_truth(risfleet):
    error = "--set=estimation.error_db=-20"
    risfleet("uplink", "draw", "--draws", 5, "--out", "true.npz", "--estimates", "known.npz", error)
    shown = json.loads(risfleet("uplink", "plan", "known.npz", "--true", "true.npz", error, "--json").stdout)
    assert (shown["on_true_channels"]["plans"], shown["on_true_channels"]["leaked_uploads"]) == (5, 0)
    assert all(np.array_equal(np.array(plan["redundancy"]) > 0, plan["x"]) for plan in shown["plans"])
