"""The radio tests as a lab runs them, on emulated benches."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import warm_start
from typer.testing import CliRunner

import risfleet
from risfleet.cli.main import app
from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.firmware_sim.power_meter import MeterServer
from risfleet.firmware_sim.surface_faults import SurfaceFaults
from risfleet.fleet.bench.collect import patterns_to_record
from risfleet.fleet.bench.emulation import emulated_meter
from risfleet.fleet.bench.radio_test import RadioTest
from risfleet.fleet.bench.site_bench import emulated_site_bench
from risfleet.fleet.scenario_files import load_scenario
from risfleet.hil.radio_checks import Baseline
from risfleet.radio.calibration import Calibration
from risfleet.support.errors import InputError, RisfleetError

FORMATS = Path(__file__).parents[1] / "formats/2"
SCENARIO = """
[radio]
frequency_hz = 5.53e9
transmitter_elevation_deg = -10.0
receiver_azimuth_deg = [-50.0, 50.0]
receiver_elevation_deg = [-20.0, 20.0]
reading_noise_db = -48.0
[codebook]
azimuths = 11
elevations = 3
azimuth_deg = [-50.0, 50.0]
elevation_deg = [-20.0, 20.0]
[observation]
probes = 3
checks = 1
search_passes = 1
[[site]]
name = "lab"
surface = "opensourceris"
transmitter_azimuth_deg = -30.0
room = "mild"
data = "lab.csv"
board = { port = "PORT" }
meter = { resource = "METER", query = "READ?" }
"""


class Direct:
    """An emulated board and its meter, with no line between."""

    def __init__(self, site, *faults):
        self.states = np.zeros(site.panel.elements, np.uint8)
        self.meter = emulated_meter(self, site, surface_faults=SurfaceFaults.from_options(faults))
        self.read_dbm = self.meter.read_dbm

    def set_pattern(self, states):
        self.states = states


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (path := tmp_path / "lab.toml").write_text(SCENARIO)
    return path


@pytest.fixture
def serve(scenario, tmp_path):
    """Starts a board, on a pty where there are any, and a meter on a socket. The scenario then names both."""
    with ExitStack() as stack:

        def start(*faults, **changes):
            stack.close()
            board, site = EmulatedOpenSourceRis(), load_scenario(scenario, changes).site_named("lab")
            meter = emulated_meter(board, site, surface_faults=SurfaceFaults.from_options(faults))
            link = None if sys.platform == "win32" else tmp_path / "board"
            port = stack.enter_context(Emulator(board, link=link)).port
            resource = stack.enter_context(MeterServer(meter)).resource
            scenario.write_text(SCENARIO.replace("PORT", port).replace("METER", resource))
            return board, meter, resource

        yield start


def hil(*words, status=0):
    done = CliRunner().invoke(app, ["hil", *map(str, words), "--json"])
    failure = done.exception
    assert (failure.exit_status if isinstance(failure, RisfleetError) else done.exit_code) == status, failure
    return json.loads(done.stdout) if done.stdout else str(failure)


def test_a_diagnosis_names_a_register_and_its_calibration_is_used(scenario, serve):
    board, meter, _ = serve("shift_register=10,element=200,phase_error_deg=35")
    beam_dbm = hil("steer", scenario)["power_dbm"]
    held = board.states
    found = hil("diagnose", scenario, "--save", status=1)
    assert found["dead"] == sorted([200, *range(132, 256, 16)])
    assert found["failed_groups"] == ["the shift register of column 5, rows 9 to 16"]
    assert found["readings"] <= 2048
    assert "column 5, rows 9 to 16" in Path(found["report"]).read_text("utf-8")
    assert np.array_equal(board.states, held)

    free = hil("steer", scenario, "--search", "free")
    assert free["readings"] < 200
    assert free["power_dbm"] > hil("steer", scenario)["power_dbm"] > beam_dbm + 0.5

    site = load_scenario(scenario).site_named("lab")
    assert not site.drawing.line_of_sight(np.array([[0, 0, 3.0]])).h[0, found["dead"]].any()
    meter.move_receiver(30, 20, 4)
    books = site.codebook.patterns, site.uncalibrated.codebook.patterns
    calibrated_dbm, plain_dbm = (max(map(meter.noise_free_dbm, book)) for book in books)
    assert calibrated_dbm > plain_dbm + 0.5
    assert np.array_equal(patterns_to_record(load_scenario(scenario), site).codebook, books[0])
    for key, value in {"radio.frequency_hz": 5.2e9, "site.lab.board.rotation_deg": 180}.items():
        with pytest.raises(InputError, match="makes a new one"):
            _ = load_scenario(scenario, {key: value}).site_named("lab").codebook


def test_hil_test_holds_a_bench_to_its_baseline(scenario, serve):
    serve()
    assert "--save-baseline" in hil("test", scenario, status=2)
    assert hil("test", scenario, "--save-baseline")["passed"]
    serve("gain_db=-3")
    assert not hil("test", scenario, "--junit", "junit.xml", status=1)["passed"]
    cases = {
        case.get("name"): case.find("failure") for case in ElementTree.parse("junit.xml").iter("testcase")
    }
    assert [name for name, failure in cases.items() if failure is not None] == ["gain"]
    assert "dB below the baseline; all elements have changed alike" in cases["gain"].get("message")
    assert "walking bits" in cases


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    (path := tmp_path_factory.mktemp("baseline") / "lab.toml").write_text(SCENARIO)
    site, stored = load_scenario(path).site_named("lab"), path.with_name("baseline.json")
    RadioTest(site, stored, save=True).by_radio(bench := Direct(site, "element=7"), bench)
    return site, stored


@pytest.mark.parametrize(
    ("fault", "check", "cause"),
    [
        ("seed=1", None, ""),
        ("element=30", "elements", "1 dead element: row 2 column 15"),
        ("row=3", "elements", "16 dead elements: row 3"),
        ("rotation_deg=180", "mounting", "upside down"),
        ("rotation_deg=270", "mounting", "turned by a quarter"),
        ("mirrored=true", "mounting", "mirrored"),
        ("stuck=1", "signal", "do not depend on the pattern"),
    ],
)
def test_the_first_check_to_fail_names_the_cause(baseline, fault, check, cause):
    bench = Direct(baseline[0], "element=7", fault)
    bench.read_dbm()
    failed = [result for result in RadioTest(*baseline).by_radio(bench, bench) if result.outcome == "failed"]
    assert (failed[0].name if failed else None) == check
    assert not failed or cause in failed[0].detail


def test_a_dead_tile_is_named_by_its_port(scenario):
    tiles = [{"port": "left"}, {"port": "right", "column": 2, "rotation_deg": 180}]
    surface = {"rows": 8, "columns": 16, "pitch_wavelengths": 0.5, "bits": 2}
    site = load_scenario(scenario, {"site.lab.board": {"tiles": tiles}, "site.lab.surface": surface}).sites()[
        0
    ]
    with emulated_site_bench(site, "smp", SurfaceFaults(column=tuple(range(9, 17)))) as bench:
        assert str(bench.diagnose()) == "64 dead elements: the board on right"


@pytest.mark.parametrize("turning", [["SIM:AZ {0}"], ["SIM:TURN {0}", "--turntable", 0]])
def test_measured_beams_are_the_simulators(scenario, serve, turning):
    *_, resource = serve(**{"site.lab.room": "empty", "radio.scatterers": 0})
    tuning = [
        "--ghz",
        "5.3,5.8",
        "--tune",
        "FREQ:CENT {0}",
        "--source",
        resource,
        "--source-tune",
        "SIM:FREQ {0}",
    ]
    moving = ["--angles", "-30:50:2", "--positioner", resource, "--move", *turning]
    beams = hil("pattern", scenario, "--steer", 10, "--readings", 2, *moving, *tuning, "--out", "out")[
        "beams"
    ]
    for beam in beams:
        for key, slack in {"direction_deg": 0.3, "width_deg": 0.5, "side_lobe_db": 1}.items():
            assert beam["measured"][key] == pytest.approx(beam["simulated"][key], abs=slack)
    assert abs(beams[0]["measured"]["direction_deg"] - beams[1]["measured"]["direction_deg"]) > 1.5
    again = hil("pattern", scenario, "--table", "out/pattern.csv", *turning[1:])["beams"]
    assert again[1]["measured"] == pytest.approx(beams[1]["measured"], abs=0.01)
    assert again[1]["simulated"] == beams[1]["simulated"]
    assert "earlier measurement" in hil("pattern", scenario, *moving, "--out", "out", status=2)


def test_a_real_turntables_data_is_drawn_over_the_simulation(scenario, shared_data):
    folder = shared_data / "measured"
    changes = {
        "radio.frequency_hz": 5.5e9,
        "site.lab-2m.surface": "opensourceris",
        "site.lab-2m.patterns": folder / "patterns.json",
        "site.lab-2m.transmitter_azimuth_deg": 26.6,
    }
    options = [word for key, value in changes.items() for word in ("--set", f"{key}={value}")]
    geometry = ["--turntable", 26.6, "--zero-deg", 90, "--distance-m", 2.24]
    found = hil("pattern", folder / "measured.toml", "--site", "lab-2m", "--pattern", 2, *options, *geometry)
    for key, slack in {"direction_deg": 3, "width_deg": 1}.items():
        assert found["beams"][0]["measured"][key] == pytest.approx(
            found["beams"][0]["simulated"][key], abs=slack
        )
    assert Path(found["report"]).read_text("utf-8").count('class="line"') == 2

    columns = 'site.lab.columns=["position", "position", "pattern", "frequency", "power_dbm"]'
    (beam,) = hil("pattern", scenario, "--table", folder / "chamber_1m.csv", "--set", columns)["beams"]
    assert (beam["pattern"], beam["frequency_hz"], beam["simulated"]) == ("2", 5.5e9, None)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["test"], "--port PORT"),
        (["test", "--port", "none", "--save-baseline"], "need a SCENARIO"),
        (["diagnose", "bench", "--save"], "copy of the built-in"),
        (["pattern", "lab.toml"], "give a --positioner"),
        (["pattern", "lab.toml", "--pause-s", 1, "--angles", "0:1e9:1"], "3,601 angles"),
        (["pattern", "lab.toml", "--pause-s", 1, "--ghz", "5.5"], "--source"),
        (["pattern", "lab.toml", "--pause-s", 1, "--ghz", "2.4", "--tune", "F {0}"], "in that band"),
    ],
)
def test_bad_usage_is_refused_before_any_port_is_opened(scenario, words, message):
    assert message in hil(*words, status=2)


USERS_TESTS = """
def test_the_meter_reads_this_board(ris_board, ris_meter, ris_bench):
    steered = ris_bench.steer()
    assert (ris_board.read_pattern() == steered.states).all()
    ris_board.set_pattern([0] * 256)
    assert ris_meter.read_dbm() < steered.power_dbm - 6
    print("emulated" if ris_bench.emulator else "real")
"""


def test_the_fixtures_are_emulated_by_default_and_real_by_option(scenario, serve):
    Path("test_mine.py").write_text(USERS_TESTS)
    board, meter, _ = serve()
    for options, kind in (([], "emulated"), ([f"--ris-scenario={scenario}"], "real")):
        done = warm_start.run("-s", "test_mine.py", *options, module="pytest")
        assert done.returncode == 0, done.stdout
        assert kind in done.stdout
        assert bool(meter.measurements) == (kind == "real")
    assert not board.states.any()
    assert risfleet.diagnose(scenario).passed


def test_stored_files_open():
    panel = risfleet.load_scenario("bench").site_named("two-bit").panel
    assert np.flatnonzero(
        Calibration.read(FORMATS / "calibration.json", panel, "").factors == 0
    ).tolist() == [7]
    assert Baseline.read(FORMATS / "baseline.json", panel, "").dead == (7,)
