import shutil

import numpy as np
import pytest

from risfleet.controller.controller import Controller, open_data
from risfleet.controller.kept_models import KeptModels, roll_back
from risfleet.controller.model_trial import ModelTrial
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.runtime import Classifier
from risfleet.ps.messages import Evaluate, Failure
from risfleet.ps.wire import decode_reply, encode
from risfleet.support.errors import InputError

NAME = "site-1"
BASE = {
    "site.count": 1,
    "site.train_samples": 300,
    "site.surface": {"rows": 4, "columns": 8, "pitch_wavelengths": 0.5, "bits": 2},
    "codebook.azimuths": 12,
    "codebook.azimuth_deg": [-45.0, 45.0],
    "radio.receiver_azimuth_deg": [-45.0, 45.0],
    "observation.probes": 6,
    "observation.checks": 0,
    "observation.search_passes": 1,
    "training.sites_per_round": 1,
    "training.hidden": [16],
    "training.rounds": 40,
    "fine_tuning.rounds": 0,
    "alone.rounds": 0,
}


class Run:
    def __init__(self, changes=None, scenario=None):
        scenario = scenario or load_scenario("city", BASE | (changes or {}))
        self.site = scenario.site_named(NAME)
        outcome = run_in_memory(scenario)
        self.prepare, self.interim, self.model = outcome.state.prepare, outcome.model, outcome.sites[0].model

    def send(self, model, models):
        controller = Controller(self.site, models)
        controller.answer(self.prepare)
        return decode_reply(controller.handle(encode(1, Evaluate(model=model))))[1]


@pytest.fixture(scope="module")
def good():
    return Run()


@pytest.fixture(scope="module")
def bad():
    return Run({"training.rounds": 0, "observation.probes": 4})


def held(folder, suffix=""):
    return (folder / f"{NAME}{suffix}.onnx").read_bytes()


def probe_count(models):
    return len(models.best.card.features.probes)


def test_a_worse_model_with_other_probes_is_refused_aloud(tmp_path, good, bad, caplog):
    (tmp_path / f"{NAME}.onnx").write_bytes(good.model)
    verdicts = []
    for model in (bad.interim, bad.model):
        bad.send(model, KeptModels(NAME, tmp_path, verdicts.append))
    assert held(tmp_path) == good.model
    (verdict,) = verdicts
    assert verdict.old == good.send(good.model, None).score
    assert verdict.new.loss_db > verdict.old.loss_db + 3
    assert "kept the old model" in caplog.text


def test_a_switch_keeps_the_previous_model_and_a_running_site_follows_a_rollback(
    tmp_path, good, bad, risfleet
):
    models = KeptModels(NAME, tmp_path)
    bad.send(bad.model, models)
    with pytest.raises(InputError, match="no previous model"):
        roll_back(tmp_path)
    for model in (good.interim, good.model, good.model):
        good.send(model, models)
    assert (held(tmp_path), held(tmp_path, ".previous"), probe_count(models)) == (good.model, bad.model, 6)
    risfleet("rollback", tmp_path)
    good.send(good.model, models)
    assert (held(tmp_path), probe_count(models)) == (bad.model, 4)
    roll_back(tmp_path, NAME)
    assert (held(tmp_path), held(tmp_path, ".previous"), probe_count(models)) == (good.model, bad.model, 6)


@pytest.mark.parametrize("on_disk", [True, False])
def test_interim_models_are_tried_too(tmp_path, good, bad, on_disk):
    models, counts = KeptModels(NAME, tmp_path if on_disk else None), []
    for run, model in [(bad, bad.interim), (good, good.interim), (bad, bad.interim), (bad, bad.model)]:
        run.send(model, models)
        counts.append(probe_count(models))
    assert counts == [4, 6, 6, 6]
    assert (tmp_path / f"{NAME}.onnx").exists() == on_disk
    models.roll_back()
    assert probe_count(models) == 4


def test_a_model_with_another_codebook_is_tried_through_its_own_patterns(good):
    coarse = Run({"codebook.azimuths": 3, "observation.probes": 3, "observation.checks": 3})
    old, new = Classifier(good.model), Classifier(coarse.model)
    verdict = ModelTrial(coarse.site, open_data(coarse.site)).judge(new, old)
    assert not verdict.accepted
    assert verdict.old.loss_db < -1  # The old, finer codebook beats the best of the new one.


def test_an_old_model_that_cannot_be_tried_yields_only_to_a_useful_one(good, bad):
    foreign = Classifier(Run({"site.surface.rows": 2, "training.rounds": 0}).model)
    trial = ModelTrial(good.site, open_data(good.site))
    assert trial.score(foreign) is None
    assert [trial.judge(Classifier(run.model), foreign).accepted for run in (good, bad)] == [True, False]


@pytest.mark.parametrize("damage", ["cut", "empty", "not finite"])
def test_a_damaged_model_gives_way_to_the_previous_one(tmp_path, good, bad, damage, caplog):
    middle = len(good.model) // 4
    spoilt = {"cut": good.model[:middle], "empty": b""}.get(
        damage, good.model[:middle] + b"\xff" * 32 + good.model[middle + 32 :]
    )
    (tmp_path / f"{NAME}.onnx").write_bytes(spoilt)
    assert KeptModels(NAME, tmp_path).best is None
    assert "damaged" in caplog.text
    (tmp_path / f"{NAME}.previous.onnx").write_bytes(bad.model)
    models = KeptModels(NAME, tmp_path)
    assert probe_count(models) == 4
    good.send(good.model, models)
    assert (held(tmp_path), held(tmp_path, ".previous")) == (good.model, bad.model)
    assert (tmp_path / f"{NAME}.damaged").read_bytes() == spoilt


def test_failing_to_save_is_a_failure(tmp_path, good):
    models = KeptModels(NAME, folder := tmp_path / "kept")
    shutil.rmtree(folder)
    folder.write_text("in the way")
    reply = good.send(good.model, models)
    assert isinstance(reply, Failure)
    assert "cannot save" in reply.error
    assert models.best is None


def test_an_old_model_gains_nothing_from_having_trained_on_what_is_now_held_out(tmp_path):
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 30))
    labels = np.where(rng.random(500) < 0.5, features[:, :4].argmax(axis=1), rng.integers(4, size=500))
    (path := tmp_path / "s.toml").write_text(
        f"evaluation.split = 'random'\n[[site]]\nname = '{NAME}'\ndata = 'x.npy'\nlabels = 'y.npy'"
    )
    verdicts = []
    for count, changes in [(250, {}), (500, {"training.hidden": []}), (500, {"training.rounds": 0})]:
        np.save(tmp_path / "x.npy", features[:count])
        np.save(tmp_path / "y.npy", labels[:count])
        run = Run(scenario=load_scenario(path, changes))
        if len(verdicts) == 1:
            trial, old = ModelTrial(run.site, open_data(run.site)), Classifier(held(tmp_path))
            assert not trial.judge(Classifier(run.model), old).accepted
        run.send(run.model, KeptModels(NAME, tmp_path, verdicts.append))
    assert [verdict.accepted for verdict in verdicts] == [True, True, False]
    assert "neither trained on" in str(verdicts[1])
