"""What testing a site's baselines costs."""

from risfleet.controller import scoring
from risfleet.controller.controller import open_data
from risfleet.fleet.scenario_files import load_scenario
from risfleet.support.probe import Probe


def test_only_nearest_is_tested_on_a_share_of_many_sweeps(monkeypatch):
    counts = {"site.train_samples": 50, "site.test_samples": 60, "codebook.azimuths": 2}
    site = load_scenario("beams", counts).sites()[1]
    features = site.observation.adaptive_features((Probe.single(2), Probe.single(9)), 16)
    data, tested, run_strategy = open_data(site), [], scoring.run_strategy

    def counting(strategy, receivers):
        tested.append(receivers.count)
        return run_strategy(strategy, receivers)

    monkeypatch.setattr(scoring, "_NEAREST_TESTS", 25)
    monkeypatch.setattr(scoring, "run_strategy", counting)
    scores = scoring.Scoring(site, data, features).of_baselines(data.samples(features, "train"), 5, None)
    assert dict(zip(scores, tested, strict=True)) == dict.fromkeys(scores, 60) | {"nearest": 20}
