"""Our own two halves pass `conformance --live`, and halves with a fault do not."""

import threading
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from risfleet.fleet.scenario_files import load_scenario
from risfleet.live import server_conformance, site_host
from risfleet.live.controller_conformance import check_live_controller
from risfleet.live.launch import Operation, serve_live
from risfleet.live.rollout import Rollout
from risfleet.live.server_conformance import check_live_server
from risfleet.live.site_models import Probation
from risfleet.ps.keys import make_keys

from ..fleet.live_fleet import PATIENCE_S, free_url, in_background

SMALL = load_scenario(
    Path(__file__).with_name("small.toml"),
    {"training.rounds": 2, "faults.silence_s": 60, "faults.join_wait_s": 600},
)


@pytest.fixture(autouse=True)
def quick_beats(monkeypatch):
    for module in (site_host, server_conformance):
        monkeypatch.setattr(module, "HEALTH_EVERY_S", 0.1)


def not_passed(results):
    return [result.name for result in results if result.outcome != "passed"]


@contextmanager
def steering(url, keys):
    stop = threading.Event()

    def steer():
        with closing(site_host.operate_site(SMALL, "calm", url, keys=keys)) as healths:
            next(_ for _ in healths if stop.is_set())

    ending = in_background(steer)
    try:
        yield
    finally:
        stop.set()
        ending.result(PATIENCE_S)


@pytest.mark.parametrize("fault", [None, "untried-model"])
def test_a_controller(tmp_path, monkeypatch, warm_workers, fault):
    def claims_any_model(probation, orders, now_s, obey=Probation.obey):
        obey(probation, orders, now_s)
        probation.trial = probation.trial and probation.trial.model_copy(update={"outcome": "kept"})

    if fault:
        monkeypatch.setattr(Probation, "obey", claims_any_model)
    make_keys(tmp_path, SMALL.names)
    with steering(url := free_url(), tmp_path):
        assert not_passed(check_live_controller(url, keys=tmp_path)) == [fault] * bool(fault)


@pytest.mark.parametrize("faults", [[], ["first-site", "bad-model"]])
def test_a_server(tmp_path, monkeypatch, faults):
    if faults:
        monkeypatch.setattr(Rollout, "model_for", lambda rollout, site: rollout.models[site])
    make_keys(keys := tmp_path / "keys", SMALL.names)
    operation = Operation(port=0)
    ending = in_background(serve_live, SMALL, url := free_url(), tmp_path / "out", operation, keys=keys)
    try:
        assert not_passed(check_live_server(SMALL, url, keys=keys)) == faults
    finally:
        operation.stop.set()
        ending.result(PATIENCE_S)
