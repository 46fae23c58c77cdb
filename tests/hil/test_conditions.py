"""A recording stops when the signal does, knows its conditions, and is exported with them."""

import csv
import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from risfleet.controller.collecting import Route
from risfleet.data.array_files import read_arrays
from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.firmware_sim.power_meter import MeterServer
from risfleet.fleet.bench.collect import collect
from risfleet.fleet.bench.emulation import emulated_meter
from risfleet.fleet.bench.hardware import real_site
from risfleet.fleet.dataset import write_dataset
from risfleet.fleet.scenario_files import load_scenario
from risfleet.hil.bench_check import BenchRefused
from risfleet.hil.export import export_recording, read_recording
from risfleet.hil.recording import Recording
from risfleet.radio.emulation import SimulatedBench
from risfleet.radio.pattern_files import PatternFile
from risfleet.radio.sweeps import read_sweeps
from risfleet.support.errors import InputError

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture
def lab(tmp_path):
    """A board and a meter, with a scenario that records 9 beams into lab.csv."""

    def scenario(port="none", resource="none"):
        (tmp_path / "lab.toml").write_text(f"""
            radio.frequency_hz = 5.53e9
            codebook = {{ azimuths = 9, azimuth_deg = [-40, 40] }}
            observation = {{ kind = "probes", probes = 2, checks = 1, search_passes = 1 }}
            [[site]]
            name = "lab"
            surface = "opensourceris"
            data = "lab.csv"
            board.port = {json.dumps(port)}
            meter = {{ resource = "{resource}", query = "READ?" }}
        """)
        return load_scenario(tmp_path / "lab.toml")

    def record(sweeps, changes=None, positioner=None):
        changed = load_scenario(tmp_path / "lab.toml", changes or {})
        return collect(changed, real_site(changed), Route(sweeps=sweeps, positioner=positioner))

    board = EmulatedOpenSourceRis(serial_number=12)
    with ExitStack() as stack:
        server = stack.enter_context(MeterServer(emulated_meter(board, real_site(scenario()))))
        scenario(stack.enter_context(Emulator(board, link=tmp_path / "ris")).port, server.resource)
        yield SimpleNamespace(record=record, table=tmp_path / "lab.csv", path=tmp_path / "lab.toml")


class Room(SimulatedBench):
    """Its transmitter dies after `life` readings, and leaves the receiver's noise."""

    def __init__(self, site):
        super().__init__(link := site.link(), rng := np.random.default_rng(0))
        self.life, self.noise = 1e9, lambda: float(link.read_dbm(np.zeros((1, 1), complex), rng)[0, 0])

    def read_dbm(self):
        self.life -= 1
        return super().read_dbm() if self.life > 0 else self.noise()


@pytest.mark.parametrize("readings_into_the_third", [0, 3, 30, 63, None])
def test_it_stops_when_the_transmitter_dies_and_keeps_the_good_sweeps(tmp_path, readings_into_the_third):
    site = real_site(load_scenario("bench", {"codebook.elevations": 2}))
    patterns = PatternFile(dict(zip(site.codebook.names, site.codebook.patterns, strict=True)))
    room = Room(site)

    def move(index):
        room.move_receiver(-35.0 + 14 * index, 0.0, 2.0 + 3 * (index % 2))
        if index == 2 and readings_into_the_third is not None:
            room.life = readings_into_the_third

    recording = Recording(tmp_path / "sweeps.csv", patterns, 2, Route(sweeps=6, positioner=move))
    if readings_into_the_third is None:
        recording.record(room, room)
    else:
        with pytest.raises(BenchRefused, match=r"stopped at sweep 3.*transmitter"):
            recording.record(room, room)
    assert len(recording.log.positions) == (6 if readings_into_the_third is None else 2)


def test_one_pattern_can_be_recorded(tmp_path):
    site = real_site(load_scenario("bench"))
    patterns, room = PatternFile({"a": site.codebook.patterns[9]}), Room(site)
    Recording(tmp_path / "one.csv", patterns, 2, Route(sweeps=2)).record(room, room)
    assert read_recording(tmp_path / "one.csv").power_dbm.shape == (2, 1)


def test_other_conditions_and_a_second_writer_are_refused(lab, monkeypatch):
    monkeypatch.setattr("risfleet.support.files._PATIENCE_S", 0)

    def second_writer(_):
        with pytest.raises(InputError, match="another program is writing"):
            lab.record(3)

    lab.record(1, positioner=second_writer)
    before = lab.table.read_bytes()
    for key, value in ("board.rotation_deg", 180), ("meter.setup", "FREQ:CENT 5GHz"), ("meter.averages", 2):
        with pytest.raises(InputError, match=f"was recorded with .*{key.partition('.')[2]}"):
            lab.record(2, {f"site.lab.{key}": value})
    assert lab.table.read_bytes() == before
    assert len(lab.record(2, {"site.lab.meter.timeout_s": 9}).positions) == 2
    lab.table.unlink()
    assert len(lab.record(1, {"site.lab.meter.averages": 2}).positions) == 1


def test_an_older_table_resumes_and_is_exported(lab, risfleet, tmp_path):
    lab.record(1)
    (tmp_path / "lab.conditions.jsonl").unlink()
    lab.record(2)
    assert "1 sweeps were recorded without" in risfleet("hil", "export", "lab.toml", "--out=out.csv").stderr
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    first = next(row for row in rows if row["sweep"] == "2")
    assert (first["meter"], first["boards"]) == ("risfleet,emulated power meter,0,1", '["OpenSourceRIS 12"]')
    assert (float(first["frequency_hz"]), first["time"][:2], rows[0]["time"]) == (5.53e9, "20", "")
    recorded, sweeps = read_recording(lab.table), read_sweeps(lab.table)
    for suffix in (".npz", ".mat", ".h5") * 2:
        export_recording(recorded, out := tmp_path / f"out{suffix}")
        arrays = read_arrays(out)
        assert np.sort(arrays["power_dbm"]) == pytest.approx(np.sort(sweeps.power_dbm))
        assert json.loads(arrays["conditions"][1])["mounting"][0]["rotation_deg"] == 0
    with pytest.raises(InputError, match="left alone"):
        export_recording(recorded, lab.table)


def test_stored_recordings_open(tmp_path):
    assert read_recording(FORMATS / "1" / "bench.csv").conditions == [{}] * 3
    for path in [*(FORMATS / "1").glob("bench.*"), FORMATS / "2" / "bench.conditions.jsonl"]:
        shutil.copy(path, tmp_path)
    assert read_recording(tmp_path / "bench.csv").conditions[1]["meter_setup"]["query"] == "READ?"


def test_no_output_overwrites_a_file_of_another_kind(lab, risfleet, tmp_path):
    lab.table.write_text("mine")
    model = FORMATS / "1" / "model.onnx"
    for command in (
        ["hil", "test", "--port", "gone", "--junit"],
        ["hil", "test", "lab.toml", "--save-baseline", "--baseline"],
        ["flash", model, "--min-agreement=0", "--save-image"],
        ["flash", model, "--min-agreement=0", "--save-reference"],
    ):
        assert "left alone" in risfleet(*command, "lab.csv", status=2).stderr
    assert lab.table.read_text() == "mine"
    np.savez(tmp_path / "mine.npz", h=np.ones(3))
    with pytest.raises(InputError, match="left alone"):
        write_dataset(load_scenario("four-surfaces"), "any", tmp_path / "mine.npz")


def test_steering_that_is_interrupted_prints_its_steps(lab, risfleet, tmp_path):
    (tmp_path / "sdr.py").write_text(
        "import itertools\nCOUNT = itertools.count()\n"
        "def read():\n    if next(COUNT) == 25:\n        raise KeyboardInterrupt\n    return -50\n"
    )
    lab.path.write_text(lab.path.read_text().partition("meter =")[0] + 'meter.function = "sdr.py:read"')
    done = risfleet("hil", "steer", lab.path, "--repeat=9", "--json", status=130)
    assert len(json.loads(done.stdout)["steps"]) == 2
