"""The model that is asked again after each reading."""

from pathlib import Path

import numpy as np
import pytest

from risfleet.controller.controller import open_data
from risfleet.controller.steering import steer
from risfleet.fleet.bench.collect import patterns_to_record
from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.feature_choice import planned_features
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.card import ModelCard, SitePatterns
from risfleet.models.conversion import convert
from risfleet.models.export import export_onnx
from risfleet.models.mlp import Mlp
from risfleet.models.network import make_trainer
from risfleet.models.runtime import Classifier
from risfleet.radio.emulation import SimulatedBench
from risfleet.steering.adaptive import AskAgain
from risfleet.steering.model_choice import model_strategy
from risfleet.steering.practice import Practice
from risfleet.steering.runner import RecordedSweeps, run_strategy
from risfleet.steering.strategy import SiteKnowledge
from risfleet.support.errors import InputError
from risfleet.support.probe import Probe

SURFACE = {"rows": 4, "columns": 8, "pitch_wavelengths": 0.5, "bits": 2}
SMALL = {
    "site": [{"name": "a", "surface": SURFACE, "train_samples": 600, "test_samples": 300}],
    "codebook.azimuths": 12,
    "codebook.elevations": 2,
    "observation.search_passes": 1,
    "training.hidden": [32, 24],
    "training.rounds": 60,
    "training.evaluations": 0,
    "fine_tuning.rounds": 5,
    "alone.rounds": 30,
}
BRIEF = SMALL | {"training.rounds": 2, "fine_tuning.rounds": 2, "alone.rounds": 0}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    outcome = run_in_memory(load_scenario("beams", SMALL)).sites[0]
    (path := tmp_path_factory.mktemp("adaptive") / "a.onnx").write_bytes(outcome.model)
    return path, outcome.evaluation


def test_a_bench_records_the_probes_of_the_model_that_it_starts_from(trained, tmp_path):
    site = {"name": "b", "surface": SURFACE, "data": tmp_path / "b.csv", "board": {"port": "COM9"}}
    changes = {"site": [site], "training.start_from": trained[0], "seed": 5}
    scenario = load_scenario("beams", SMALL | changes)
    recorded = patterns_to_record(scenario, scenario.site_named("b")).probes
    assert tuple(recorded.values()) == Classifier.load(trained[0]).card.features.probes != ()


def test_it_stops_when_it_is_sure_and_beats_as_many_fixed_readings(trained):
    score, baselines = trained[1].score, trained[1].baselines
    assert score.readings < 9 < score.most_readings
    assert score.loss_db < min(0.3, baselines["best_probe"].loss_db / 2)
    assert baselines["nearest"].readings == baselines["best_probe"].readings == np.ceil(score.readings)
    assert max(baselines["nearest"].loss_db, baselines["alone"].loss_db) < baselines["best_probe"].loss_db


def test_a_common_gain_changes_no_step(trained):
    model, scenario = Classifier.load(trained[0]), load_scenario("beams", SMALL)
    sweeps_dbm = np.hstack(open_data(scenario.sites()[0]).samples(model.card.features, "test").sweeps)
    found = [
        run_strategy(model_strategy(model), RecordedSweeps(sweeps_dbm.astype(float) + gain_db))
        for gain_db in (0, -20, 20)
    ]
    assert all((each.choice.rows == found[0].choice.rows).all() for each in found)
    assert all((each.readings == found[0].readings).all() for each in found)


def test_it_steers_a_bench(trained):
    site = load_scenario("beams", SMALL).sites()[0]
    bench, model = SimulatedBench(site.link(), np.random.default_rng(0)), Classifier.load(trained[0])
    for beam in (2, 9, 17):
        bench.move_receiver(*site.codebook.directions_deg[beam], 3.0)
        assert steer(model, bench, bench).pattern == beam


def test_the_same_seed_gives_the_same_model():
    first, second = (run_in_memory(load_scenario("beams", BRIEF)).sites[0].model for _ in range(2))
    assert first == second


def test_a_later_run_inherits_the_probes_and_may_price_a_reading_anew(trained):
    changes = BRIEF | {"training.start_from": str(trained[0]), "fine_tuning.simulated_sweeps": 500}
    # Fixed probes give way to the earlier model's kind, as their number does to its number.
    changes |= {"observation.probes": 4, "observation.reading_cost_db": 0.3}
    later = run_in_memory(load_scenario("beams", changes)).sites[0]
    assert Classifier(later.model).card.features.probes == Classifier.load(trained[0]).card.features.probes
    assert later.evaluation.score.readings < trained[1].score.readings - 1
    assert later.evaluation.score.loss_db < 1.5


def test_a_dataset_holds_what_the_network_is_first_asked(trained):
    model, arrays = Classifier.load(trained[0]), site_dataset(load_scenario("beams", SMALL), "a")
    assert set(np.flatnonzero(arrays["features"][:, :-1].any(axis=0))) == set(model.card.features.opening)
    assert model.scores(arrays["features"]).shape == arrays["features"].shape


def test_a_table_opens_with_patterns_of_its_own(tmp_path):
    rng = np.random.default_rng(0)
    power_dbm = -40 - 3 * np.abs(np.arange(16) - rng.uniform(0, 15, (300, 1)))
    rows = (f"{place},{beam},{dbm:.2f}\n" for (place, beam), dbm in np.ndenumerate(power_dbm))
    (tmp_path / "a.csv").write_text("position,pattern,power_dbm\n" + "".join(rows))
    (path := tmp_path / "s.toml").write_text('[[site]]\nname = "a"\ndata = "a.csv"\n')
    outcome = run_in_memory(
        load_scenario(path, {"training.rounds": 40, "fine_tuning.rounds": 0, "alone.rounds": 0})
    ).sites[0]
    features, score = Classifier(outcome.model).card.features, outcome.evaluation.score
    assert (features.kind, features.probes, len(features.opening)) == ("adaptive", (), 2)
    assert (score.readings < 7, score.loss_db < 0.1) == (True, True)


@pytest.mark.parametrize("favourite", [3, 5, None])
def test_a_search_ends_with_a_pattern_that_it_read_whatever_the_advice(favourite):
    def advice(rows, _):
        return np.tile(
            np.full(6, np.nan) if favourite is None else -np.abs(np.arange(6.0) - favourite - 0.6),
            (len(rows), 1),
        )

    read, sweeps = [], RecordedSweeps(np.array([[-50.0, -40.0, -60.0]]), np.array([[-10.0, -10.0]]))
    steered = run_strategy(
        AskAgain(SiteKnowledge(3), [3], 3, advice), sweeps, lambda asked, _: read.append(asked.rows.item())
    )
    assert steered.choice.rows[0] in set(read) & {0, 1, 2}
    assert len(set(read)) == len(read) <= 3


def test_both_trainers_take_the_same_weighted_step(torch):
    scenario, rng = load_scenario("beams", SMALL), np.random.default_rng(0)
    features = planned_features(scenario)
    practice = Practice.of(features, *open_data(scenario.sites()[0]).samples(features, "test").sweeps, 6.0)
    network = Mlp((features.input_count, 8, features.input_count))
    weights = network.initial_weights(rng)
    batches = practice.draw(lambda inputs: network.activations(weights, inputs)[-1], rng, 3, 16, 0.3)
    ours, theirs = (
        make_trainer(name, network).descend(weights, batches, 0.02) for name in ("numpy", "torch")
    )
    assert np.abs(ours - theirs).max() < 1e-5 < np.abs(ours - weights).max() / 100


def test_probes_or_checks_keep_the_fixed_model():
    for given, wanted in [
        ({}, (None, None)),
        ({"observation.probes": 9}, (9, 2)),
        ({"observation.checks": 0}, (6, 0)),
    ]:
        scenario = load_scenario("beams", given)
        assert (scenario.observation.probes, scenario.observation.checks) == wanted
        assert ("probes" in scenario.as_tables()["observation"]) == bool(given)
    with pytest.raises(InputError, match="`max_readings` is for an adaptive model"):
        load_scenario("beams", {"observation.probes": 9, "observation.max_readings": 20})


def test_the_defaults_follow_the_codebook():
    changes = {"codebook.azimuths": 128, "codebook.elevations": 32, "site": SMALL["site"]}
    scenario = load_scenario("beams", changes)
    features = planned_features(scenario)
    assert len({beam for probe in features.probes for beam in probe.beams}) == 4096
    assert len(features.opening) == 64
    assert scenario.fine_tuning.simulated_sweeps > 4 * 4096
    assert load_scenario("beams").fine_tuning.simulated_sweeps == 0


def test_a_default_image_with_the_largest_built_in_patterns_fits_64_kb(tmp_path):
    scenario, rng = load_scenario("campus", {"observation.search_passes": 1}), np.random.default_rng(0)
    features = planned_features(scenario.model_copy(update={"site": scenario.site[:1]}))
    network = Mlp((features.input_count, *scenario.training.hidden, features.input_count))
    patterns = SitePatterns.of(
        16, 16, 4, rng.integers(4, size=(features.input_count - 1, 256), dtype=np.uint8)
    )
    card = ModelCard(features=features, pattern_names=tuple(map(str, range(256))), patterns=patterns)
    (path := tmp_path / "a.onnx").write_bytes(export_onnx(network, network.initial_weights(rng), card))
    assert len(convert(path).image.encode()) <= 65536 - 256


def test_a_large_codebook_gets_centred_inputs_and_a_gentler_step():
    large, usual = (
        load_scenario(source)
        for source in (Path(__file__).parents[2] / "examples/large_surface.toml", "beams")
    )
    probes = tuple(Probe(beams=(beam, beam + 1), phases_deg=(0, 0)) for beam in range(80))
    assert large.observation.adaptive_features(probes, 4096).offset == 0.25
    assert large.training.step == large.fine_tuning.step < usual.training.step / 2
