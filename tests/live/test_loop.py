import json
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import warm_start

from risfleet.controller.scenes import site_scene
from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.firmware_sim.power_meter import MeterServer
from risfleet.fleet.bench.emulation import emulated_meter
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario, scenario_text
from risfleet.live.bench_tracking import track_bench
from risfleet.live.links import SceneLink
from risfleet.live.loop import SteeringLoop
from risfleet.live.tracking import site_knowledge, site_tracker
from risfleet.models.runtime import Classifier
from risfleet.steering.searches import Sweep
from risfleet.support.errors import HardwareError, InputError

STANDING = {"places": [[10.0, 5.0, 3.0]]}


def site(motion=STANDING, **changes):
    return load_scenario("atrium", {"site.motion": motion} | changes).site_named("two-bit")


@pytest.fixture(scope="module")
def tracker():
    return site_tracker(site())


def steps(loop, count):
    return [loop.step() for _ in range(count)]


class FakeClock:
    now_s = 50.0

    def monotonic(self):
        return self.now_s

    def sleep(self, seconds):
        self.now_s += seconds


def test_every_reading_is_scored_and_a_lent_one_is_not_seen(tracker):
    loop = SteeringLoop(SceneLink(site_scene(site())), tracker)
    taken = [*steps(loop, 60), *(loop.read(np.int64(row)) for row in range(40)), *steps(loop, 20)]
    assert [step.time_s for step in taken] == pytest.approx(0.033 * np.arange(1, 121))
    assert loop.score.loss_db == pytest.approx(np.mean([step.loss_db for step in taken]))
    assert loop.score.outage_share == pytest.approx(np.mean([step.loss_db > 3 for step in taken]))
    assert [(step.pattern, step.view) for step in taken[60:100]] == [(row, None) for row in range(40)]
    assert np.median([step.loss_db for step in taken[100:]]) < 0.5


def test_a_new_tracker_takes_over_with_no_search(tracker):
    loop = SteeringLoop(SceneLink(site_scene(site())), tracker)
    steps(loop, 60)
    loop.swap(site_tracker(site()))
    after = steps(loop, 30)
    assert max(step.loss_db for step in after) < 3
    assert {step.view.state for step in after} == {"tracking"}


def test_a_search_runs_again_and_again():
    known = site_knowledge(site())
    loop = SteeringLoop(SceneLink(site_scene(site())), Sweep(known, np.array([3, 178])))
    assert [step.pattern for step in steps(loop, 6)] == [3, 178, 178] * 2


def test_a_failed_reading_is_taken_again(tracker):
    link, asked = SceneLink(site_scene(site())), []

    class Flaky:
        def read(self, pattern):
            asked.append(pattern)
            if len(asked) == 30:
                raise HardwareError("no answer")
            return link.read(pattern)

    loop = SteeringLoop(Flaky(), tracker)
    with pytest.raises(HardwareError):
        steps(loop, 30)
    assert loop.step().loss_db < 3
    assert asked[-1] is asked[-2]


def test_on_a_real_clock_a_stall_is_scored_with_the_pattern_that_was_held():
    clock, walker = FakeClock(), site({"speed_m_per_s": 1.0, "places": [[-30, 0, 3], [40, 0, 3]]})
    link = SceneLink(site_scene(walker), clock)
    best = link.scene.best_pattern()
    assert (link.read(best).time_s, clock.now_s) == pytest.approx((0.033, 50.033))
    clock.now_s += 3
    assert link.read(best).time_s == pytest.approx(clock.now_s - 50)
    assert link.score.seconds == pytest.approx(3.04, abs=0.04)
    assert 0.7 < link.score.outage_share < 0.95


def test_a_model_does_the_search_and_another_sites_model_is_refused():
    small = {"codebook.azimuths": 12, "codebook.elevations": 1, "radio.receiver_elevation_deg": [0, 0]}
    small |= {"observation.probes": 5, "observation.checks": 2, "observation.search_passes": 1}
    small |= {"training.rounds": 20, "fine_tuning.rounds": 0, "alone.rounds": 0, "site.test_samples": 10}
    scenario = load_scenario(
        "atrium", small | {"site.train_samples": 200, "site.motion": {"places": [[10, 0, 3]]}}
    )
    scenario = scenario.model_copy(
        update={
            "site": scenario.site[1:3],
            "training": scenario.training.model_copy(update={"sites_per_round": 2}),
        }
    )
    own, other = (Classifier(each.model) for each in run_in_memory(scenario).sites.values())
    served = scenario.sites()[0]
    taken = steps(SteeringLoop(SceneLink(site_scene(served)), site_tracker(served, own)), 60)
    assert np.array_equal([step.states for step in taken[:5]], own.card.probe_patterns)
    assert np.sort([step.loss_db for step in taken[20:]])[:-4].mean() < 0.2  # A few check for a side lobe.
    with pytest.raises(InputError, match="does not carry the patterns of site two-bit"):
        site_tracker(served, other)


def test_a_site_with_neither_surface_nor_sweeps_is_told_what_it_needs(tracker):
    with pytest.raises(InputError, match="needs the site's `surface`, or sweeps"):
        type(tracker)(replace(tracker.site, drawing=None))


@pytest.fixture
def bench(tmp_path, request):
    """bench.toml, with an emulated board and a meter whose receiver stands in the mild room."""
    board = EmulatedOpenSourceRis()
    scenario = load_scenario("bench", {"site.room": "mild", "site.motion": STANDING})
    meter = emulated_meter(board, scenario.site_named("bench"), getattr(request, "param", None))
    with Emulator(board) as emulator, MeterServer(meter) as server:
        text = scenario_text("bench").replace("socket://127.0.0.1:5024", emulator.port)
        (tmp_path / "bench.toml").write_text(text.replace("TCPIP::127.0.0.1::5025::SOCKET", server.resource))
        yield meter


def test_hil_track_needs_no_data_logs_and_stops_at_a_signal_with_the_beam_set(bench, tmp_path):
    command = ["hil", "track", "bench.toml", "--log", "log.csv"]
    with warm_start.start(*command, cwd=tmp_path, stdout=subprocess.PIPE, encoding="utf-8") as process:
        try:
            assert any("still" in line for line in process.stdout)
            if sys.platform == "win32":
                return
            process.send_signal(signal.SIGTERM)
            assert "stays set" in process.communicate(timeout=60)[0]
        finally:
            process.kill()
    log = pd.read_csv(tmp_path / "log.csv")
    assert (process.returncode, log.activity.iloc[0], log.activity.iloc[-1]) == (0, "searching", "tracking")
    scene = site_scene(load_scenario("bench", {"site.room": "mild", "site.motion": STANDING}).sites()[0])
    assert bench.noise_free_dbm() > scene.true_dbm(scene.best_pattern()) - 1


def test_hil_track_ends_by_itself_with_json(bench, risfleet):
    tracked = json.loads(risfleet("hil", "track", "bench.toml", "--duration-s", 0.3, "--json").stdout)
    assert tracked["seconds"] >= 0.3
    assert tracked["readings"] == bench.measurements


@pytest.mark.parametrize("bench", ["max-hold"], indirect=True)
def test_hil_track_refuses_a_meter_in_max_hold(bench, tmp_path):
    with pytest.raises(HardwareError, match="max-hold"):
        track_bench(load_scenario(tmp_path / "bench.toml").sites()[0], duration_s=30)
