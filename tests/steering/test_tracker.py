import gc
import tracemalloc
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from risfleet.controller.scenes import site_scene
from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.tracking import site_knowledge
from risfleet.radio.channel import draw_receivers, power_dbm
from risfleet.radio.motion_settings import MotionSettings
from risfleet.radio.scenes import ReplayedSweeps
from risfleet.steering.beam_map import beam_map
from risfleet.steering.pursuit import Pursuit
from risfleet.steering.runner import RecordedSweeps, SimulatedReceivers, run_strategy
from risfleet.steering.searches import Sweep
from risfleet.steering.single import one_by_one
from risfleet.steering.strategy import SiteKnowledge
from risfleet.steering.tracker import Tracker
from risfleet.support.errors import InputError

PLACE = [[10.0, 5.0, 3.0]]
TO_AND_FRO = {"speed_m_per_s": 1.0, "places": [[-35, -8, 3.0], [30, 10, 4.0], [0, -5, 3.0]]}


def site(motion, name="opensourceris", **changes):
    return load_scenario("atrium", {"site.motion": motion} | changes).site_named(name)


@cache
def drawn(name="opensourceris"):
    return Tracker(site_knowledge(site({}, name)))


def track(tracker, scene, seconds, offset_db=0.0, reading_s=0.033):
    """The loss, the view and the pattern of each reading."""
    steps, taken = one_by_one(tracker), []
    pattern = next(steps)
    for time_s in np.arange(1, seconds / reading_s) * reading_s:
        scene.move_to(time_s)
        read, pattern = pattern, steps.send((scene.read_dbm(pattern) + offset_db, time_s))
        taken.append((scene.loss_db(read), tracker.view, read))
    losses_db, views, patterns = zip(*taken, strict=True)
    return np.array(losses_db), views, patterns


@pytest.mark.parametrize("name", ["opensourceris", "three-bit"])
def test_it_follows_a_walker_from_the_drawing_alone(name):
    losses_db, views, _ = track(drawn(name), site_scene(site(TO_AND_FRO, name)), 20)
    assert np.median(losses_db) < 0.4
    assert np.mean(losses_db > 3) < 0.1
    assert np.mean([view.still for view in views]) < 0.2


def test_it_holds_a_still_receiver_and_knows_what_to_expect():
    scene = site_scene(site({"places": PLACE}))
    losses_db, views, _ = track(drawn(), scene, 10)
    assert losses_db[60:].mean() < 0.25
    assert (views[0].state, views[-1].state, views[-1].still) == ("searching", "tracking", True)
    assert views[-1].direction_deg == pytest.approx((10, 5), abs=5)
    assert views[-1].level_dbm == pytest.approx(scene.true_dbm(scene.best_pattern()), abs=0.5)
    assert views[-1].misfit < 1.5


@pytest.mark.parametrize(
    "event",
    [{"at_s": 2, "blocked_for_s": 2}, {"at_s": 4, "transmitter_moves_deg": 20}, {"at_s": 4, "gain_db": 15}],
    ids=lambda event: list(event)[1],
)
def test_it_finds_the_receiver_again(event):
    losses_db, views, _ = track(drawn(), site_scene(site(TO_AND_FRO | {"events": [event]})), 7)
    assert {view.state for view in views[60:150]} > {"tracking"}
    assert np.median(losses_db[165:]) < 1


def test_it_settles_on_a_link_that_has_become_weaker():
    faded = site({"places": PLACE, "events": [{"at_s": 2, "gain_db": -10}]})
    losses_db, views, _ = track(drawn(), site_scene(faded), 18)
    assert views[-1].state == "tracking"
    assert losses_db[-100:].mean() < 0.5


def test_a_meter_that_no_pattern_affects_is_not_taken_for_a_beam():
    scene = site_scene(site({"places": PLACE}))
    scene.read_dbm = lambda _, read=scene.read_dbm: read(scene.best_pattern())
    assert np.mean([view.state == "tracking" for view in track(drawn(), scene, 10)[1]]) < 0.5


def test_the_links_gain_changes_no_choice():
    low, high = (track(drawn(), site_scene(site(TO_AND_FRO)), 2, offset_db)[0] for offset_db in (-20, 20))
    np.testing.assert_array_equal(low, high)


def test_a_slow_meter_still_holds_a_still_receiver():
    assert track(drawn(), site_scene(site({"places": PLACE})), 150, reading_s=1.0)[0][30:].mean() < 1.5


def sweeps_of(measured, count):
    link, rng = measured.link(), np.random.default_rng(0)
    channels = link.draw(draw_receivers(measured.radio, count, rng), rng)
    return power_dbm(measured.radio, channels.fields(link.reflection(measured.codebook.patterns)))


def test_sweeps_correct_a_drawing_and_overrule_a_wrong_one():
    known = drawn("three-bit").site
    sweeps_dbm = sweeps_of(site({}, "three-bit"), 300)
    corrected = Tracker(replace(known, sweeps_dbm=sweeps_dbm))
    assert np.median(track(corrected, site_scene(site(TO_AND_FRO, "three-bit")), 8)[0]) < 0.4
    assert beam_map(corrected.site) is not None
    assert (
        beam_map(replace(known, sweeps_dbm=np.random.default_rng(0).permutation(sweeps_dbm, axis=1))) is None
    )


def drives_dbm(count, rng):
    """Cars that pass 32 beams in no order, each at a speed and a level of its own, over a floor of noise."""
    beams = np.random.default_rng(0).permutation(32)
    peaks = [
        rng.uniform(0.7, 1.4)
        * np.exp(-(((beams - np.arange(0, 32, rng.uniform(0.7, 1.4))[:, None]) / 2.5) ** 2))
        for _ in range(count)
    ]
    powers = np.vstack(peaks) + 0.1
    return 10 * np.log10(powers) + rng.normal(-60, 0.1, powers.shape)


@pytest.mark.parametrize("offset_db", [0, 20, -20])
def test_it_follows_drives_from_sweeps_alone_at_any_gain(offset_db):
    rng = np.random.default_rng(1)
    tracker = Tracker(SiteKnowledge(32, sweeps_dbm=drives_dbm(20, rng), any_pattern=False))
    scene = ReplayedSweeps(drives_dbm(6, rng), None, MotionSettings(), 0)
    assert track(tracker, scene, 15, offset_db)[0][90:].mean() < 1.2  # A random beam loses 8 dB.


@pytest.mark.parametrize("sweeps", [1, 2, 5])
def test_a_handful_of_sweeps_is_enough_for_the_places_that_they_show(sweeps):
    sweeps_dbm = drives_dbm(1, np.random.default_rng(0))[::4][:sweeps]
    tracker = Tracker(SiteKnowledge(32, sweeps_dbm=sweeps_dbm, any_pattern=False))
    assert track(tracker, ReplayedSweeps(sweeps_dbm[-1:], None, MotionSettings(), 0), 3)[0][30:].mean() < 1


@pytest.mark.parametrize("offset_db", [0, 20])
def test_pursuit_needs_few_readings_once_it_knows_where_the_receivers_were(offset_db):
    rng = np.random.default_rng(1)
    pursuit = Pursuit(SiteKnowledge(32, sweeps_dbm=drives_dbm(20, rng), any_pattern=False))
    cars_dbm = np.stack([drives_dbm(5, rng)[:100] for _ in range(2)], axis=1) + offset_db
    found = [run_strategy(pursuit, RecordedSweeps(rows)) for rows in cars_dbm]
    chosen_dbm = np.take_along_axis(cars_dbm, np.array([each.choice.rows for each in found])[..., None], 2)
    assert (cars_dbm.max(axis=2) - chosen_dbm[..., 0]).mean() < 0.2
    assert np.mean([each.readings for each in found]) < 3.5 < found[0].readings.mean()


@pytest.mark.parametrize("sweeps", [1, 2, 5])
def test_pursuit_copes_with_a_handful_of_sweeps_and_needs_one(sweeps):
    sweeps_dbm = drives_dbm(1, np.random.default_rng(0))[::4][:sweeps]
    pursuit = Pursuit(SiteKnowledge(32, sweeps_dbm=sweeps_dbm))
    assert run_strategy(pursuit, RecordedSweeps(sweeps_dbm)).choice.rows.tolist() == [
        *sweeps_dbm.argmax(axis=1)
    ]
    with pytest.raises(InputError, match="needs sweeps"):
        Pursuit(SiteKnowledge(32))


def test_it_leaves_a_side_lobe_that_a_search_has_chosen():
    scene, known = site_scene(site({"places": PLACE}, "three-bit")), drawn("three-bit").site
    directions_deg = np.array(known.codebook.directions_deg)
    beside = np.flatnonzero(np.abs(directions_deg[:, 0] - PLACE[0][0]) > 12)
    side_lobe = min(beside.tolist(), key=scene.loss_db)
    losses_db, _, _ = track(Tracker(known, Sweep(known, np.array([side_lobe]))), scene, 3)
    assert losses_db[0] > 6
    assert np.median(losses_db[30:]) < 0.5


def test_a_standing_receiver_gets_the_best_beam_even_where_the_map_prefers_a_neighbour():
    scenes = [site_scene(site({"places": PLACE}, "two-bit", seed=seed)) for seed in range(100, 106)]
    assert max(np.median(track(drawn("two-bit"), scene, 6)[0][-50:]) for scene in scenes) < 0.3


def test_it_takes_an_echo_when_the_line_of_sight_stays_blocked():
    wall = {"reflectors": [{"side": "right", "distance_m": 1.5, "amplitude": 0.5}]}
    blocked = {"places": PLACE, "blockage_db": 40, "events": [{"at_s": 2, "blocked_for_s": 100}]}
    losses_db, _, _ = track(
        drawn("three-bit"), site_scene(site(blocked, "three-bit", **{"site.room": wall})), 10
    )
    assert np.median(losses_db[-100:]) < 1


def test_it_serves_a_batch_and_never_returns():
    standing, rng = site({}, "three-bit"), np.random.default_rng(0)
    tracker, channels = drawn("three-bit"), standing.link().draw(np.array([[-30.0, 0, 3], [30, 10, 4]]), rng)
    receivers = SimulatedReceivers(standing.link(), channels, standing.codebook.patterns, rng)
    with pytest.raises(InputError, match="must choose within"):
        run_strategy(tracker, receivers, max_readings=60)
    assert [view.direction_deg[0] for view in tracker.views] == pytest.approx([-30, 30], abs=5)


def test_memory_stays_flat():
    scene, steps, sizes = site_scene(site(TO_AND_FRO)), one_by_one(drawn()), []
    pattern = next(steps)
    for reading in range(1, 700):
        scene.move_to(0.033 * reading)
        pattern = steps.send((scene.read_dbm(pattern), scene.time_s))
        if reading == 100:
            tracemalloc.start()
        elif reading in (199, 699):
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000


def test_a_codebook_that_leaves_gaps_is_held_too():
    gaps = {"codebook.azimuths": 6, "codebook.elevations": 1}
    sparse = site({"places": [[15.0, 3, 3]]}, "two-bit", **gaps)
    losses_db, views, _ = track(Tracker(site_knowledge(sparse)), site_scene(sparse), 6)
    assert (np.mean(losses_db[60:] > 3) < 0.1, views[-1].state) == (True, "tracking")
