"""`live`, and `serve --live` with `controller --steer`, as real processes on loopback."""

import json
import re
import signal
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import pandas as pd
import psutil
import pytest

from risfleet.fleet.hosts.status import fleet_status
from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.launch import Operation, live
from risfleet.live.status import live_figures
from risfleet.ps.keys import make_keys
from risfleet.support.errors import InputError

from ..fleet.live_fleet import PATIENCE_S, Processes, free_url, has_ended, wait_until

SMALL = Path(__file__).with_name("small.toml")
CALM = "--set", "site.moved.motion.events=[]", "--set", "faults.silence_s=60"
posix = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")


def link_of(process):
    """The page and its token."""
    return next(filter(None, (re.search(r"(http\S+)#token=(\S+)", line) for line in process.stderr))).groups()


def test_a_site_whose_transmitter_moves_alarms_learns_and_leads_the_rollout(risfleet, tmp_path):
    options = "live", SMALL, "--fast", "--duration-s", 25, "--port", 0, "--json"
    summary = json.loads(risfleet(*options, "--out", "a").stdout)
    assert summary == json.loads((tmp_path / "a" / "summary.json").read_text())
    assert [
        (each["site"], each["text"].split()[0]) for each in summary["events"] if each["kind"] != "cleared"
    ] == [
        ("moved", "room"),
        (None, "training"),
        (None, "training"),
        ("moved", "took"),
        ("moved", "kept"),
        ("calm", "took"),
        ("calm", "kept"),
        (None, "the"),
    ]
    assert 3 < summary["events"][0]["time_s"] < 5
    for site in summary["sites"]:
        log = pd.read_csv(tmp_path / "a" / "log" / f"{site['name']}.csv")
        assert (len(log), log.model.iloc[-1], site["alarms"]) == (site["readings"], site["model"], [])
        assert log.loss_db.mean() == pytest.approx(site["loss_db"], abs=1e-3)
        assert (log.loss_db > 3).mean() == pytest.approx(site["outage_share"], abs=2e-3)
        assert (log.activity == "recording").sum() == site["sweep_readings"]
    assert "the rollout has finished" in (tmp_path / "a" / "report.html").read_text()
    assert json.loads(risfleet(*options, "--out", "b", "--processes", 1).stdout) == summary

    again = json.loads(risfleet(*options, "--duration-s", 1, "--models", "a/training-1", "--out", "c").stdout)
    assert [site["model"] for site in again["sites"]] == [site["model"] for site in summary["sites"]]


def test_bad_input_is_refused_before_anything_starts(tmp_path):
    small, operation = load_scenario(SMALL), Operation(duration_s=1, port=0)
    (tmp_path / "notes.txt").write_text("mine")
    for scenario, options, message in [
        (small, {}, "is in use"),
        (small, {"models": tmp_path}, "holds no model.onnx"),
        (load_scenario("four-surfaces"), {}, "steering needs"),
        (load_scenario("bench"), {"fast": True}, "--fast is for simulated sites"),
    ]:
        with pytest.raises(InputError, match=message):
            live(scenario, tmp_path, operation, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]


def test_a_site_that_cannot_start_says_why_and_leaves_the_folder_free(risfleet, tmp_path):
    board, meter = 'site.calm.board={port="no-such-port"}', 'site.calm.meter={function="meter.py:read"}'
    done = risfleet("live", SMALL, "--set", board, "--set", meter, "--port", 0, "--out", "a", status=1)
    assert "no-such-port" in done.stderr
    assert not (tmp_path / "a").exists()


@posix
@pytest.mark.parametrize("ending", ["SIGINT", "SIGKILL"])
def test_no_process_outlives_it(tmp_path, ending):
    with Processes() as processes:
        fleet = processes.start(
            "live", SMALL, *CALM, "--port", 0, "--out", tmp_path, stderr=subprocess.PIPE, text=True
        )
        page, _ = link_of(fleet)
        wait_until(lambda: all(site["readings"] for site in live_figures(page, timeout_s=60)["sites"]))
        children = psutil.Process(fleet.pid).children(recursive=True)
        assert len(children) >= 3
        fleet.send_signal(getattr(signal, ending))
        assert fleet.wait(PATIENCE_S) == (0 if ending == "SIGINT" else -9)
        wait_until(lambda: all(map(has_ended, children)))
    assert len(pd.read_csv(tmp_path / "log" / "calm.csv")) > 0
    assert (tmp_path / "summary.json").exists() == (ending == "SIGINT")


@posix
def test_separate_hosts_train_on_request_and_steer_on_when_the_server_dies(risfleet, tmp_path):
    url, keys = free_url(), tmp_path / "keys"
    make_keys(keys, ["calm", "moved"])
    shared = SMALL, *CALM, "--keys", keys, "--set", "live.probation_s=1", "--set", "faults.join_wait_s=600"
    with Processes() as processes:
        options = "--live", "--bind", url, "--port", 0, "--out", tmp_path / "server"
        server = processes.start("serve", *shared, *options, stderr=subprocess.PIPE, text=True)
        options = "--connect", url, "--out", tmp_path / "models"
        steering = processes.start(
            "controller", *shared, *options, "--site", "calm", "--steer", "--json", stdout=subprocess.PIPE
        )
        only_training = processes.start("controller", *shared, *options, "--site", "moved")
        page, token = link_of(server)

        def calm():
            return live_figures(page, timeout_s=60)["sites"][0]

        wait_until(lambda: calm()["readings"])
        asking = Request(f"{page}api/train", method="POST", headers={"Authorization": f"Bearer {token}"})
        build_opener(ProxyHandler({})).open(asking, timeout=60).close()
        assert only_training.wait(PATIENCE_S) == 0
        wait_until(lambda: calm()["model"] != "none")
        assert fleet_status(url, keys=keys, timeout_s=60).sites[0].state == "ready"
        shown = json.loads(
            risfleet("status", "--connect", url, "--keys", keys, "--timeout-s", 60, "--json").stdout
        )
        assert shown["sites"][0].keys() == calm().keys() >= {"state", "last_round", "refused", "power_dbm"}

        server.kill()
        log = tmp_path / "models" / "log" / "calm.csv"
        size = log.stat().st_size
        wait_until(lambda: log.stat().st_size > size + 3000)
        assert json.loads(steering.stdout.readline()).keys() >= {"pattern", "power_dbm", "readings"}
        steering.terminate()
        assert steering.wait(PATIENCE_S) == 130
