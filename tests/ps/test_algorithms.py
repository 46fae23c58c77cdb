"""Each algorithm, through the real server and controllers, against the same rounds worked out here.

The model is a softmax regression and every batch is a whole site, so a few lines of float64 give the answer.
"""

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import log_softmax, softmax

from risfleet.controller.controller import open_data
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.features import ChannelFeatures
from risfleet.ps.drfa import Drfa, project_to_simplex
from risfleet.ps.fedavg import FedAvg
from risfleet.ps.fgdra import Fgdra
from risfleet.ps.training import Observer

from .test_local_half import SHARED_MOMENTUM

STEP, DUAL_STEP, ROUNDS = 0.3, 0.2, 4


def tiny(algorithm, rounds=ROUNDS, first_site_samples=6, **training):
    training = {"algorithm": algorithm, "rounds": rounds, "step": STEP, "dual_step": DUAL_STEP} | training
    training = {"recipe": "published", "hidden": [], "batch_size": "all", "local_steps": 2} | training
    sizes = {"surface.rows": 1, "surface.columns": 2, "train_samples": 6, "test_samples": 2}
    changes = {f"training.{key}": value for key, value in training.items()}
    changes |= {f"site.{key}": value for key, value in sizes.items()}
    return load_scenario("four-surfaces", changes | {"site.eighth.train_samples": first_site_samples})


class Sites:
    def __init__(self, scenario):
        samples = [
            open_data(site).samples(ChannelFeatures(align_phase=False), "train") for site in scenario.sites()
        ]
        self.x = [np.column_stack([each.features, np.ones(len(each.features))]) for each in samples]
        self.y = [each.targets(4, 0) for each in samples]

    def loss(self, site, model):
        return -(self.y[site] * log_softmax(self.x[site] @ model, axis=1)).sum() / 6

    def gradient(self, site, model):
        return self.x[site].T @ (softmax(self.x[site] @ model, axis=1) - self.y[site]) / len(self.x[site])

    def descend(self, site, model, step, steps=2):
        for _ in range(steps):
            model = model - step * self.gradient(site, model)
        return model


class Rounds(Observer):
    def __init__(self):
        self.seen = []

    def round_ended(self, report):
        self.seen.append((list(report.sites), report.state.weights.reshape(9, 4).copy(), report.duals.copy()))


def trained(algorithm, **training):
    """The sites, the first model, and for each round who trained, the model and the duals."""
    scenario, rounds = tiny(algorithm, **training), Rounds()
    outcome = run_in_memory(scenario, rounds)
    assert len(rounds.seen) == ROUNDS
    assert outcome.state.exchanges == ROUNDS * (2 if algorithm == "drfa" else 1)
    first = run_in_memory(tiny(algorithm, rounds=0)).state.weights.reshape(9, 4).astype(float)
    return Sites(scenario), first, rounds.seen


def test_fedavg():
    sites, model, rounds = trained("fedavg")
    for drawn, got, duals in rounds:
        assert len(set(drawn)) == 3
        model = np.mean([sites.descend(site, model, STEP) for site in drawn], axis=0)
        np.testing.assert_allclose(got, model, atol=1e-5)
        assert duals.tolist() == [0.25] * 4


def test_weighting_by_samples():
    sites, model, rounds = trained("fedavg", weighting="samples", first_site_samples=18)
    assert any(0 in drawn for drawn, _, _ in rounds)
    for drawn, got, _ in rounds:
        counts = [18 if site == 0 else 6 for site in drawn]
        model = np.average([sites.descend(site, model, STEP) for site in drawn], axis=0, weights=counts)
        np.testing.assert_allclose(got, model, atol=1e-5)


def test_fedprox():
    sites, model, rounds = trained("fedprox", proximal_weight=0.7, local_steps=3)
    for drawn, got, _ in rounds:
        models = dict.fromkeys(drawn, model)
        for site in 3 * drawn:
            own = models[site]
            models[site] = own - STEP * (sites.gradient(site, own) + 0.7 * (own - model))
        model = np.mean(list(models.values()), axis=0)
        np.testing.assert_allclose(got, model, atol=1e-5)


@pytest.mark.parametrize(("weighting", "shares"), [("equal", [1, 1, 1, 1]), ("samples", [3, 1, 1, 1])])
def test_scaffold(weighting, shares):
    """In the paper's terms: sites keep their controls, each the mean of the gradients of its last turn."""
    sites, model, rounds = trained("scaffold", weighting=weighting, first_site_samples=18)
    controls, fleet, shares = np.zeros((4, 9, 4)), np.zeros((9, 4)), np.array(shares) / sum(shares)
    for drawn, got, duals in rounds:
        models, changes = [], np.zeros_like(controls)
        for site in drawn:
            own, gradients = model, []
            for _ in range(2):
                gradients.append(sites.gradient(site, own))
                own = own - STEP * (gradients[-1] - controls[site] + fleet)
            models.append(own)
            changes[site] = np.mean(gradients, axis=0) - controls[site]
        controls, fleet = controls + changes, fleet + np.tensordot(shares, changes, 1)
        model = np.average(models, axis=0, weights=shares[drawn])
        np.testing.assert_allclose(got, model, atol=1e-5)
        assert duals.tolist() == [0.25] * 4


def test_extra_vectors_go_both_ways():
    sites, model, rounds = trained(SHARED_MOMENTUM)
    momentum = 0
    for drawn, got, _ in rounds:
        models = dict.fromkeys(drawn, model)
        for site in 2 * drawn:
            models[site] = models[site] - STEP * (sites.gradient(site, models[site]) + momentum) / 2
        momentum = (momentum + np.mean([sites.gradient(site, model) for site in drawn], axis=0)) / 2
        model = np.mean(list(models.values()), axis=0)
        np.testing.assert_allclose(got, model, atol=1e-5)


def test_fgdra():
    sites, model, rounds = trained("fgdra")
    duals = np.full(4, 0.25)
    for drawn, got, got_duals in rounds:
        assert len(set(drawn)) == 3
        models = {site: sites.descend(site, model, STEP * duals[site]) for site in drawn}
        for site in drawn:
            duals[site] *= np.exp(DUAL_STEP * sites.loss(site, models[site]))
        model, duals = np.mean(list(models.values()), axis=0), duals / duals.sum()
        np.testing.assert_allclose(got, model, atol=1e-5)
        np.testing.assert_allclose(got_duals, duals, atol=1e-5)


def test_fgdra_smooth():
    sites, model, rounds = trained("fgdra-smooth", dual_power=2)
    average = np.ones(4)
    for drawn, got, got_duals in rounds:
        losses = np.array([sites.loss(site, model) for site in drawn])
        average[drawn] = 0.7 * average[drawn] + 0.3 * losses / losses.mean()
        model = np.mean([sites.descend(site, model, STEP) for site in drawn], axis=0)
        np.testing.assert_allclose(got, model, atol=1e-5)
        np.testing.assert_allclose(got_duals, average**2 / (average**2).sum(), atol=1e-5)


def projected(point):
    shift = brentq(lambda shift: np.maximum(point - shift, 0).sum() - 1, point.min() - 1, point.max())
    return np.maximum(point - shift, 0)


def test_drfa():
    sites, model, rounds = trained("drfa")
    duals = np.full(4, 0.25)
    assert any(len(set(drawn)) < 3 for drawn, _, _ in rounds), "no round drew a site twice"
    for drawn, got, got_duals in rounds:
        # The server also draws a step and the one site that is not asked for its loss.
        possible = []
        for steps in (1, 2):
            snapshot = np.mean([sites.descend(site, model, STEP, steps) for site in drawn], axis=0)
            losses = np.array([sites.loss(site, snapshot) for site in range(4)])
            possible += [projected(duals + 2 * DUAL_STEP * 4 / 3 * losses * asked) for asked in 1 - np.eye(4)]
        duals = min(possible, key=lambda candidate: abs(candidate - got_duals).max())
        model = np.mean([sites.descend(site, model, STEP) for site in drawn], axis=0)
        np.testing.assert_allclose(got, model, atol=1e-5)
        np.testing.assert_allclose(got_duals, duals, atol=1e-5)


def test_the_projection_is_the_nearest_point_of_the_simplex():
    for point in np.random.default_rng(0).normal(size=(50, 6)):
        np.testing.assert_allclose(project_to_simplex(point), projected(point), atol=1e-9)


@pytest.mark.parametrize(
    ("kind", "duals"), [(FedAvg, [0.25] * 4), (Fgdra, [0.1, 0.2, 0.3, 0.4]), (Drfa, [0.7, 0, 0.1, 0.2])]
)
def test_sites_are_drawn_by_their_duals(kind, duals):
    algorithm, rng = kind(tiny("fedavg").training, 4), np.random.default_rng(0)
    algorithm.state = np.array(duals, float)
    drawn = [algorithm.draw(np.arange(4), 1, rng)[0] for _ in range(4000)]
    np.testing.assert_allclose(np.bincount(drawn, minlength=4) / 4000, duals, atol=0.03)
