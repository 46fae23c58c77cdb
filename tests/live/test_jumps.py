"""Telling a transmitter that was moved from what happens on a healthy link."""

from pathlib import Path

import pandas as pd
import pytest

from risfleet.controller.scenes import site_scene
from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.jumps import JumpWatch
from risfleet.live.links import SceneLink
from risfleet.live.loop import SteeringLoop
from risfleet.live.messages import Orders
from risfleet.live.site_models import SiteModels
from risfleet.live.site_operator import SiteOperator
from risfleet.live.tracking import site_tracker

STILL = {"places": [[10.0, 0.0, 3.0]]}
WALKING = {"places": [[-30.0, 0.0, 3.5], [30.0, 0.0, 3.5]], "speed_m_per_s": 1.0}


@pytest.mark.parametrize(
    ("motion", "alarms"),
    [
        (STILL | {"events": [{"at_s": 3, "transmitter_moves_deg": -10}]}, ["room_changed"]),
        (STILL | {"events": [{"at_s": 3, "blocked_for_s": 1}]}, []),
        (STILL | {"events": [{"at_s": 3, "blocked_for_s": 1}], "blockage_db": 6}, []),
        (STILL | {"events": [{"at_s": 3, "blocked_for_s": 1}], "blockage_db": 2.5}, []),
        (STILL | {"events": [{"at_s": 3, "blocked_for_s": 0.15}]}, []),
        (STILL | {"events": [{"at_s": 3, "gain_db": -40}]}, ["link_lost"]),
        ({"speed_m_per_s": 1.0, "pause_s": [0, 1]}, []),
        ({"speed_m_per_s": 2.0, "pause_s": [0, 1]}, []),
        (WALKING | {"events": [{"at_s": 2, "transmitter_moves_deg": 8}]}, ["room_changed"]),
        (WALKING | {"events": [{"at_s": 2, "transmitter_moves_deg": -8}]}, ["room_changed"]),
    ],
    ids=str,
)
def test_only_a_jump_is_a_changed_room(tmp_path, motion, alarms):
    scenario = load_scenario(Path(__file__).with_name("small.toml"), {"site.calm.motion": motion})
    models = SiteModels("calm", tmp_path)
    with SiteOperator(scenario.site_named("calm"), scenario.live, models, None, fast=True) as site:
        while site.time_s < 9:
            site.step()
        assert [alarm.kind for alarm in site.health().alarms] == alarms


def test_one_probe_that_an_echo_spoils_is_no_jump(tmp_path):
    scenario = load_scenario("atrium", {"seed": 463})  # At 2.3 s, a probe reads 10 dB below its neighbours.
    models = SiteModels("one-bit", tmp_path)
    with SiteOperator(scenario.site_named("one-bit"), scenario.live, models, None, fast=True) as site:
        while site.time_s < 4:
            site.step()
        assert not site.health().alarms


def test_a_receiver_that_the_move_takes_past_the_codebooks_edge_is_still_reached(tmp_path):
    motion = {"places": [[-40.0, 0.0, 3.0]], "events": [{"at_s": 3, "transmitter_moves_deg": 8}]}
    scenario = load_scenario(Path(__file__).with_name("small.toml"), {"site.calm.motion": motion})
    models = SiteModels("calm", tmp_path)
    with SiteOperator(scenario.site_named("calm"), scenario.live, models, tmp_path, fast=True) as site:
        while site.time_s < 9:
            site.step()
            site.tend(Orders())
        assert site.health().pattern == "past the edge"
    log = pd.read_csv(tmp_path / "calm.csv").query("activity == 'tracking'")
    assert log.power_dbm[log.time_s > 7].mean() > log.power_dbm[log.time_s < 3].median() - 1.5
    assert (log.pattern.max() < 12, log.loss_db.iloc[-20:].mean() < -3) == (True, True)


@pytest.mark.parametrize(("stall_s", "has_jumped"), [(0.0, True), (3600.0, False)])
def test_a_jump_while_nothing_was_read_could_be_a_walk(stall_s, has_jumped):
    motion = STILL | {"events": [{"at_s": 3, "transmitter_moves_deg": -10}]}
    site = load_scenario(Path(__file__).with_name("small.toml"), {"site.calm.motion": motion}).site_named(
        "calm"
    )
    loop, watch, found = (
        SteeringLoop(SceneLink(site_scene(site)), site_tracker(site)),
        JumpWatch(site.drawing),
        [],
    )
    for _ in range(120):
        step = loop.step() if (look := watch.next_pattern()) is None else loop.read(look)
        found.append(
            watch.add(step.time_s + stall_s * (step.time_s > 3), step.states, step.power_dbm, step.view)
        )
    assert any(found) == has_jumped
