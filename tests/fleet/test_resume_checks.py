"""A resume goes on with the same data and sound files, or not at all, and never spoils finished results."""

import json
import shutil
from pathlib import Path

import msgpack
import numpy as np
import pytest

from risfleet.controller.controller import Controller, open_data
from risfleet.fleet.hosts.serve import serve
from risfleet.fleet.in_memory import make_coordinator, run_in_memory
from risfleet.fleet.run import run
from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.checkpoint import checkpoint_bytes, read_checkpoint
from risfleet.ps.fedavg import FedAvg
from risfleet.ps.training import Observer
from risfleet.support.errors import InputError

from .live_fleet import SMALL, free_url, host

pytestmark = pytest.mark.usefixtures("warm_workers")
FORMATS = Path(__file__).parents[1] / "formats"
SCENARIO = """
training = { rounds = 6, hidden = [8], evaluations = 2 }
[[site]]
name = "lab"
data = "data/x.npy"
labels = "data/y.npy"
"""


class Cut(Observer):
    def round_ended(self, report):
        raise KeyboardInterrupt


def write_samples(project, count, label_seed=1):
    (project / "data").mkdir(parents=True, exist_ok=True)
    np.save(project / "data/x.npy", np.random.default_rng(0).normal(size=(count, 5)))
    np.save(project / "data/y.npy", np.random.default_rng(label_seed).integers(4, size=count))


def begun(project, changes=None):
    """The scenario of a run in `project`/run that was cut off after its first round."""
    write_samples(project, 200)
    (project / "s.toml").write_text(SCENARIO)
    scenario = load_scenario(project / "s.toml", changes)
    with pytest.raises(KeyboardInterrupt):
        run(scenario, project / "run", observer=Cut())
    return scenario


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("count", "label_seed", "cause"), [(300, 1, r"240 \+ 60 samples"), (200, 2, "content differs")]
)
def test_changed_data_is_refused_and_nothing_is_touched(tmp_path, count, label_seed, cause):
    scenario, before = begun(tmp_path), contents(tmp_path / "run")
    write_samples(tmp_path, count, label_seed)
    with pytest.raises(InputError, match=f"site lab: its data has changed.*{cause}"):
        run(scenario, tmp_path / "run", resume=True)
    assert contents(tmp_path / "run") == before


@pytest.mark.parametrize("source", ["s.toml", "run/scenario.toml"])
def test_a_moved_project_resumes(tmp_path, source):
    unbroken = run_in_memory(begun(tmp_path / "here")).model
    moved = (tmp_path / "here").rename(tmp_path / "there")
    run(load_scenario(moved / source), moved / "run", resume=True)
    assert (moved / "run/model.onnx").read_bytes() == unbroken


def test_a_waiting_controller_reads_its_data_anew_but_ends_a_run_with_what_it_began(tmp_path):
    scenario = begun(tmp_path)
    controller = Controller(scenario.site_named("lab"), reopen=open_data)

    def samples_used(at_reconnection=lambda: None):
        coordinator, to_server = make_coordinator(scenario, Observer(), False), [b""]
        while coordinator.result is None:
            if coordinator.roster.exchanges == 3 and at_reconnection:
                at_reconnection()
                at_reconnection, to_server = None, [b""]
            outgoing = coordinator.receive(b"lab", None, to_server.pop(0), 0.0)
            to_server += filter(None, (controller.handle(request) for _, request in outgoing))
        controller.handle(coordinator.farewell()[-1][1])
        return coordinator.result.sites[0].description.train_samples

    write_samples(tmp_path, 300)
    assert samples_used(lambda: write_samples(tmp_path, 400)) == 240
    assert samples_used() == 320


def test_any_flipped_bit_of_a_checkpoint_is_noticed(tmp_path):
    sound = checkpoint_bytes(read_checkpoint(FORMATS / "1/checkpoint.msgpack"))
    for bit in [*range(8 * 64), *range(8 * 64, 8 * len(sound), 101)]:
        spoilt = bytearray(sound)
        spoilt[bit // 8] ^= 1 << bit % 8
        (path := tmp_path / "checkpoint.msgpack").write_bytes(spoilt)
        with pytest.raises(InputError, match="damaged"):
            read_checkpoint(path)


def test_both_formats_of_a_checkpoint_hold_the_same_state():
    old, new = (read_checkpoint(FORMATS / f"{number}/checkpoint.msgpack") for number in (1, 2))
    assert checkpoint_bytes(old) == checkpoint_bytes(new)


def test_a_flipped_bit_in_format_1_never_replaces_the_model(tmp_path):
    shutil.copytree(FORMATS / "1", out := tmp_path / "run")
    fields = msgpack.unpackb((out / "checkpoint.msgpack").read_bytes())
    weights = bytearray(fields["weights"])
    weights[3] ^= 0x80
    (out / "checkpoint.msgpack").write_bytes(msgpack.packb(fields | {"weights": weights}))
    with pytest.raises(InputError, match="damaged"):
        run(load_scenario(out / "scenario.toml"), out, resume=True)
    assert (out / "model.onnx").read_bytes() == (FORMATS / "1/model.onnx").read_bytes()


@pytest.mark.parametrize(
    ("spoil", "first_round"),
    [(lambda log: log[:30], 2), (lambda log: log[:-1], 1), (lambda log: log + b'{"form\0\0', 1)],
)
def test_a_cut_log_does_not_block_a_resume(tmp_path, spoil, first_round, caplog):
    scenario, log = begun(tmp_path), tmp_path / "run/metrics.jsonl"
    log.write_bytes(spoil(log.read_bytes()))
    run(scenario, tmp_path / "run", resume=True)
    assert [json.loads(line)["round"] for line in log.read_bytes().splitlines()] == [*range(first_round, 7)]
    assert (tmp_path / "run/model.onnx").read_bytes() == run_in_memory(scenario).model
    assert ("has lost 1 of its rounds" in caplog.text) == (first_round == 2)


def test_serving_a_finished_folder_only_adds_the_sites_that_were_missing(tmp_path):
    scenario = load_scenario("four-surfaces", SMALL | {"training.rounds": 3, "faults.join_wait_s": 1.5})

    def served(*names):
        host(scenario, names, url := free_url())
        summary = serve(scenario, url, tmp_path, keys=None, resume=True)
        assert summary == json.loads((tmp_path / "summary.json").read_bytes())
        return summary

    first, before = served("eighth", "quarter", "half"), contents(tmp_path)
    later = served("half", "full")
    assert (first["missing_sites"], later["missing_sites"]) == (["full"], [])
    assert later["sites"][:3] == first["sites"]
    assert later["worst_accuracy"] == min(site["accuracy"] for site in later["sites"])
    assert all(path.read_bytes() == old for path, old in before.items() if path.suffix == ".onnx")
    assert (tmp_path / "sites/full.onnx").exists()


class SizedLate(FedAvg):
    """Keeps two running means of the weights."""

    def __init__(self, settings, site_count):
        self.settings, self.state = settings, None

    duals = np.ones(1)

    def run(self, round):
        trained = yield from super().run(round)
        if self.state is None:
            self.state = np.stack([trained, trained])
        self.state = np.stack([(self.state[0] + trained) / 2, (2 * self.state[1] + trained) / 3])
        return self.state.mean(axis=0)


def test_an_algorithm_that_sizes_its_state_late_resumes(tmp_path):
    scenario = begun(tmp_path, {"training.algorithm": SizedLate})
    run(scenario, tmp_path / "run", resume=True)
    assert (tmp_path / "run/model.onnx").read_bytes() == run_in_memory(scenario).model
