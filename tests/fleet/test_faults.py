import time
from contextlib import closing
from statistics import fmean

import numpy as np
import psutil
import zmq

from risfleet.controller.learner import Learner
from risfleet.fleet.hosts.serve import serve
from risfleet.fleet.hosts.status import fleet_status
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.training import Observer

from .live_fleet import (
    PATIENCE_S,
    SMALL,
    Processes,
    Relay,
    accuracies,
    free_url,
    host,
    scenario_file,
    serve_through_faults,
)


def test_training_outlasts_faults_in_a_third_of_the_controllers(tmp_path):
    sizes = {
        "site.count": 12,
        "training.sites_per_round": 8,
        "training.rounds": 150,
        "site.train_samples": 1000,
    }
    surfaces = {"site.surface.pitch_wavelengths": 0.5, "site.surface.bits": 3, "site.test_samples": 500}
    scenario = load_scenario("city", SMALL | sizes | surfaces | {"faults.silence_s": 2})
    faults = dict(zip(scenario.names[::3], ["killed", "frozen", "restarted", "cut off"], strict=True))
    summary = serve_through_faults(scenario, tmp_path / "run", faults)

    assert (summary["rounds"], summary["missing_sites"]) == (150, ["site-01"])
    unbroken = fmean(site.global_score.accuracy for site in run_in_memory(scenario).sites.values())
    assert unbroken > 0.7
    assert fmean(accuracies(scenario, tmp_path / "run" / "model.onnx").values()) > unbroken - 0.02


def test_heartbeats_go_on_during_long_work(tmp_path, monkeypatch, caplog):
    scenario = load_scenario("four-surfaces", SMALL | {"training.rounds": 2, "faults.silence_s": 2})
    tune, delays_s = Learner.tune, [3.2]

    def slow_tune(learner, request):
        time.sleep(delays_s.pop() if delays_s else 0)
        return tune(learner, request)

    monkeypatch.setattr(Learner, "tune", slow_tune)
    host(scenario, scenario.names, url := free_url())
    assert serve(scenario, url, tmp_path, keys=None)["missing_sites"] == []
    assert not delays_s
    assert not caplog.messages


def test_a_controller_replaces_a_connection_that_stays_dead(tmp_path, caplog):
    changes = {
        "training.rounds": 6,
        "faults.silence_s": 0.4,
        "faults.quorum": 1.0,
        "training.sites_per_round": 4,
    }
    scenario, url = load_scenario("four-surfaces", SMALL | changes), free_url()
    caplog.set_level("INFO", "risfleet")

    class Stall(Observer):
        def round_ended(self, report):
            if report.state.round == 3:
                relay.flowing.clear()
                time.sleep(3)
                relay.flowing.set()

    with closing(Relay(url)) as relay:
        host(scenario, scenario.names, relay.url)
        serve(scenario, url, tmp_path, keys=None, observer=Stall())
    assert caplog.messages.count("site half joined") >= 2
    assert (tmp_path / "model.onnx").read_bytes() == run_in_memory(scenario).model


def test_floods_neither_crash_the_server_nor_grow_it(tmp_path):
    scenario = load_scenario("four-surfaces", SMALL | {"training.rounds": 3, "faults.join_wait_s": 1000})
    url, rng = free_url(), np.random.default_rng(0)

    def flood(count):
        """Each connection fills the server's queue and hangs up with the server's answers unread."""
        for _ in range(count // 10_000):
            with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
                socket.linger = socket.sndtimeo = 1000 * PATIENCE_S
                socket.rcvhwm = 1
                socket.connect(url)
                junk = rng.bytes(20_000)
                for start in range(10_000):
                    socket.send(b"\x93\x01\x00"[: start % 4] + junk[start : start + start % 1000])
        assert fleet_status(url, timeout_s=PATIENCE_S).phase == "waiting for controllers"
        return psutil.Process(server.pid).memory_info().rss

    with Processes() as processes:
        path = scenario_file(scenario, tmp_path / "s.toml")
        server = processes.start("serve", path, "--bind", url, "--open", "--out", tmp_path / "run")
        before = flood(10_000)
        assert flood(100_000) - before < 10e6
        host(scenario, scenario.names, url)
        assert server.wait(PATIENCE_S) == 0
    assert (tmp_path / "run" / "model.onnx").read_bytes() == run_in_memory(scenario).model
