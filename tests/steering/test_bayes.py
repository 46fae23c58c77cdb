"""The search `bayes`: from a drawing, from sweeps, and where neither fits."""

from dataclasses import replace

import numpy as np
import pytest

from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.tracking import site_knowledge
from risfleet.radio.channel import Channels, complex_normal, draw_receivers, noisy_power_dbm, power_dbm
from risfleet.steering.bayes import Bayes
from risfleet.steering.directions import Directions
from risfleet.steering.runner import RecordedSweeps, SimulatedReceivers, run_strategy
from risfleet.steering.strategy import NOTHING, Reading, SiteKnowledge
from risfleet.support.errors import InputError


class Room:
    """The OpenSourceRIS site of `beams`, with receivers in it."""

    def __init__(self, changes=None):
        self.site = load_scenario("beams", {"seed": 200} | (changes or {})).sites()[0]
        self.known, self.link = site_knowledge(self.site), self.site.link()
        self.rng = np.random.default_rng(200)

    def channels(self, count):
        return self.link.draw(draw_receivers(self.site.radio, count, self.rng), self.rng)

    def fields(self, channels):
        return channels.fields(self.link.reflection(self.known.patterns))

    def sweeps_dbm(self, channels):
        return noisy_power_dbm(
            self.site.radio, self.fields(channels), self.link.reference_amplitude, self.rng
        )

    def receivers(self, channels):
        return SimulatedReceivers(self.link, channels, self.known.patterns, np.random.default_rng(0))

    def steer(self, channels, **knowledge):
        steered = run_strategy(Bayes(replace(self.known, **knowledge)), self.receivers(channels))
        return steered.readings, losses_db(power_dbm(self.site.radio, self.fields(channels)), steered)


def losses_db(true_dbm, steered):
    return true_dbm.max(axis=1) - true_dbm[np.arange(len(true_dbm)), steered.choice.rows]


def lobes_dbm(count, seed, low=0, high=40):
    """Sweeps of 40 beams in a row, at any gain."""
    rng = np.random.default_rng(seed)
    offsets = np.arange(40) - rng.uniform(low, high, (count, 1))
    lobes = 20 * np.log10(np.abs(np.sinc(offsets / 5)) + 0.05)
    return lobes + rng.normal(0, 0.2, lobes.shape) + rng.uniform(-70, -40, (count, 1))


def on_table(train_dbm, test_dbm):
    site = SiteKnowledge(test_dbm.shape[1], sweeps_dbm=train_dbm, any_pattern=False)
    return run_strategy(Bayes(site), RecordedSweeps(test_dbm))


@pytest.mark.parametrize(
    ("room", "most_readings", "most_loss_db"), [("empty", 10, 0.25), ("mild", 12, 0.3), ("harsh", 30, 0.8)]
)
def test_the_drawing_alone_finds_the_beam(room, most_readings, most_loss_db):
    room = Room({"site.room": room})
    readings, loss_db = room.steer(room.channels(300))
    assert (readings.mean() < most_readings, loss_db.mean() < most_loss_db) == (True, True)


def test_readings_that_fit_no_direction_make_it_read_more():
    room = Room()
    sight = room.channels(30)
    readings, loss_db = room.steer(Channels(sight.h, 5 * sight.g * complex_normal(room.rng, *sight.g.shape)))
    assert readings.mean() > 35
    assert loss_db.mean() < 2  # A beam taken at random loses 8 dB.


def test_noise_alone_does_not_keep_it_reading():
    room = Room()
    sight = room.channels(3)
    assert 20 < room.steer(Channels(sight.h, 0 * sight.g))[0].max() <= 96


def test_the_sites_sweeps_add_to_its_drawing():
    """Its receivers all stand in one corner of the drawing's range."""
    corner, drawn = Room({"radio.receiver_azimuth_deg": [20, 40], "site.room": "harsh"}), Room().known.drawing
    channels, sweeps_dbm = corner.channels(150), corner.sweeps_dbm(corner.channels(400))
    alone, both = (corner.steer(channels, drawing=drawn, sweeps_dbm=each) for each in (None, sweeps_dbm))
    assert both[0].mean() < 0.8 * alone[0].mean()
    assert both[1].mean() < 0.5


def test_a_wrong_drawing_gives_way_to_the_sweeps():
    room = Room({"site.surface": {"rows": 8, "columns": 8, "pitch_wavelengths": 0.5, "bits": 2}})
    rewired = room.rng.permutation(64)
    train, test = (
        Channels(each.h[:, rewired], each.g[:, rewired]) for each in map(room.channels, (1500, 100))
    )
    alone, both = (room.steer(test, sweeps_dbm=each) for each in (None, room.sweeps_dbm(train)))
    assert both[0].mean() < alone[0].mean() / 2
    assert both[1].mean() < alone[1].mean()


def test_a_table_is_read_no_pattern_twice_and_the_choice_among_them():
    test_dbm, asked = lobes_dbm(100, 1), []
    train_dbm, twice = lobes_dbm(300, 0), [3, 20]  # These probes are patterns of the codebook.
    site = SiteKnowledge(40, sweeps_dbm=train_dbm, probes_dbm=train_dbm[:, twice], any_pattern=False)
    receivers = RecordedSweeps(test_dbm, test_dbm[:, twice])
    steered = run_strategy(Bayes(site), receivers, lambda patterns, _: asked.append(patterns.rows))
    for rows, choice, count in zip(np.hstack(asked), steered.choice.rows, steered.readings, strict=True):
        read = set(rows.tolist()) - {NOTHING}
        assert (len(read), choice in read, max(read) < 40) == (count, True, True)
    assert (steered.readings.mean() < 7, losses_db(test_dbm, steered).mean() < 0.15) == (True, True)


@pytest.mark.parametrize("sweeps", [1, 2, 200])
def test_places_that_were_never_swept_take_more_readings(sweeps):
    train_dbm, elsewhere_dbm = lobes_dbm(sweeps, 0, 0, 15), lobes_dbm(100, 2, 25, 40)
    steered = on_table(train_dbm, elsewhere_dbm)
    assert steered.readings.mean() > 1.5 * on_table(train_dbm, train_dbm).readings.mean()
    assert np.median(losses_db(elsewhere_dbm, steered)) < 1


class Cabled:
    def __init__(self, receivers, gain_db):
        self.count, self._receivers, self._gain_db = receivers.count, receivers, gain_db
        self.asked = []

    def read(self, patterns):
        self.asked.append(patterns.rows)
        reading = self._receivers.read(patterns)
        return Reading(reading.power_dbm.astype(float) + self._gain_db, reading.time_s)


@pytest.mark.parametrize("knows", ["drawing", "sweeps", "both"])
def test_the_gain_changes_no_choice(knows):
    room = Room({"site.room": "mild"})
    channels, known = room.channels(40), room.known
    if knows != "drawing":
        known = replace(known, sweeps_dbm=room.sweeps_dbm(room.channels(300)))
    search, seen = Bayes(replace(known, drawing=None) if knows == "sweeps" else known), []
    for gain_db in (0, 20, -20):
        choices = run_strategy(search, cabled := Cabled(room.receivers(channels), gain_db)).choice.rows
        seen.append(np.column_stack([*cabled.asked, choices]).tolist())
    assert seen[0] == seen[1] == seen[2]


def test_a_receiver_is_steered_alike_alone_and_in_a_batch():
    train_dbm, test_dbm = lobes_dbm(200, 0), lobes_dbm(20, 1)
    together = on_table(train_dbm, test_dbm)
    alone = [on_table(train_dbm, sweep_dbm[None]) for sweep_dbm in test_dbm]
    assert [(each.choice.rows[0], each.readings[0]) for each in alone] == list(
        zip(together.choice.rows, together.readings, strict=True)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "changes",
    [
        {"site.surface": {"rows": 1, "columns": 1, "pitch_wavelengths": 0.5, "bits": 1}},
        {"codebook.azimuths": 2, "codebook.elevations": 1},
        {"radio.receiver_azimuth_deg": [-90, 90], "radio.receiver_elevation_deg": [-90, 90]},
        {"radio.reading_noise_db": -200, "radio.scatterers": 0},
    ],
)
def test_odd_sites_take_no_more_readings_than_a_sweep(changes):
    room = Room(changes)
    readings, loss_db = room.steer(room.channels(20))
    assert (readings.max() <= room.known.pattern_count, np.median(loss_db) < 0.5) == (True, True)


def test_a_site_with_nothing_to_go_by_is_told_what_it_lacks():
    with pytest.raises(InputError, match="`surface`"):
        Bayes(SiteKnowledge(8))


@pytest.mark.parametrize("waves", ["plane", "spherical"])
def test_predicted_fields_are_the_drawings(waves):
    known = Room({"radio.waves": waves}).known
    directions, panel = Directions.covering(known.drawing, 2, 1000), known.drawing.panel
    sight = known.drawing.line_of_sight(directions.receivers)
    fields = sight.fields(panel.states[known.patterns]) / np.abs(sight.h * sight.g).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(directions.fields(known.patterns), fields.T, atol=1e-4)
