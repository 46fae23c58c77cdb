"""`risfleet run` with real processes and sockets."""

import json
import os
import runpy
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import warm_start
import zmq

from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.runtime import Classifier

from .live_fleet import PATIENCE_S, has_ended, wait_until

SMALL = ["--rounds", 6, "--set", "site.train_samples=200", "--set", "site.test_samples=100"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX signals")


@pytest.fixture(scope="module")
def default_run(tmp_path_factory):
    """What it printed, and its folder. It starts from nothing, as a user's does."""
    here = tmp_path_factory.mktemp("default")
    printed = subprocess.check_output([*warm_start.COLD, "run"], cwd=here, encoding="utf-8")
    return printed, here / "runs" / "four-surfaces-1"


def test_the_default_run_reports_what_its_files_achieve(default_run, risfleet, tmp_path):
    printed, folder = default_run
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["worst_accuracy"] > 0.92
    assert (summary["rounds"], summary["exchanges"]) == (100, 100)
    assert summary["bytes_up"] == pytest.approx(100 * 3 * 27_876 * 4, rel=0.01)
    assert sum(site["dual"] for site in summary["sites"]) == pytest.approx(1)
    assert len((folder / "metrics.jsonl").read_text().splitlines()) == 100
    assert all(word in printed for word in ("eighth", "accuracy", "loss, dB", "rate", "dual"))

    risfleet("dataset", "four-surfaces", "--site", "half", "--out", "half.npz")
    data, model = np.load(tmp_path / "half.npz"), Classifier.load(folder / "sites" / "half.onnx")
    gain = abs((data["g"].conj() * data["h"]) @ data["reflection"].T) ** 2
    np.testing.assert_allclose(data["power"], 1000 * gain, rtol=1e-9)
    np.testing.assert_allclose(data["reflection"], 1 - 2.0 * model.card.codebook, atol=1e-12)
    loss_db = 10 * np.log10(
        gain.max(axis=1) / gain[np.arange(2000), model.scores(data["features"]).argmax(axis=1)]
    )
    assert summary["sites"][2]["loss_db"] == pytest.approx(loss_db.mean(), abs=1e-5)
    assert summary["sites"][2]["accuracy"] == pytest.approx(np.mean(loss_db < 1e-6), abs=1e-3)


def test_int8_costs_the_default_fleet_next_to_nothing(default_run):
    bench = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "bench_quantisation.py"))
    for site in ("eighth", "quarter", "half", "full"):
        model = default_run[1] / "sites" / f"{site}.onnx"
        agreement, points, loss_db = bench["costs"](model, site_dataset(load_scenario(), site))
        assert agreement > 99
        assert points < 0.5
        assert loss_db < 0.05


def test_the_seed_alone_decides_the_model(risfleet, tmp_path):
    def model(name, *options, **environment):
        risfleet("run", *SMALL, "--out", name, *options, env=os.environ | environment)
        return (tmp_path / name / "model.onnx").read_bytes()

    first = model("first")
    assert model("spawned", "--processes", 2, RISFLEET_START_METHOD="spawn") == first
    assert model("other", "--seed", 1) != first
    assert run_in_memory(load_scenario(tmp_path / "first" / "scenario.toml")).model == first


def test_the_torch_trainer_learns_the_same_model(torch):
    changes = {"training.rounds": 3, "site.train_samples": 100, "site.test_samples": 10}
    ours, theirs = (
        run_in_memory(load_scenario("four-surfaces", changes | {"training.trainer": trainer})).state.weights
        for trainer in ("numpy", "torch")
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-3)


def test_a_run_never_overwrites_a_folder(risfleet, tmp_path):
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "model.onnx").write_text("precious")
    assert "never overwrites" in risfleet("run", "--out", "used", status=2).stderr
    assert (tmp_path / "used" / "model.onnx").read_text() == "precious"


def test_a_run_that_failed_before_its_first_round_can_be_repeated(risfleet):
    risfleet("run", *SMALL, "--set", "training.step=50", "--out", "out", status=1)
    risfleet("run", *SMALL, "--out", "out")
    risfleet("run", *SMALL, "--out", "out", status=2)


def test_json_is_alone_on_stdout_and_names_stay_text(risfleet):
    named = ["--set", "site.half.name='[bold]x'"]
    assert json.loads(risfleet("run", *SMALL, *named, "--json").stdout)["sites"][2]["name"] == "[bold]x"
    assert "[bold]x" in risfleet("run", *SMALL, *named).stdout


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["for-surfaces"], 2, "did you mean 'four-surfaces'"),
        (["--set", "site.half.surface.rows=5"], 2, "site half does not fit the fleet: it has 200 features"),
        ([*SMALL, "--set", "training.step=50"], 1, "lower training.step"),
        (["bench"], 2, "is not recorded yet"),
    ],
)
def test_a_failure_is_one_clear_line(risfleet, options, status, message):
    assert message in risfleet("run", *options, status=status).stderr.splitlines()[-1]


@pytest.fixture
def long_run(tmp_path):
    arguments = "run", "--out", "out", *SMALL, "--rounds", 900_000
    launcher = warm_start.start(
        *arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    workers = []
    try:
        assert launcher.stderr.readline().startswith("round 1/")
        workers = psutil.Process(launcher.pid).children(recursive=True)
        assert len(workers) == 4
        yield launcher, workers
    finally:
        launcher.kill()
        for worker in workers:
            with suppress(psutil.NoSuchProcess):
                worker.kill()
        launcher.stderr.close()


def ended(launcher, workers):
    """The exit status and last words, once no process is left."""
    error = launcher.communicate(timeout=PATIENCE_S)[1]
    wait_until(lambda: all(map(has_ended, workers)))
    assert "Traceback" not in error
    return launcher.returncode, error.splitlines()[-1]


@posix_only
def test_ctrl_c_ends_everything(long_run):
    os.killpg(long_run[0].pid, signal.SIGINT)
    assert ended(*long_run) == (130, "error: interrupted; go on with --resume --out out")


@posix_only
def test_a_dead_controller_ends_everything(long_run):
    long_run[1][2].kill()
    status, message = ended(*long_run)
    assert status == 1
    assert "half" in message


@posix_only
def test_a_killed_launcher_leaves_nothing(long_run):
    long_run[0].kill()
    assert "the launcher was killed" in ended(*long_run)[1]


@posix_only
@pytest.mark.parametrize("password", [None, b"guess"])
def test_a_controller_that_the_run_did_not_start_gets_nothing(long_run, password):
    (listener,) = [
        each
        for each in psutil.Process(long_run[0].pid).net_connections()
        if each.status == psutil.CONN_LISTEN
    ]
    assert listener.laddr.ip == "127.0.0.1"
    with zmq.Context() as context, context.socket(zmq.DEALER) as stranger:
        stranger.linger = 0
        if password:
            stranger.plain_username, stranger.plain_password = b"controller", password
        stranger.connect(f"tcp://127.0.0.1:{listener.laddr.port}")
        stranger.send(b"", zmq.DONTWAIT)
        assert not stranger.poll(700)
    assert long_run[0].poll() is None
