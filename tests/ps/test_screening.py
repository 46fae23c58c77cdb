import numpy as np
import pytest

from risfleet.ps import screening
from risfleet.ps.fedavg import FedAvg
from risfleet.ps.wire import encode

from .test_coordinator import NAMES, Fleet, changed

LEARNING = {
    "site.train_samples": 400,
    "site.test_samples": 400,
    "site.surface.rows": 5,
    "site.surface.columns": 5,
    "site.surface.pitch_wavelengths": 0.5,
    "site.surface.bits": 3,
    "training.hidden": [32],
    "training.local_steps": 5,
    "training.rounds": 20,
}
ALGORITHMS = ["fgdra-smooth", "fgdra", "drfa", "fedavg", "fedprox", "scaffold"]


def noise(deviation):
    return lambda w: w + np.random.default_rng(0).normal(0, deviation, w.shape).astype(np.float32)


class Recorded(Fleet):
    def __init__(self, changes=None, **options):
        self.trained = []
        super().__init__(LEARNING | (changes or {}), **options)

    def round_ended(self, report):
        super().round_ended(report)
        self.trained += report.sites


@pytest.fixture(scope="module")
def without_half():
    return Recorded(absent=["half"]).run().model


@pytest.mark.parametrize(
    "spoil",
    [np.zeros_like, lambda w: 4 * w, lambda w: 0.99 * w, lambda w: -w, noise(0.05), noise(0.5)],
    ids=["zeros", "four times", "a little less", "negated", "some noise", "much noise"],
)
def test_a_wild_site_is_named_and_the_others_end_as_without_it(spoil, without_half, caplog):
    fleet = Recorded()
    fleet.spoilers["half"] = changed(weights=spoil)
    outcome = fleet.run()
    assert sorted(outcome.sites) == sorted(set(fleet.trained)) == [0, 1, 3]
    assert outcome.model == without_half
    assert all("site half" in line for line in caplog.messages if "refused" in line)
    assert "step of 0" in fleet.controllers[fleet.peers["half"]].stop.error


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        *[({"training.algorithm": name}, "weights") for name in ALGORITHMS[1:]],
        ({"training.algorithm": "drfa"}, "snapshot"),
        ({"training.sites_per_round": 1}, "weights"),
    ],
)
def test_it_is_caught_whoever_trains_beside_it(changes, field):
    fleet = Recorded(changes | {"training.rounds": 20})
    fleet.spoilers["half"] = changed(**{field: np.zeros_like})
    assert sorted(fleet.run().sites) == sorted(set(fleet.trained)) == [0, 1, 3]


@pytest.mark.parametrize("spoil", [np.zeros_like, lambda w: 0.98 * w, noise(0.02)])
def test_a_site_that_turns_wild_later_never_trains_again(spoil):
    fleet = Recorded()
    fleet.run(5)
    fleet.spoilers["half"] = changed(weights=spoil)
    fleet.run(6)
    fleet.trained.clear()
    assert sorted(fleet.run().sites) == sorted(set(fleet.trained)) == [0, 1, 3]


def test_one_glitch_costs_one_update(caplog):
    fleet, glitches = Recorded({"training.sites_per_round": 4, "training.rounds": 10}), [0]
    fleet.run(5)
    fleet.spoilers["half"] = changed(weights=lambda w: w * (glitches.pop() if glitches else 1))
    assert len(fleet.run().sites) == 4
    assert [fleet.trained.count(site) for site in range(4)] == [10, 10, 9, 10]
    assert "site half" in caplog.text


def test_a_site_that_blows_up_its_steps_is_caught_by_its_own_loss(caplog):
    fleet = Recorded({"training.rounds": 20})

    def amplified(exchange, update):
        sent = fleet.coordinator.roster.by_site[2].owed[1].weights
        return [encode(exchange, update.model_copy(update={"weights": sent + 30 * (update.weights - sent)}))]

    fleet.spoilers["half"] = amplified
    assert sorted(fleet.run().sites) == [0, 1, 3]
    assert "its own loss rose" in caplog.text


def test_a_late_site_is_not_listed_as_having_trained():
    fleet = Recorded({"training.sites_per_round": 4, "training.rounds": 4})
    fleet.run(1)
    fleet.frozen["full"] = []
    fleet.run()
    assert fleet.trained.count(3) <= 2 < fleet.trained.count(0)
    assert fleet.trained[-3:] == [0, 1, 2]


class AddsNoise(FedAvg):
    """As for differential privacy. It moves with a step of 0, and uphill."""

    @staticmethod
    def train_locally(site):
        site.weights += site.rng.normal(0, 0.5 if site.number == 9 else 0.01, len(site.weights))


@pytest.mark.parametrize(
    ("algorithm", "bits"),
    [*((name, 32) for name in ALGORITHMS), ("scaffold", 4), ("drfa", 2), (AddsNoise, 32)],
)
def test_audits_change_nothing_for_honest_sites_however_unlike(algorithm, bits, monkeypatch):
    def result():
        """Three sites learn their few samples by heart, and the fourth then moves far more than they do."""
        few = {f"site.{name}.train_samples": 5 for name in NAMES[1:]}
        few["training.update_bits"] = bits
        fleet = Recorded(few | {"training.algorithm": algorithm, "training.rounds": 40}, needs_everyone=True)
        outcome = fleet.run()
        return outcome.model, outcome.state.exchanges, outcome.state.bytes_up, outcome.state.bytes_down

    audit, audited = screening.Screen._audit, []
    monkeypatch.setattr(screening.Screen, "_audit", lambda *given: audited.append(given[1]) or audit(*given))
    screened = result()
    monkeypatch.setattr(screening.Screen, "around", lambda _, training: training)
    assert screened == result()
    assert 0 in audited
