"""One site at work, in this process: new models, their probation, and its hardware."""

import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from risfleet.controller.controller import open_data
from risfleet.controller.model_trial import ModelTrial
from risfleet.controller.recorded_data import current_data, write_recorded
from risfleet.controller.scenes import site_scene
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.hil.flashing import flash, open_for_models
from risfleet.live.log import model_name
from risfleet.live.messages import Orders
from risfleet.live.site_models import SiteModels
from risfleet.live.site_operator import SiteOperator
from risfleet.models.conversion import convert
from risfleet.models.runtime import Classifier
from risfleet.support.errors import InputError

SMALL = Path(__file__).with_name("small.toml")


@pytest.fixture(scope="module")
def trained():
    """Models for the site `calm`: two sound ones, and one that has learnt nothing."""
    changes = {"good": {}, "other": {"training.rounds": 31}, "bad": {"training.rounds": 0}}
    return {name: run_in_memory(load_scenario(SMALL, each)).sites[0].model for name, each in changes.items()}


class Working:
    def __init__(self, folder, changes=None):
        scenario = load_scenario(SMALL, changes)
        self.site, self.models = scenario.site_named("calm"), SiteModels("calm", folder)
        self.operator = SiteOperator(self.site, scenario.live, self.models, folder / "log", fast=True)

    def offer(self, model):
        self.models.offer(model, ModelTrial(self.site, open_data(self.site)))
        return Orders(take=model_name(model))

    def run(self, seconds, orders=None):
        for _ in range(round(2 * seconds)):
            self.operator.tend(orders or Orders())
            until_s = self.operator.time_s + 0.5
            while self.operator.time_s < until_s:
                self.operator.step()
        return self.operator.health()

    def step_until(self, condition, orders=None):
        deadline_s = time.monotonic() + 90
        while not condition(health := self.operator.health()):
            assert time.monotonic() < deadline_s, health
            self.operator.tend(orders or Orders())
            self.operator.step()
        return health


def test_a_model_waits_for_its_turn_and_a_bad_one_never_steers(tmp_path, trained):
    site = Working(tmp_path)
    with site.operator:
        refused = site.run(2, site.offer(trained["bad"]))
        assert (refused.model, refused.trial.outcome) == ("none", "refused")
        orders = site.offer(trained["good"])
        assert site.run(2).model == "none"
        assert site.run(2, Orders(take="m-unknown")).trial.text.endswith("the site has not tried it")
        assert site.run(2, orders).trial.outcome == "on_probation"
        assert site.run(2, orders).trial.outcome == "kept"
        assert site.run(1, site.offer(trained["bad"])).model == orders.take
        assert site.run(1, Orders(leave=orders.take)).model == "none"
    log = pd.read_csv(tmp_path / "log" / "calm.csv")
    assert log.model[log.model != log.model.shift()].tolist() == ["none", orders.take, "none"]
    assert log.time_s.diff().max() == pytest.approx(0.033)


def test_a_site_that_does_worse_on_probation_goes_back_by_itself(tmp_path, trained):
    SiteModels("calm", tmp_path).adopt(trained["good"])
    site = Working(tmp_path, {"site.calm.motion.events": [{"at_s": 4.2, "gain_db": -6.0}]})
    with site.operator:
        site.run(4)
        orders = site.offer(trained["other"])
        verdict = tmp_path / "calm.candidate.json"
        verdict.write_text(verdict.read_text().replace('"passed":false', '"passed":true'))
        assert site.run(1, orders).model == orders.take
        health = site.run(4, orders)
    assert (health.model, health.trial.outcome) == (model_name(trained["good"]), "went_back")
    assert health.trial.text.endswith("before")
    assert (tmp_path / "calm.onnx").read_bytes() == trained["good"]


def test_recorded_sweeps_teach_what_the_drawing_lacks(tmp_path, trained):
    events = [{"at_s": 0, "dead_share": 0.3, "transmitter_moves_deg": 8}]
    site = load_scenario("atrium", {"site.motion.events": events}).site_named("two-bit")
    (scene := site_scene(site)).move_to(1)
    true_dbm = np.array([scene.true_dbm(pattern) for pattern in range(256)])
    read = np.argsort(-true_dbm)[:40].tolist()
    sweep = {pattern: scene.read_dbm(pattern) for pattern in read}
    write_recorded(path := tmp_path / "sweeps.csv", site.codebook.names, [sweep] * 2)
    samples = current_data(site, path).samples(Classifier(trained["good"]).card.features, "test")
    assert np.std(samples.true_dbm[0, read] - true_dbm[read]) < 1
    path.write_text("position,pattern,power_dbm\n1,north,-40")
    with pytest.raises(InputError, match="for another codebook"):
        current_data(site, path)


@pytest.mark.parametrize("part", ["board", "meter"])
def test_the_device_that_falls_silent_is_named(tmp_path, bench, part):
    changes, parts = bench
    changes["site.calm.board"]["patience_s"] = changes["site.calm.meter"]["timeout_s"] = 1.0
    site = Working(tmp_path, changes)
    with site.operator:
        site.step_until(lambda health: health.activity == "tracking")
        parts[part].close()
        site.operator.step()
        assert [alarm.kind for alarm in site.operator.health().alarms] == [f"{part}_silent"]


def test_a_flashed_board_follows_its_controller_there_and_back(tmp_path, bench, trained):
    changes, port = bench[0], bench[0]["site.calm.board"]["port"]

    def running():
        with open_for_models(port, None) as board:
            return board.slots().running

    (tmp_path / "first.onnx").write_bytes(trained["other"])
    flash(convert(tmp_path / "first.onnx"), port)
    first, site = running(), Working(tmp_path, changes)
    with site.operator:
        orders = site.offer(trained["good"])
        site.step_until(lambda health: health.model == orders.take, orders)
        site.step_until(lambda health: health.model == "none", Orders(leave=orders.take))
    assert "flashing" in pd.read_csv(tmp_path / "log" / "calm.csv").activity.tolist()
    assert running() == first
    with open_for_models(port, None) as board:
        assert board.slots().spare.hash != first.hash
