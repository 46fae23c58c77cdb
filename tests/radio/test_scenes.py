import numpy as np
import pytest

from risfleet.controller.scenes import site_scene
from risfleet.firmware_sim.power_meter import EmulatedMeter
from risfleet.fleet.scenario import Scenario
from risfleet.fleet.scenario_files import load_scenario
from risfleet.radio.room import receiver_points
from risfleet.support.errors import InputError

PLACE = [[10.0, 5.0, 3.0]]


def site(**motion):
    return load_scenario("atrium", {"site.motion": motion} if motion else {}).sites()[0]


def along(scene, times_s, value):
    values = []
    for time_s in times_s:
        scene.move_to(time_s)
        values.append(value(scene))
    return np.array(values)


def best_dbm(scene):
    return scene.true_dbm(scene.best_pattern())


def test_the_atriums_receivers_walk_at_one_metre_a_second_and_pause_within_their_ranges():
    receivers = along(site_scene(site()), np.arange(0, 200, 0.1), lambda scene: scene.receiver)
    speeds = np.linalg.norm(np.diff(receiver_points(receivers), axis=0), axis=1) / 0.1
    assert speeds.max() == pytest.approx(1)
    assert 0.3 < np.mean(speeds == 0) < 0.65
    places = receivers[1:][speeds == 0]
    assert (places >= [-42, -12, 2.8]).all()
    assert (places <= [42, 12, 4.5]).all()


def test_what_happens_does_not_depend_on_when_it_is_read():
    walker = site(speed_m_per_s=1.0, blockage_every_s=2.0, events=[{"at_s": 3, "transmitter_moves_deg": 8}])
    often, seldom = (along(site_scene(walker), np.arange(0, 20, step), best_dbm) for step in (0.25, 5))
    np.testing.assert_array_equal(often[::20], seldom)


def test_the_loss_is_against_the_codebooks_best_for_an_index_or_states():
    standing = site(places=PLACE)
    scene, patterns = site_scene(standing), standing.codebook.patterns
    losses_db = np.array([scene.loss_db(index) for index in range(len(patterns))])
    assert losses_db.min() == 0
    assert standing.codebook.directions_deg[losses_db.argmin()] == pytest.approx((10, 5), abs=5)
    assert scene.loss_db(patterns[7]) == pytest.approx(losses_db[7], abs=1e-2)
    assert 0.1 < np.std([scene.read_dbm(scene.best_pattern()) for _ in range(200)]) < 1


def test_events_keep_their_timetable():
    events = [
        {"at_s": 3, "gain_db": -6},
        {"at_s": 1, "blocked_for_s": 1},
        {"at_s": 5, "dead_share": 0.5},
        {"at_s": 7, "transmitter_moves_deg": 8},
    ]
    scene = site_scene(site(places=PLACE, events=events))
    levels_db = along(scene, [0, 1.5, 2.5, 4, 6], best_dbm)
    assert levels_db[1] < levels_db[0] - 10
    np.testing.assert_allclose(levels_db[2:4] - levels_db[0], [0, -6], atol=1e-4)
    assert levels_db[4] - levels_db[3] == pytest.approx(-6, abs=2)
    before = scene.best_pattern()
    scene.move_to(7)
    assert scene.loss_db(before) > 3


def test_a_table_is_replayed_row_by_row_and_repeats(tmp_path):
    rows = [f"{row},{pattern},{-50 - abs(row - pattern)}" for row in range(3) for pattern in range(4)]
    (tmp_path / "drive.csv").write_text("\n".join(["position,pattern,power_dbm", *rows]))
    (tmp_path / "s.toml").write_text("[[site]]\nname='a'\ndata='drive.csv'\nmotion={replay='drive.csv'}")
    scene = site_scene(load_scenario(tmp_path / "s.toml").sites()[0])
    assert along(scene, [0.05, 0.1, 0.15, 0.3, 0.35], lambda scene: scene.loss_db(0)) == pytest.approx(
        [0, 0, 1, 2, 0]
    )


def test_channels_are_replayed(tmp_path):
    channels = site().drawing.line_of_sight(np.array([[-30.0, 0, 3], [30, 0, 3]]))
    np.savez(tmp_path / "walk.npz", h=channels.h, g=channels.g)
    replaying = site(replay=str(tmp_path / "walk.npz"), row_s=1.0)
    best = along(site_scene(replaying), [0.5, 1.5], lambda scene: scene.best_pattern())
    assert [replaying.codebook.directions_deg[index][0] for index in best] == pytest.approx([-30, 30], abs=3)


def test_the_emulated_meter_follows_its_clock_and_scores_what_it_reads():
    walker, now_s = site(speed_m_per_s=1.0, places=[[0, 0, 3], [40, 0, 3]]), [100.0]
    held = walker.codebook.patterns[site_scene(walker).best_pattern()]
    meter = EmulatedMeter(walker.link(), lambda: held, scene=site_scene(walker), clock=lambda: now_s[0])
    levels_dbm = []
    for now_s[0] in np.arange(200, 202.01, 0.1):
        levels_dbm.append(float(meter.execute("READ?")))
    assert levels_dbm[-1] < levels_dbm[0] - 10
    assert float(meter.execute("SIM:POS?").split(",")[0]) == pytest.approx(39, abs=1)
    loss_db, outage_share, seconds = map(float, meter.execute("SIM:LOSS?").split(","))
    assert (loss_db > 5, 0.7 < outage_share < 1, seconds) == (True, True, 2)
    assert meter.execute("SIM:POS 5,0,3;SIM:POS?;SIM:LOSS?") == "5,0,3"


@pytest.mark.parametrize(
    ("motion", "message"),
    [
        ({"events": [{"at_s": 1}]}, "an event needs"),
        ({"replay": "a.npz", "speed_m_per_s": 1}, "`speed_m_per_s` does not apply to a replay"),
        ({"pause_s": [5, 1]}, "lower bound first"),
    ],
)
def test_senseless_motion_is_refused(motion, message):
    with pytest.raises(InputError, match=message):
        site(**motion)


def test_motion_is_saved_whole():
    scenario = load_scenario("atrium", {"site.motion.events": [{"at_s": 1, "gain_db": 3}]})
    assert Scenario.parse(scenario.as_tables(), "saved") == scenario
