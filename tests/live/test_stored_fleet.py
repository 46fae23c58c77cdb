"""The folder of a live fleet, as format 2 stored it. The files under formats/ must never be remade."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from risfleet.controller.recorded_data import current_data
from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.launch import Operation, live
from risfleet.live.retraining import Trainings
from risfleet.live.site_models import SiteModels
from risfleet.models.runtime import Classifier


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(Path(__file__).parents[1] / "formats/2/live", tmp_path / "fleet"))


def test_it_resumes_with_its_model_and_its_log(stored, warm_workers):
    then, lines = json.loads((stored / "summary.json").read_text()), pd.read_csv(stored / "log/moved.csv")
    (stored / "token").touch()
    scenario = load_scenario(stored / "scenario.toml", {"live.log_mb": 1.0})
    now = live(scenario, stored, Operation(duration_s=1, resume=True, port=0), fast=True, processes=1)
    assert now["sites"][1]["model"] == then["sites"][1]["model"] != "none"
    assert then.keys() <= now.keys()
    assert then["sites"][1].keys() <= now["sites"][1].keys()
    log = pd.read_csv(stored / "log/moved.csv")
    assert len(log) == len(lines) + now["sites"][1]["readings"]
    pd.testing.assert_frame_equal(log[: len(lines)], lines, check_dtype=False)


def test_its_sweeps_its_candidate_and_its_model_serve_the_next_training(stored):
    scenario, models = load_scenario(stored / "scenario.toml"), SiteModels("moved", stored / "models")
    candidate, model = models.candidate(models.named_best[1])
    assert (candidate.passed, candidate.sweeps) == (True, models.sweeps_digest())
    data = current_data(scenario.site_named("moved"), models.sweeps_path)
    best = data.samples(Classifier(model).card.features, "test").true_dbm.argmax(axis=1)
    recorded = pd.read_csv(models.sweeps_path).groupby("pattern").power_dbm.mean()
    assert set(best) == {recorded.idxmax()}
    assert Classifier.load(Trainings(scenario, stored).next_scenario().training.start_from).card.site is None
