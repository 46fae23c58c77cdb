import json
import os
import signal
from pathlib import Path

import pytest

from risfleet.fleet.hosts.serve import serve
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.run import run
from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.checkpoint import read_checkpoint
from risfleet.ps.training import Observer
from risfleet.support.errors import InputError, RisfleetError
from risfleet.support.files import only_writer

from .live_fleet import PATIENCE_S, SMALL, Processes, free_url, host, scenario_file, wait_until

pytestmark = pytest.mark.usefixtures("warm_workers")
ROUNDS = 300


def small(algorithm="fgdra-smooth", rounds=ROUNDS):
    changes = {"training.algorithm": algorithm, "training.rounds": rounds, "training.local_steps": 2}
    return load_scenario("four-surfaces", SMALL | changes)


def saved_round(folder):
    return read_checkpoint(folder / "checkpoint.msgpack").round


def assert_as_if_unbroken(scenario, folder):
    assert (folder / "model.onnx").read_bytes() == run_in_memory(scenario).model
    rounds = [json.loads(line)["round"] for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert rounds == list(range(1, scenario.training.rounds + 1))
    assert not list(folder.glob(".*"))


def test_a_killed_run_resumes_to_the_same_model(tmp_path, risfleet):
    scenario, out = small("drfa"), tmp_path / "run"
    with Processes() as processes:
        process = processes.start("run", scenario_file(scenario, tmp_path / "s.toml"), "--out", out)
        wait_until((out / "checkpoint.msgpack").exists)
        os.killpg(process.pid, signal.SIGKILL)
    assert saved_round(out) > 0
    risfleet("run", "--out", out, "--resume", "--processes", 2)
    assert_as_if_unbroken(scenario, out)


def test_controllers_carry_on_with_a_server_that_was_killed(tmp_path):
    scenario, out, url = small(), tmp_path / "run", free_url()
    controllers = host(scenario, scenario.names, url)
    with Processes() as processes:
        processes.start(
            "serve", scenario_file(scenario, tmp_path / "s.toml"), "--bind", url, "--open", "--out", out
        )
        wait_until((out / "checkpoint.msgpack").exists)
    assert 0 < saved_round(out) < ROUNDS
    serve(scenario, url, out, keys=None, resume=True)
    controllers.result(PATIENCE_S)
    assert_as_if_unbroken(scenario, out)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_loses_no_checkpoint(tmp_path):
    scenario, url = small("fgdra", 20), free_url()

    class FillsTheDisk(Observer):
        def round_ended(self, report):
            if report.state.round == 1:
                (tmp_path / f".checkpoint.msgpack.{os.getpid()}.tmp").symlink_to("/dev/full")

    controllers = host(scenario, scenario.names, url)
    with pytest.raises(RisfleetError, match="No space left"):
        serve(scenario, url, tmp_path, keys=None, observer=FillsTheDisk())
    controllers.result(PATIENCE_S)
    assert saved_round(tmp_path) == 1
    host(scenario, scenario.names, url)
    serve(scenario, url, tmp_path, keys=None, resume=True)
    assert_as_if_unbroken(scenario, tmp_path)


def test_resuming_refuses_another_scenario_a_damaged_checkpoint_and_a_folder_in_use(tmp_path, monkeypatch):
    scenario = small()
    scenario_file(scenario, tmp_path / "scenario.toml")
    with pytest.raises(InputError, match=r"`training\.rounds` differs"):
        run(small(rounds=7), tmp_path, resume=True)
    (tmp_path / "checkpoint.msgpack").write_bytes(b"\x81\xa6format\x02")
    with pytest.raises(InputError, match="damaged or from a newer"):
        run(scenario, tmp_path, resume=True)
    monkeypatch.setattr("risfleet.support.files._PATIENCE_S", 0)
    with only_writer(tmp_path), pytest.raises(InputError, match="another run is writing"):
        run(scenario, tmp_path, resume=True)
