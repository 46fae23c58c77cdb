"""Fleets started from Python, in real processes: through a death, a flashing, and a site with no drawing."""

import gc
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import tomli_w

import risfleet
from risfleet.fleet import server
from risfleet.fleet.in_memory import make_coordinator, run_in_memory
from risfleet.hil.flashing import flash, open_for_models
from risfleet.models.conversion import convert

from ..fleet.live_fleet import PATIENCE_S, wait_until

SMALL = Path(__file__).with_name("small.toml")
CALM = {"site.moved.motion.events": [], "faults.silence_s": 60}
pytestmark = pytest.mark.usefixtures("warm_workers")


def texts(figures, kind):
    return [event["text"] for event in figures["events"] if event["kind"] == kind]


def has_open(process, path):
    try:
        return path in [file.path for file in process.open_files()]
    except psutil.Error:  # It was another test's, and has ended.
        return False


def test_a_controller_that_dies_is_started_again_and_its_figures_go_on(tmp_path):
    with risfleet.operate(SMALL, tmp_path, CALM, port=0) as fleet:
        assert "2 of 2 sites are healthy" in repr(fleet)
        wait_until(lambda: fleet.status()["sites"][0]["readings"] > 30)
        log = str(fleet.log_path("calm"))
        (steering,) = [each for each in psutil.Process().children(recursive=True) if has_open(each, log)]
        steering.kill()
        wait_until(lambda: len(texts(fleet.status(), "restart")) == 2)
        summary = fleet.stop()
    assert texts(summary, "restart")[0].startswith("the controller of calm ")
    times_s, calm = pd.read_csv(log).time_s, summary["sites"][0]
    assert (times_s.diff() < 0).sum() == 1
    assert (times_s.diff() < 0).cumsum().sum() + 30 < calm["readings"] <= len(times_s)
    with pytest.raises(risfleet.InputError, match="has ended"):
        fleet.status()


def test_the_server_keeps_nothing_of_a_training_that_has_ended(tmp_path, monkeypatch):
    runs = []

    def watched(*arguments):
        runs.append(weakref.ref(coordinator := make_coordinator(*arguments)))
        return coordinator

    monkeypatch.setattr(server, "make_coordinator", watched)
    gc.disable()  # As good as off, in a server that only hears its sites.
    try:
        with risfleet.operate(SMALL, tmp_path, CALM, port=0) as fleet:
            fleet.train()
            wait_until(lambda: "training 1 has ended" in texts(fleet.status(), "training"))
            assert [run() for run in runs] == [None]
    finally:
        gc.enable()


def test_a_fleet_that_cannot_start_raises_at_once(tmp_path):
    with pytest.raises(risfleet.InputError, match="steering needs"):
        risfleet.operate("four-surfaces", tmp_path, port=0)


def test_a_flashed_board_gets_the_rollout_and_the_rollback(tmp_path, bench):
    changes, port = CALM | bench[0] | {"live.silent_after_s": 60.0}, bench[0]["site.calm.board"]["port"]
    first = run_in_memory(risfleet.load_scenario(SMALL, {"training.rounds": 0})).sites[0].model
    (tmp_path / "first.onnx").write_bytes(first)
    flash(convert(tmp_path / "first.onnx"), port)

    def slots():
        with open_for_models(port, None) as board:
            return board.slots()

    def calm():
        return fleet.status()["sites"][0]

    before = slots()
    with risfleet.operate(SMALL, tmp_path / "out", changes, port=0) as fleet:
        fleet.train()
        wait_until(lambda: calm()["model"] != "none")
    flashed = slots()
    assert flashed.spare.hash == before.running.hash != flashed.running.hash
    with risfleet.operate(SMALL, tmp_path / "out", changes, port=0, resume=True) as fleet:
        fleet.roll_back("calm")
        wait_until(lambda: calm()["model"] == "none")
    assert slots().running.hash == before.running.hash


def test_a_site_with_no_drawing_learns_from_its_own_sweeps(tmp_path):
    """Its receiver stands at one place after another, and at 3 s the link falls by 6 dB."""
    rng, beams = np.random.default_rng(0), np.linspace(-1, 1, 12)
    for name, places in {"old": rng.uniform(-1, 1, 200), "walk": np.cos(np.arange(50) / 2)}.items():
        powers_dbm = 20 * np.log10(np.abs(np.sinc(2 * (beams - places[:, None]))) + 0.05) - 40
        table = pd.DataFrame(powers_dbm + rng.normal(0, 0.2, powers_dbm.shape)).stack()
        table.rename_axis(["position", "pattern"]).rename("power_dbm").to_csv(tmp_path / f"{name}.csv")
    motion = {"replay": str(tmp_path / "walk.csv"), "row_s": 4.0, "events": [{"at_s": 3, "gain_db": -6}]}
    tables = risfleet.load_scenario(SMALL, {"live.sweeps": 10, "live.probation_s": 8.0}).as_tables()
    tables["site"] = [{"name": "lab", "data": str(tmp_path / "old.csv"), "motion": motion}]
    tables["training"]["sites_per_round"] = 1
    (path := tmp_path / "lab.toml").write_text(tomli_w.dumps(tables))
    summary = risfleet.operate(path, tmp_path / "out", duration_s=60, fast=True, port=0).wait(PATIENCE_S)
    assert texts(summary, "rollout") == ["the rollout has finished: 1 of 1 sites took a new model"]
    log = pd.read_csv(tmp_path / "out" / "log" / "lab.csv")
    assert (summary["alarms_raised"], summary["sites"][0]["alarms"]) == (1, [])
    later = log[log.model != "none"]
    assert later.pattern.nunique() > 8
    assert later.loss_db.mean() < 1.5
