import numpy as np
import pytest

from risfleet.boards.opensourceris import opensourceris_panel
from risfleet.fleet.scenario import Scenario
from risfleet.fleet.scenario_files import load_scenario
from risfleet.radio.channel import draw_receivers, line_of_sight, path_amplitude, reference_amplitude
from risfleet.radio.room import draw_in_room, receiver_points, receivers_at
from risfleet.radio.room_settings import RoomSettings
from risfleet.radio.settings import RadioSettings
from risfleet.support.errors import InputError

RADIO = RadioSettings(frequency_hz=5.53e9, scatterers=0, transmitter_elevation_deg=-10.0)
PANEL = opensourceris_panel(5.53e9)
RECEIVERS = np.array([[20.0, 5.0, 3.0], [-35.0, -10.0, 4.5]])


def draw(room, receivers=RECEIVERS, radio=RADIO):
    return draw_in_room(
        RoomSettings.parse(room, "room"), radio, PANEL, -30, receivers, np.random.default_rng(0)
    )


@pytest.mark.parametrize("waves", ["plane", "spherical"])
def test_an_empty_room_is_the_drawing(waves):
    radio = RADIO.model_copy(update={"waves": waves})
    patterns = PANEL.states[np.random.default_rng(0).integers(2, size=(20, 256))]
    drawn = line_of_sight(radio, PANEL, -30, RECEIVERS).fields(patterns)
    np.testing.assert_allclose(abs(draw("empty", radio=radio).fields(patterns)), abs(drawn), rtol=2e-3)
    np.testing.assert_allclose(receivers_at(receiver_points(RECEIVERS)), RECEIVERS)


def test_an_echo_is_the_wave_to_the_receivers_mirror_image():
    floor = {"spherical": True, "reflectors": [{"side": "floor", "distance_m": 1.5, "amplitude": 0.3}]}
    echo = (draw(floor).g - draw({"spherical": True}).g)[0].conj()
    image = receiver_points(RECEIVERS[0]) * [1, -1, 1] - [0, 3, 0]
    x, y = np.meshgrid(PANEL.column_offsets_m, PANEL.row_offsets_m)
    lengths_m = np.linalg.norm(np.stack([x, y, 0 * x], -1).reshape(-1, 3) - image, axis=1)
    amplitude = 0.3 * path_amplitude(RADIO, PANEL, *receivers_at(image)[1:])
    np.testing.assert_allclose(
        echo, -amplitude * np.exp(-2j * np.pi * lengths_m / PANEL.wavelength_m), rtol=1e-3
    )


def test_a_wall_does_not_mirror_a_receiver_behind_it():
    wall = {"reflectors": [{"side": "right", "distance_m": 1.0, "amplitude": 0.5}]}
    assert np.isclose(draw(wall).g, draw("empty").g, atol=0).all(axis=1).tolist() == [False, True]


def test_the_direct_paths_phase_follows_position():
    receivers = np.array([[20.0, 5.0, 3.0 + step] for step in (0, 0, 0.01)])
    channels = draw({"direct_db": -30.0}, receivers)
    np.testing.assert_allclose(abs(channels.direct), reference_amplitude(RADIO, PANEL) * 10**-1.5, rtol=1e-5)
    against_surface = np.angle(channels.direct / (channels.h * channels.g.conj())[:, 0])
    points = receiver_points(receivers)
    detour_m = receivers[:, 2] - np.linalg.norm(points - receiver_points(np.array([30, 10, 20.0])), axis=1)
    turned = np.exp(1j * (against_surface - 2 * np.pi * detour_m / PANEL.wavelength_m))
    np.testing.assert_allclose(turned, turned[0], atol=1e-3)


def test_a_shadow_takes_the_line_of_sight_of_those_behind_it():
    shaded = draw({"shadows": [{"azimuth_deg": [10, 30], "loss_db": 20}]})
    np.testing.assert_allclose(abs(shaded.g / draw("empty").g).mean(axis=1), [0.1, 1], rtol=1e-4)


def test_the_varied_room_is_new_for_each_sample_and_shades_its_share():
    same_place = draw("varied", RECEIVERS[[0] * 50])
    assert len(np.unique(abs(same_place.g[:, 0]))) > 45
    receivers = draw_receivers(RADIO, 1000, np.random.default_rng(1))
    shaded = draw({"shadow_share": 0.25, "shadow_db": [20, 20]}, receivers).g[:, 0]
    assert np.mean(abs(shaded / draw("empty", receivers).g[:, 0]) < 10**-0.5) == pytest.approx(0.25, abs=0.04)


def test_a_room_changes_the_simulation_and_not_the_drawing():
    plain, harsh = (load_scenario("beams", changes).sites()[0] for changes in ({}, {"site.room": "harsh"}))
    assert np.array_equal(plain.codebook.patterns, harsh.codebook.patterns)
    assert np.array_equal(plain.drawing.line_of_sight(RECEIVERS).g, harsh.drawing.line_of_sight(RECEIVERS).g)
    assert plain.link().draw(RECEIVERS, np.random.default_rng(0)).direct is None
    assert harsh.link().draw(RECEIVERS, np.random.default_rng(0)).direct.all()


def test_a_named_room_can_be_changed_and_is_saved_whole():
    scenario = load_scenario("bench", {"site.room": "mild", "site.room.direct_db": -25})
    assert (scenario.site[0].room.direct_db, len(scenario.site[0].room.reflectors)) == (-25, 2)
    assert Scenario.parse(scenario.as_tables(), "saved") == scenario
    with pytest.raises(InputError, match=r"no room is named 'mold'.*mild"):
        load_scenario("beams", {"site.room": "mold"})
