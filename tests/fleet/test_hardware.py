"""The commands for a real site, against an emulated board on a pty and an emulated meter on a socket."""

import json
import subprocess
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import warm_start

from risfleet.controller.collecting import Route
from risfleet.controller.steering import steer
from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.faults import Faults
from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.firmware_sim.power_meter import MeterServer
from risfleet.firmware_sim.smp_board import EmulatedSmpBoard
from risfleet.fleet.bench.collect import collect, patterns_to_record
from risfleet.fleet.bench.emulation import board_shape, emulated_meter, site_for_board
from risfleet.fleet.bench.hardware import open_bench, real_site, recorded_sweeps_dbm, steer_bench
from risfleet.fleet.scenario_files import load_scenario, scenario_text
from risfleet.hil.bench_check import BenchRefused
from risfleet.hil.drivers import open_board
from risfleet.hil.positioners import open_positioner
from risfleet.hil.recording import Recording
from risfleet.models.runtime import Classifier
from risfleet.radio.sweeps import read_sweeps
from risfleet.support.arrays import states_to_hex
from risfleet.support.errors import HardwareError, InputError

# The room differs from the scenario's drawing, and the controller is told none of it.
FLAWS = {"transmitter_error_deg": 3.0, "stuck_share": 0.05, "phase_error_deg": 15.0, "leakage_db": -25.0}
SMALL = {
    "codebook.azimuths": 16,
    "codebook.elevations": 2,
    "observation.probes": 4,
    "observation.search_passes": 1,
    "site.two-bit.train_samples": 50,
    "site.three-bit.train_samples": 50,
}


@pytest.fixture
def lab(tmp_path):
    """Starts the emulators, and writes the built-in `bench` scenario, pointed at them, as bench.toml."""
    with ExitStack() as stack:

        def start(meter_fault=None, room=None, **faults):
            board = EmulatedOpenSourceRis(boot_s=0.02)
            room = room or load_scenario("beams", {"site.opensourceris.impairments": FLAWS, "seed": 7})
            meter = emulated_meter(board, site_for_board(room, shape=board.surface), meter_fault)
            port = stack.enter_context(Emulator(board, link=tmp_path / "ris", faults=Faults(**faults))).port
            resource = stack.enter_context(MeterServer(meter)).resource
            text = scenario_text("bench").replace('"socket://127.0.0.1:5024"', json.dumps(port))
            text = text.replace("# probes =", "probes =").replace("# checks =", "checks =")
            (path := tmp_path / "bench.toml").write_text(
                text.replace("TCPIP::127.0.0.1::5025::SOCKET", resource)
            )
            return SimpleNamespace(board=board, meter=meter, resource=resource, path=path)

        yield start


def as_options(changes):
    return [f"--set={key}={value}" for key, value in changes.items()]


class Unwired:
    """The lab's meter, reading through a pattern with no line between, which is twenty times as quick."""

    def __init__(self, lab):
        self._board, self.read_dbm = lab.board, lab.meter.read_dbm

    def set_pattern(self, states):
        self._board.receive(b"!0x%s\n" % states_to_hex(states).encode())


def test_collect_run_steer(lab, risfleet, tmp_path):
    lab = lab()
    lab.path.write_text(lab.path.read_text().rpartition("[[site]]")[0])
    changes = {
        "observation.search_passes": 2,
        "training.rounds": 20,
        "training.evaluations": 0,
        "alone.rounds": 0,
    }
    changes |= {"fine_tuning.simulated_sweeps": 8000, "fine_tuning.rounds": 400}
    options = as_options(changes | {"site.two-bit.train_samples": 1000, "site.two-bit.test_samples": 20})
    mover = "--positioner", lab.resource, "--move", "SIM:NEXT"
    risfleet("hil", "collect", "bench.toml", "--sweeps", 2, *mover, *options)
    scenario, unwired = load_scenario(lab.path), Unwired(lab)
    site, route = real_site(scenario), Route(sweeps=150, positioner=lambda _: lab.meter.execute("SIM:NEXT"))
    Recording(site.settings.data, patterns_to_record(scenario, site), 2, route).record(unwired, unwired)
    risfleet("run", "bench.toml", "--out", "run", *options)
    summary = json.loads((tmp_path / "run" / "summary.json").read_text())
    assert [site["name"] for site in summary["sites"]] == ["bench", "two-bit"]

    shown = json.loads(
        risfleet("hil", "steer", "bench.toml", "--model", "run/sites/bench.onnx", "--json").stdout
    )
    assert shown["hex"] == "0x" + np.packbits(lab.board.states).tobytes().hex().upper()

    site, model = real_site(load_scenario(lab.path)), Classifier.load(tmp_path / "run/sites/bench.onnx")
    with open_bench(site) as bench:
        swept, before = steer_bench(site, bench, "sweep"), lab.meter.measurements
        readings = steer_bench(site, bench, model).readings
    assert lab.meter.measurements - before == readings <= swept.readings / 10
    losses_db = []
    for _ in range(200):
        lab.meter.execute("SIM:NEXT")
        assert steer(model, unwired, unwired).readings == readings
        # A full sweep without noise, which no real one can beat.
        best_dbm = max(map(lab.meter.noise_free_dbm, site.codebook.patterns))
        losses_db.append(best_dbm - lab.meter.noise_free_dbm())
    print(f"{readings} of {swept.readings} readings lose {np.mean(losses_db):.2f} dB on average")
    assert np.mean(losses_db) <= 0.5


def test_every_recorded_reading_is_right_on_a_faulty_line(lab, tmp_path):
    room = load_scenario("beams", {"radio.reading_noise_db": -150})
    lab = lab(room=room, garble=0.02, drop=0.01, reset=0.01, unplug=0.003, unplug_s=0.05)
    scenario = load_scenario(lab.path, SMALL)
    site, true_dbm = real_site(scenario), []
    patterns = patterns_to_record(scenario, site).patterns

    def move(azimuth_deg):
        lab.meter.move_receiver(azimuth_deg)
        true_dbm.append([lab.meter.noise_free_dbm(states) for states in patterns.values()])

    collect(scenario, site, Route([(-20.0,), (0.0,), (20.0,), (40.0,)], positioner=move), check=False)
    sweeps = read_sweeps(tmp_path / "bench.csv")
    assert sweeps.patterns == list(patterns)
    assert sweeps.power_dbm == pytest.approx(np.array(true_dbm), abs=0.02)


def test_a_killed_recording_resumes(lab, risfleet, tmp_path):
    lab()
    table, arguments = tmp_path / "bench.csv", ["hil", "collect", "bench.toml", *as_options(SMALL)]
    command = [*arguments, "--pause-s=0", "--sweeps=10000"]
    with warm_start.start(*command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        said = ""
        while "sweep 3/10000 saved" not in said:
            said += next(process.stderr)
        process.kill()
    assert "10000 will take about" in said
    finished = table.read_bytes().partition(b"\n4,")[0]

    report = json.loads(risfleet(*arguments, "--json", input="\n\nq\n").stdout)
    assert report["added"] == 2
    assert table.read_bytes().startswith(finished)
    assert len(read_sweeps(table).power_dbm) == report["sweeps"] >= 5


@pytest.mark.parametrize(
    ("fault", "changes", "cause"),
    [
        ("max-hold", {}, "carry over.*max-hold"),
        ("lag", {}, "carry over from the pattern before"),
        ("deaf", {}, "do not depend on the pattern.*transmitter"),
        (None, {"site.bench.meter.each_reading": []}, "do not depend on the pattern.*each_reading"),
    ],
)
def test_a_spoilt_bench_is_refused(lab, tmp_path, fault, changes, cause):
    scenario = load_scenario(lab(fault).path, SMALL | changes)
    with pytest.raises(BenchRefused, match=cause):
        collect(scenario, real_site(scenario), Route(sweeps=1))
    assert not (tmp_path / "bench.csv").exists()


def test_a_second_real_site_records_the_probes_of_the_first(lab):
    lab = lab()
    second = (
        '\n[[site]]\nname = "b"\nsurface = "opensourceris"\ndata = "b.csv"\n[site.board]\nport = "COM9"\n'
    )
    lab.path.write_text(lab.path.read_text() + second)
    scenario = load_scenario(lab.path, SMALL)
    first = patterns_to_record(scenario, scenario.site_named("bench"))
    collect(scenario, scenario.site_named("bench"), Route(sweeps=1), check=False)
    later = load_scenario(lab.path, SMALL | {"seed": 5})
    assert patterns_to_record(later, later.site_named("b")).probes == first.probes != {}
    with pytest.raises(InputError, match="pick one with --site: bench, b"):
        real_site(later)
    moved = load_scenario(lab.path, SMALL | {"site.bench.transmitter_azimuth_deg": 10})
    with pytest.raises(InputError, match="other patterns"):
        collect(moved, moved.site_named("bench"), Route(sweeps=2))


def test_a_labs_own_patterns_and_positioner(lab, risfleet, tmp_path):
    lab = lab()
    stripes = {"off": "0" * 64, "on": "F" * 64, "thin": "A" * 64, "thick": "C" * 64}
    (tmp_path / "mine.json").write_text(
        json.dumps([{"ID": name, "HEX": bits} for name, bits in stripes.items()])
    )
    (tmp_path / "route.csv").write_text("azimuth\n-30\n12.5\n")
    (tmp_path / "table.py").write_text("def turn(azimuth):\n    print('at', azimuth)\n")
    lab.meter.move_receiver(-30, -10)
    options = ["--positions=route.csv", "--positioner=table.py:turn", "--set=site.bench.patterns=mine.json"]
    done = risfleet("hil", "collect", "bench.toml", "--json", *options)
    assert json.loads(done.stdout)["sweeps"] == 2
    assert "at 12.5" in done.stderr
    assert set(read_sweeps(tmp_path / "bench.csv").patterns) == set(stripes)


@pytest.mark.parametrize("rotation_deg", [0, 90])
def test_searches_find_the_receiver_however_the_board_is_mounted(lab, rotation_deg):
    changes = {"site.bench.board.rotation_deg": rotation_deg, "radio.reading_noise_db": -80}
    lab = lab(room=load_scenario("bench", changes))
    site = real_site(load_scenario(lab.path, changes))
    lab.meter.move_receiver(20, 5)
    all_off_dbm = lab.meter.noise_free_dbm()
    with open_bench(site) as bench:
        swept, greedy = (steer_bench(site, bench, search) for search in ("sweep", "greedy"))
    assert site.codebook.directions_deg[int(swept.pattern)] == pytest.approx((20, 5), abs=6)
    assert (swept.readings, greedy.readings) == (256, 273)
    assert lab.meter.noise_free_dbm() > max(all_off_dbm + 15, swept.power_dbm - 2)


def test_a_board_that_is_not_the_sites_surface(lab):
    site = real_site(load_scenario(lab().path, {"site.bench.surface.columns": 32}))
    with pytest.raises(InputError, match=r"has 16 × 32 elements.*board has 16 × 16"), open_bench(site):
        pass


def test_no_sweep_is_recorded_where_the_positioner_refused_to_go(lab, tmp_path):
    lab = lab()
    lab.meter.execute("AN EARLIER MISTAKE")
    scenario = load_scenario(lab.path, SMALL)
    with (
        open_positioner(lab.resource, "SIM:POS {0}") as move,
        pytest.raises(HardwareError, match=r"refused.*400"),
    ):
        collect(scenario, real_site(scenario), Route([(10.0,), (400.0,)], positioner=move), check=False)
    assert len(read_sweeps(tmp_path / "bench.csv").power_dbm) == 1


def test_a_positioner_need_not_report_errors(lab, monkeypatch):
    monkeypatch.setattr("risfleet.hil.positioners._STATUS_TIMEOUT_S", 0.1)
    lab = lab()
    execute = lab.meter.execute
    lab.meter.execute = lambda line: None if "ESR" in line else execute(line)
    with open_positioner(lab.resource, "SIM:POS {0}") as move:
        move(12.0)
    assert lab.meter.receiver[0] == 12


def test_a_mistyped_search_is_refused(lab):
    site = real_site(load_scenario(lab().path))
    with open_bench(site) as bench, pytest.raises(InputError, match="did you mean 'sweep'"):
        steer_bench(site, bench, "swep")


def test_a_meter_of_the_other_kind_overrules_the_scenarios(lab, risfleet, tmp_path):
    lab()
    (tmp_path / "sdr.py").write_text("def read():\n    return -42.0\n")
    assert "-42.00 dBm" in risfleet("meter", "read", "bench.toml", "--function", "sdr.py:read").stdout


def test_an_smp_board_takes_the_surface_of_the_meters_site():
    scenario = load_scenario("bench", {"radio.reading_noise_db": -80})
    site = site_for_board(scenario, "two-bit")
    with FlashFile(surface=board_shape(site)) as file:
        meter = emulated_meter(device := EmulatedSmpBoard(file), site)
        with Emulator(device) as emulator, open_board(emulator.port, "smp") as board:
            board.set_pattern(site.codebook.patterns[77])
    assert meter.noise_free_dbm() == meter.noise_free_dbm(site.codebook.patterns[77])
    with pytest.raises(InputError, match="one board of 16 × 16"):
        site_for_board(scenario, "two-bit", EmulatedOpenSourceRis.surface)


@pytest.mark.parametrize("kind", ["opensourceris", "smp"])
def test_the_emulated_bench_from_the_command_line(risfleet, kind):
    command = ["board", "sim", kind, "--tcp=0", "--meter=0"]
    with warm_start.start(*command, stdout=subprocess.PIPE, text=True) as process:
        try:
            (_, port), (_, resource) = next(process.stdout).split(), next(process.stdout).split()
            read = ["meter", "read", "--resource", resource, "--query", "READ?", "--json"]
            (all_off_dbm,) = json.loads(risfleet(*read).stdout)["power_dbm"]
            beam = ["--angle=0", "--transmitter=-30,-10", "--pitch-mm=20,13"]
            risfleet("board", "set", "--port", port, "--driver", kind, "--baud=57600", *beam)
            assert json.loads(risfleet(*read).stdout)["power_dbm"][0] > all_off_dbm + 15
        finally:
            process.terminate()


def test_bayes_steers_a_new_board_and_then_uses_its_sweeps(lab, risfleet, tmp_path):
    lab = lab()
    shown = json.loads(
        risfleet("hil", "steer", "bench.toml", "--search=bayes", "--repeat=3", "--json").stdout
    )
    assert sum(step["readings"] for step in shown["steps"]) == lab.meter.measurements < 3 * 40
    assert not (tmp_path / "bench.csv").exists()
    best_dbm = max(map(lab.meter.noise_free_dbm, real_site(load_scenario(lab.path)).codebook.patterns))
    assert best_dbm - lab.meter.noise_free_dbm() < 1.5

    lab.meter.move_receiver(10, -20)  # On a beam of the smaller codebook.
    for sweeps in (1, 4):
        scenario = load_scenario(lab.path, SMALL)
        collect(scenario, real_site(scenario), Route(sweeps=sweeps), check=False)
        site = real_site(scenario)
        assert recorded_sweeps_dbm(site).shape == (sweeps, 32)
        with open_bench(site) as bench:
            assert steer_bench(site, bench, "bayes").readings < 20
        assert max(map(lab.meter.noise_free_dbm, site.codebook.patterns)) - lab.meter.noise_free_dbm() < 1.5
