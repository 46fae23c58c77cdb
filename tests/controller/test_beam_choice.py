"""Choosing a beam from power readings: probes, checks, baselines, and starting from an earlier model."""

from itertools import combinations

import numpy as np
import pytest

from risfleet.controller.controller import open_data
from risfleet.controller.steering import steer
from risfleet.controller.twin import twin_sweeps
from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.features import ProbeFeatures
from risfleet.models.runtime import Classifier
from risfleet.radio.emulation import SimulatedBench
from risfleet.steering.model_choice import ProbeAndCheck
from risfleet.steering.neighbours import Neighbours
from risfleet.steering.runner import RecordedSweeps, run_strategy
from risfleet.steering.searches import best_subset
from risfleet.steering.strategy import SiteKnowledge, drops_db
from risfleet.support.errors import InputError
from risfleet.support.probe import Probe

BOARD = {"name": "board", "surface": "opensourceris", "transmitter_azimuth_deg": -30, "test_samples": 300}
OTHER_SURFACE = {"rows": 8, "columns": 16, "pitch_wavelengths": 0.5, "bits": 2}


def board(changes=None, **site):
    quick = {"site": [BOARD | site], "observation.search_passes": 2, "alone.rounds": 20}
    quick |= {"observation.probes": 16, "observation.checks": 4}
    return load_scenario("beams", quick | (changes or {}))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    outcome = run_in_memory(board({"training.evaluations": 0}, train_samples=2000))
    (path := tmp_path_factory.mktemp("earlier") / "board.onnx").write_bytes(outcome.sites[0].model)
    return path, outcome.sites[0].evaluation


def test_twenty_readings_come_close_to_a_full_sweep(trained):
    score, baselines = trained[1].score, trained[1].baselines
    assert (score.readings, score.loss_db < 0.25) == (20, True)
    readings = {name: baseline.readings for name, baseline in baselines.items()}
    assert (readings.pop("bayes") < 12, baselines["bayes"].loss_db < 0.3) == (True, True)
    assert readings == {"exhaustive": 256, "best_probe": 20, "nearest": 20, "alone": 20}
    assert 0 < baselines["exhaustive"].loss_db < 0.1 < 1 < baselines["best_probe"].loss_db


class Cabled:
    """A bench behind a cable, which counts its readings."""

    def __init__(self, gain_db):
        self.bench = SimulatedBench(board().sites()[0].link(), np.random.default_rng(0))
        self.gain_db, self.readings = gain_db, 0

    def set_pattern(self, states):
        self.states = states
        self.bench.set_pattern(states)

    def read_dbm(self):
        self.readings += 1
        return self.bench.read_dbm() + self.gain_db


def test_the_live_loop_steers_counts_every_reading_and_ignores_a_cable(trained):
    model = Classifier.load(trained[0])

    def choices(gain_db):
        rig, chosen = Cabled(gain_db), []
        for azimuth_deg in np.linspace(-45, 45, 100):
            rig.bench.move_receiver(azimuth_deg, 5, 3)
            decision = steer(model, rig, rig)
            assert (rig.states == model.card.codebook[decision.pattern]).all()
            chosen.append(decision.pattern)
        assert rig.readings == 100 * decision.readings == 2000
        return chosen

    assert choices(20) == choices(0) == choices(-20)
    aimed_deg = np.array(model.card.directions_deg)[choices(0), 0]
    assert np.median(abs(aimed_deg - np.linspace(-45, 45, 100))) < 2


def test_searched_probes_beat_random_ones(trained):
    searched, rng = Classifier.load(trained[0]).card.features, np.random.default_rng(0)
    probes = [
        Probe(beams=rng.choice(256, 6).tolist(), phases_deg=rng.choice(360, 6).tolist()) for _ in range(16)
    ]
    data = open_data(board(train_samples=3000).sites()[0])

    def loss_db(features):
        known = data.samples(features, "train")
        return Neighbours(drops_db(known.readings_dbm)).loss_db(
            features, *data.samples(features, "test").sweeps, known.features, 4
        )

    assert loss_db(searched) < 0.7 * loss_db(searched.model_copy(update={"probes": tuple(probes)}))


@pytest.mark.parametrize("count", [1, 8])
def test_many_queries_at_once_get_the_scores_that_a_few_get(count):
    rng = np.random.default_rng(0)
    known, queries = rng.normal(size=(2, 10_000, 4)).astype(np.float32)
    neighbours = Neighbours(drops_db(rng.normal(size=(10_000, 5))))
    by_tree, by_pairs = (
        neighbours.scores(known, queries, count),
        neighbours.scores(known, queries[:50], count),
    )
    np.testing.assert_allclose(by_tree[:50], by_pairs, rtol=1e-2)


def test_a_hundred_sweeps_fit_an_earlier_model_to_a_leaky_room(trained):
    flaws = {"transmitter_error_deg": 3, "stuck_share": 0.05, "leakage_db": -15}
    changes = {"training.start_from": trained[0], "fine_tuning.simulated_sweeps": 8000, "seed": 1}
    changes |= {"training.evaluations": 0, "alone.rounds": 0}
    site = run_in_memory(board(changes, train_samples=100, impairments=flaws)).sites[0]
    assert Classifier(site.model).card.features == Classifier.load(trained[0]).card.features
    assert site.evaluation.score.loss_db < 0.6 < 1.5 < site.global_score.loss_db


def test_a_scenario_inherits_probes_and_may_choose_its_own_checks(trained):
    start = {"training.start_from": trained[0], "training.rounds": 0, "fine_tuning.rounds": 0}
    scenario = board(start | {"observation.probes": 5, "observation.checks": 7}, train_samples=10)
    assert scenario.observation.probes == 16
    assert run_in_memory(scenario).sites[0].evaluation.score.readings == 16 + 7


@pytest.mark.parametrize(("surface", "tunes"), [("opensourceris", False), (OTHER_SURFACE, True)])
def test_a_site_fine_tunes_only_if_that_helps(trained, surface, tunes):
    start = {"training.start_from": trained[0], "training.rounds": 0, "fine_tuning.simulated_sweeps": 0}
    start |= {"alone.rounds": 0, "fine_tuning.rounds": 60}
    site = run_in_memory(
        board(start | {"seed": 1}, surface=surface, train_samples=1500 if tunes else 100)
    ).sites[0]
    assert (site.evaluation.score != site.global_score) == tunes
    assert site.evaluation.score.loss_db <= site.global_score.loss_db


def test_a_twin_that_is_unlike_the_site_is_not_used(trained):
    features, site = Classifier.load(trained[0]).card.features, board(train_samples=600).sites()[0]
    own = open_data(site).samples(features, "train")
    elsewhere = board({"radio.receiver_azimuth_deg": [-50, -30]}).sites()[0]
    assert twin_sweeps(elsewhere, features, own, 3000) is None
    assert len(twin_sweeps(site, features, own.thinned(50), 3000).features) == 3000


def test_an_earlier_model_of_other_beams_is_refused(trained):
    with pytest.raises(InputError, match=r"cannot start from .* pattern 0 aims at \(-50°, -20°\)"):
        run_in_memory(board({"training.start_from": trained[0], "codebook.azimuth_deg": [-40, 40]}))


def test_no_check_is_spent_on_a_probe_and_the_strongest_reading_wins():
    features = ProbeFeatures(
        probes=(Probe.single(0), Probe.single(1)), checks=2, floor_db=40, scale=1, offset=0
    )
    sweeps_dbm, asked = np.array([[-50.0, -60, -55, -40, -30], [-35, -60, -55, -40, -30]]), []

    strategy = ProbeAndCheck(SiteKnowledge(5), features, lambda _: np.array([[9.0, 8, 7, 6, 5]] * 2))
    steered = run_strategy(
        strategy,
        RecordedSweeps(sweeps_dbm, sweeps_dbm[:, :2]),
        lambda patterns, _: asked.append(patterns.rows.tolist()),
    )
    assert asked == [[[5, 6], [5, 6]], [[2, 3], [2, 3]]]
    assert (steered.choice.rows.tolist(), steered.readings.tolist()) == ([3, 0], [4, 4])


def test_best_probe_finds_the_subset_that_greed_alone_misses():
    drop_db = np.array([[0.0, 9, 3], [9, 0, 3]])
    best = min(combinations(range(3), 2), key=lambda subset: drop_db[:, subset].min(axis=1).sum())
    assert sorted(best_subset(drop_db, 2)) == list(best) == [0, 1]


def test_no_single_swap_improves_on_best_probes_subset():
    drop_db = np.random.default_rng(0).uniform(0, 30, (5000, 40)).astype(np.float32)
    subset = best_subset(drop_db, 5).tolist()
    swapped = [[*kept, other] for kept in combinations(subset, 4) for other in range(40)]
    losses_db = [drop_db[:, patterns].min(axis=1).mean() for patterns in (subset, *swapped)]
    assert losses_db[0] == min(losses_db)


def test_the_features_of_many_probes_lie_round_zero():
    scenario = board({"observation.probes": 128, "observation.search_passes": 1}, train_samples=200)
    features = site_dataset(scenario, "board")["features"]
    assert abs(features.mean()) < 0.6 * features.std()
