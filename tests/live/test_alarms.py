"""What a site makes of its readings, and when it takes the surface for sweeps. No radio is simulated."""

import numpy as np
import pytest

from risfleet.fleet.live_settings import LiveSettings
from risfleet.live.alarms import LinkWatch, Service
from risfleet.live.sweep_recorder import SweepRecorder

READING_S = 0.033


def findings(level_db, searching=lambda _: False, noise_db=0.4, duration_s=100):
    """When each finding first stood and last stood, for a link at `level_db(time_s)`."""
    watch, rng, found = LinkWatch(LiveSettings()), np.random.default_rng(0), {}
    for time_s in np.arange(READING_S, duration_s, READING_S).tolist():
        watch.add(time_s, -40 + level_db(time_s) + noise_db * rng.normal(), searching(time_s))
        for kind, text in {"lost": watch.lost, "frozen": watch.frozen, "change": watch.take_change()}.items():
            if text:
                found[kind] = found.get(kind, (round(time_s),))[0], round(time_s)
    return found


@pytest.mark.parametrize(
    "level_db",
    [
        lambda time_s: 3 * np.sin(time_s / 2),
        lambda time_s: -0.3 * time_s,
        lambda time_s: -20 * (time_s % 10 > 7),
        lambda time_s: -6 * (time_s % 10 > 7),
    ],
    ids=["walking about", "walking away", "blockages", "partial blockages"],
)
def test_a_healthy_link_raises_nothing(level_db):
    assert findings(level_db) == {}


def test_a_link_is_lost_until_it_is_back_however_long_that_takes():
    found = findings(
        lambda time_s: -25 * (20 < time_s < 200), lambda time_s: 20 < time_s < 200, duration_s=230
    )
    assert list(found) == ["lost"]
    assert found["lost"] == pytest.approx((25, 200), abs=1)


def test_a_level_that_falls_at_once_and_stays_is_a_change():
    assert findings(lambda time_s: -6 * (time_s > 20)) == {"change": pytest.approx((30, 30), abs=1)}


def test_so_is_searching_most_of_the_time():
    found = findings(lambda _: 0, lambda time_s: time_s > 30 and time_s % 3 > 1)
    assert (list(found), found["change"][0]) == (["change"], pytest.approx(45, abs=2))


def test_but_not_searching_for_a_receiver_that_is_blocked():
    def is_blocked(time_s):
        return time_s % 5 > 2

    assert findings(lambda time_s: -20 * is_blocked(time_s), is_blocked) == {}


def test_nor_leaving_a_spot_that_is_stronger_than_usual():
    assert findings(lambda time_s: 6 * (30 < time_s < 35)) == {}


def test_a_link_that_was_never_found_is_lost():
    assert findings(lambda _: -30, lambda _: True, noise_db=5) == {"lost": (15, 100)}


def test_a_meter_that_repeats_itself_is_frozen_only_if_patterns_should_differ():
    assert findings(lambda _: 0, noise_db=0) == {}
    assert "frozen" in findings(lambda _: 0, lambda _: True, noise_db=0)


def test_leaving_a_strong_spot_is_no_dip():
    watch = LinkWatch(LiveSettings())
    for time_s in np.arange(READING_S, 24, READING_S).tolist():
        watch.add(time_s, -40 + 6 * (17 < time_s < 20) - 6 * (23 < time_s < 23.4), False)
    assert watch.service(20).dip_share == pytest.approx(0.1, abs=0.03)


def test_service_is_worse_only_beyond_what_a_walk_explains():
    before = Service(-40, 0.03)
    assert Service(-43, 0.12).worse_than(before) is None
    assert "5.0 dB weaker" in Service(-45, 0.03).worse_than(before)
    assert "dipped 30%" in Service(-40, 0.3).worse_than(before)
    assert Service(-45, 0.3).worse_than(before, slack=2) is None


def record(is_still, level_db, readings=6000):
    """The recorder, and for each reading whether it took it. Pattern k reads −k dBm."""
    recorder, taken = SweepRecorder(LiveSettings(sweeps=5), 16, None, 0), []
    for at in range(readings):
        taken.append((pattern := recorder.next_pattern()) is not None)
        if taken[-1]:
            recorder.record(level_db(at) - pattern)
        else:
            recorder.tracked(3, is_still(at))
    return recorder, np.array(taken)


def test_sweeps_keep_to_their_share_of_air_time_and_to_short_bursts():
    recorder, taken = record(lambda at: at % 100 < 60, lambda _: 0)
    assert recorder.sweeps == [{pattern: -pattern for pattern in range(16)}] * 5
    assert 0.09 < (taken.cumsum() / np.arange(1, len(taken) + 1)).max() <= 0.1
    assert max(map(len, "".join(" x"[each] for each in taken.tolist()).split())) == 4


def test_no_sweep_is_kept_of_a_receiver_that_moves():
    assert not record(lambda _: False, lambda _: 0)[1].any()
    recorder, taken = record(lambda _: True, lambda at: -0.2 * at)
    assert taken.any()
    assert recorder.sweeps == []
