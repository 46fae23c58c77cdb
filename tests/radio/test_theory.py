"""Surfaces and channels against closed-form results."""

import numpy as np
import pytest

from risfleet.boards.opensourceris import opensourceris_panel
from risfleet.radio.channel import draw_channels, draw_receivers, line_of_sight, rate_bit_per_s
from risfleet.radio.codebook import Codebook, steering_beams
from risfleet.radio.emulation import SimulatedBench, SimulatedLink
from risfleet.radio.settings import CodebookSettings, ImpairmentSettings, RadioSettings, SurfaceSettings
from risfleet.support.errors import InputError
from risfleet.support.probe import Probe

RADIO = RadioSettings()


def panel(rows=16, columns=16, pitch=0.5, bits=8):
    surface = SurfaceSettings(rows=rows, columns=columns, pitch_wavelengths=pitch, bits=bits)
    return surface.panel(RADIO.frequency_hz)


def gains(surface, beams, receivers, transmitter_deg=-30.0, radio=RADIO):
    channels = line_of_sight(radio, surface, transmitter_deg, np.array(receivers, float))
    return np.abs(channels.fields(surface.states[surface.nearest_states(beams)])).astype(float) ** 2


def test_the_response_is_the_papers_formula_row_by_row():
    a, b = np.radians([20, -10])
    expected = [
        np.exp(2j * np.pi * (x * np.sin(a) * np.cos(b) + y * np.sin(b)))
        for y in (0.2, -0.2)
        for x in (-0.4, 0, 0.4)
    ]
    np.testing.assert_allclose(panel(2, 3, 0.4).incoming(20, -10), expected)
    np.testing.assert_allclose(panel(2, 3, 0.4).outgoing(20, -10), expected)


@pytest.mark.parametrize(("azimuth", "elevation"), [(-35, 0), (10, 12), (45, -20)])
def test_a_beam_peaks_where_it_is_aimed(azimuth, elevation):
    surface = panel(bits=2)
    grid = [(a, b, 3) for a in range(-60, 61) for b in range(-30, 31)]
    peak = grid[gains(surface, steering_beams(surface, [(azimuth, elevation)], (-30, 0)), grid).argmax()]
    assert peak[:2] == pytest.approx((azimuth, elevation), abs=1)


@pytest.mark.parametrize("side", [2, 8, 32])
def test_gain_is_the_link_budget_times_the_square_of_the_elements(side):
    surface = panel(side, side)
    per_hop = 2 * (2 * 0.285 + 1) * (299_792_458 / 28e9 / (4 * np.pi)) ** 2
    expected = (side * side) ** 2 * per_hop**2 * (20 * 3) ** -1.73
    gain = gains(surface, steering_beams(surface, [(10, 0)], (-30, 0)), [(10, 0, 3)])
    assert gain[0, 0] / expected == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize(("bits", "loss_db"), [(1, 3.92), (2, 0.91), (3, 0.22)])
def test_quantisation_costs_what_theory_says(bits, loss_db):
    directions = np.random.default_rng(0).uniform((5, 5), (50, 30), (60, 2))
    receivers = [(*direction, 3) for direction in directions]
    fine, coarse = panel(32, 32), panel(32, 32, bits=bits)
    beams = steering_beams(fine, directions, (-30, 0))
    ratio = gains(fine, beams, receivers).diagonal() / gains(coarse, beams, receivers).diagonal()
    assert 10 * np.log10(ratio).mean() == pytest.approx(loss_db, abs=0.05)


def test_scatterers_add_the_power_of_their_formula():
    radio, rng = RadioSettings(scatterer_spread_deg=0, scatterer_path_m=(20, 20)), np.random.default_rng(0)
    receivers = draw_receivers(radio, 20_000, rng)
    scattered = draw_channels(radio, panel(2, 2), -30, receivers, rng).h
    clear = line_of_sight(radio, panel(2, 2), -30, receivers).h
    assert np.mean(abs(scattered) ** 2) / np.mean(abs(clear) ** 2) == pytest.approx(1 + 1 / 10, abs=0.01)


def test_rate_is_shannons():
    radio = RadioSettings(bandwidth_hz=1e6, noise_dbm_per_hz=-170)
    assert rate_bit_per_s(radio, np.array([-110 + 10 * np.log10(15)])) == pytest.approx(4e6)


def test_spherical_waves_become_plane_far_away_and_need_a_focus_near_by():
    board, near = opensourceris_panel(5.53e9), RadioSettings(frequency_hz=5.53e9, waves="spherical")
    np.testing.assert_allclose(board.outgoing(25, 10, 1e4), board.outgoing(25, 10), atol=1e-3)
    beams = np.vstack([steering_beams(board, [(20, 0)], (-30, 0), focus, 20) for focus in (None, 0.3)])
    unfocused, focused = gains(board, beams, [(20, 0, 0.3)], radio=near)[0]
    assert focused > 2 * unfocused


def test_a_wave_to_a_near_receiver_follows_its_true_distances():
    surface = panel(1, 5)
    # A receiver at a positive angle of reflection stands on the side of negative x.
    distances_m = np.hypot(surface.column_offsets_m + 0.1 * np.sin(0.3), 0.1 * np.cos(0.3))
    travelled = np.exp(-2j * np.pi * (distances_m - 0.1) / surface.wavelength_m)
    np.testing.assert_allclose(surface.outgoing(np.degrees(0.3), 0, 0.1).conj(), travelled)


def test_the_opensourceris_states_are_the_measured_ones():
    states = opensourceris_panel(5.53e9).states
    np.testing.assert_allclose(20 * np.log10(abs(states)), [-5.11, -1.82], atol=0.01)
    np.testing.assert_allclose(np.angle(states, deg=True), [-170.1, 9.3], atol=0.1)
    with pytest.raises(InputError, match="28 GHz"):
        opensourceris_panel(28e9)


def test_measured_states_are_chosen_by_phase_alone():
    states = [{"gain_db": gain, "phase_deg": phase} for gain, phase in ((0, 170), (-20, -60), (-3, 40))]
    surface = SurfaceSettings(rows=1, columns=1, pitch_mm=(5, 5), states=states).panel(28e9)
    wanted = np.exp(1j * np.radians([-170, -130, -110, -15, -5, 100, 110]))
    assert surface.nearest_states(wanted).tolist() == [0, 0, 1, 1, 2, 2, 0]


def test_a_probe_shines_along_each_of_its_beams():
    surface = panel(bits=2)
    book = Codebook.steered(surface, CodebookSettings(azimuths=7, azimuth_deg=(-45, 45)), RADIO, -30)
    double, single = book.probe_patterns([Probe(beams=(1, 5), phases_deg=(0, 70)), Probe.single(3)])
    seen = gains(surface, surface.states[double[None]], [(*aim, 3) for aim in book.directions_deg])[:, 0]
    assert set(seen.argsort()[-2:]) == {1, 5}
    assert (single == book.patterns[3]).all()


def link(surface, radio=RADIO, **impairments):
    return SimulatedLink(radio, surface, -30, ImpairmentSettings(**impairments), np.random.default_rng(1))


def test_stuck_elements_ignore_the_pattern():
    first, second = link(panel(10, 10, bits=1), stuck_share=0.05).reflection(
        np.repeat([[0], [1]], 100, axis=1)
    )
    assert (first == second).sum() == 5


def test_phase_error_costs_its_gaussian_factor():
    reflection = link(panel(64, 64), phase_error_deg=30).reflection(np.zeros((1, 4096), np.uint8))
    assert abs(reflection.mean()) == pytest.approx(np.exp(-(np.radians(30) ** 2) / 2), abs=0.01)


def test_leakage_and_noise_lie_below_an_aligned_surface_at_three_metres():
    surface, rng = panel(), np.random.default_rng(0)
    leaky = link(surface, leakage_db=-15)
    aligned_db = 10 * np.log10(gains(surface, steering_beams(surface, [(0, 0)], (-30, 0)), [(0, 0, 3)])[0, 0])
    direct = leaky.draw(np.array([[0.0, 0, 3]]), rng).direct
    assert 20 * np.log10(abs(direct[0])) == pytest.approx(aligned_db - 15, abs=0.01)
    noise_mw = 10 ** (leaky.read_dbm(np.zeros(50_000, complex), rng) / 10)
    assert 10 * np.log10(noise_mw.mean()) == pytest.approx(
        aligned_db + RADIO.transmit_power_dbm - 35, abs=0.1
    )


def test_a_turned_transmitter_turns_the_mirror_beam():
    bench = SimulatedBench(
        link(panel(), RadioSettings(scatterers=0), transmitter_error_deg=3), np.random.default_rng(0)
    )

    def power_dbm(azimuth_deg):
        bench.move_receiver(azimuth_deg, 0, 3)
        return bench.noise_free_dbm()

    assert max(range(-40, -20), key=power_dbm) == -27
