"""Several antennas and subcarriers, against closed forms."""

import numpy as np
import pytest
from scipy.io import savemat
from scipy.special import j0

from risfleet.models.features import ChannelFeatures
from risfleet.radio.channel import (
    Channels,
    band_rate_bit_per_s,
    complex_normal,
    line_of_sight,
    rate_bit_per_s,
    scattered_waves,
)
from risfleet.radio.channel_files import read_channel_set, read_channels
from risfleet.radio.codebook import steering_beams
from risfleet.radio.emulation import SimulatedLink
from risfleet.radio.panel import SPEED_OF_LIGHT_M_PER_S
from risfleet.radio.room_settings import RoomSettings
from risfleet.radio.settings import ImpairmentSettings, RadioSettings, SurfaceSettings
from risfleet.support.errors import InputError

CARRIER_HZ = 28e9
PANEL = SurfaceSettings(rows=2, columns=32, pitch_wavelengths=0.5, bits=2).panel(CARRIER_HZ)
RECEIVERS = np.array([[20.0, 0, 3], [-35, 0, 5]])
BEAMS = steering_beams(PANEL, [(20, 0), (-35, 0)], (-30, 0))


def draw(room=None, leakage_db=None, **radio):
    rng, flaws = np.random.default_rng(0), ImpairmentSettings(leakage_db=leakage_db)
    room = room and RoomSettings.parse(room, "room")
    link = SimulatedLink(RadioSettings(scatterers=0, **radio), PANEL, -30, flaws, rng, room)
    return link, link.draw(RECEIVERS, rng)


def offsets_hz(count, bandwidth_hz):
    return (np.arange(count) + 0.5) * bandwidth_hz / count - bandwidth_hz / 2


def noise(*shape):
    return complex_normal(np.random.default_rng(shape), *shape)


def test_power_and_rate_are_those_of_maximum_ratio_transmission():
    h, g, direct, reflection = noise(5, 3, 4, 6), noise(5, 3, 1, 6), noise(5, 3, 4), noise(5, 6)
    radio, channels = RadioSettings(transmit_power_dbm=-100), Channels(h, g, direct)
    gains = np.empty((5, 3, 5))
    for sample, tone, pattern in np.ndindex(gains.shape):
        row = g[sample, tone, 0].conj() @ np.diag(reflection[pattern]) @ h[sample, tone].T
        row += direct[sample, tone]
        gains[sample, tone, pattern] = abs(row @ (row.conj() / np.linalg.norm(row))) ** 2
    np.testing.assert_allclose(abs(channels.fields(reflection)) ** 2, gains.mean(axis=1), rtol=1e-5)
    np.testing.assert_allclose(abs(channels.own_fields(reflection)) ** 2, gains.mean(1).diagonal(), rtol=1e-5)
    rates = band_rate_bit_per_s(radio, channels, lambda one: one.fields(reflection))
    np.testing.assert_allclose(rates, (20e6 * np.log2(1 + gains * 10**7.4 / 20e6)).mean(axis=1), rtol=1e-5)
    assert (rates < rate_bit_per_s(radio, 10 * np.log10(gains.mean(axis=1)) - 100)).all()
    faint = Channels(h * np.float32(1e-14), g * np.float32(1e-14)).fields(reflection)
    np.testing.assert_allclose(faint * 1e28, Channels(h, g).fields(reflection), rtol=1e-5)


@pytest.mark.parametrize("room", [None, "empty"])
def test_m_antennas_give_m_times_the_power_and_the_reference(room):
    (one_link, one), (link, eight) = draw(room), draw(room, antennas=8)
    assert (one.h.shape, eight.h.shape, eight.g.shape) == ((2, 64), (2, 1, 8, 64), (2, 1, 1, 64))
    np.testing.assert_allclose(abs(eight.fields(BEAMS)), 8**0.5 * abs(one.fields(BEAMS)), rtol=1e-3)
    np.testing.assert_allclose(eight.aligned_amplitudes(), 8**0.5 * one.aligned_amplitudes(), rtol=1e-5)
    assert link.reference_amplitude == pytest.approx(8**0.5 * one_link.reference_amplitude)


@pytest.mark.parametrize("room", [None, "empty"])
def test_a_beam_squints_as_the_array_factor_says(room):
    centre = abs(draw(room)[1].fields(BEAMS)[0, 0])
    channels = draw(room, subcarriers=8, bandwidth_hz=4e9)[1]
    step_rad = np.pi * offsets_hz(8, 4e9) / CARRIER_HZ * (np.sin(np.radians(20)) + np.sin(np.radians(30)))
    factor = abs(np.sin(32 * step_rad / 2) / (32 * np.sin(step_rad / 2)))
    each = [abs(channels.take(np.s_[:, at : at + 1]).fields(BEAMS)[0, 0]) for at in range(8)]
    np.testing.assert_allclose(np.divide(each, centre), factor, atol=1e-3)
    assert abs(channels.fields(BEAMS)[0, 0]) / centre == pytest.approx(np.mean(factor**2) ** 0.5, rel=1e-3)


@pytest.mark.parametrize("where", [{"leakage_db": -10}, {"room": {"direct_db": -10}}])
def test_each_path_is_delayed_by_its_length_and_the_direct_one_keeps_its_level(where):
    link, channels = draw(subcarriers=4, antennas=3, **where)
    by_surface = np.einsum("nkq,nq->nk", (channels.g.conj() * channels.h)[:, :, 1], BEAMS)
    between_rad = np.radians(RECEIVERS[:, 0] - 30)
    direct_m = np.sqrt(20**2 + RECEIVERS[:, 2] ** 2 - 2 * 20 * RECEIVERS[:, 2] * np.cos(between_rad))
    for fields, length_m in ((by_surface, 20 + RECEIVERS[:, 2]), (channels.direct[..., 1], direct_m)):
        turn = np.exp(-2j * np.pi * 5e6 * length_m / SPEED_OF_LIGHT_M_PER_S)
        np.testing.assert_allclose(fields[:, 1:] / fields[:, :-1], np.tile(turn[:, None], 3), atol=2e-3)
    level = np.linalg.norm(channels.direct, axis=2) / link.reference_amplitude
    np.testing.assert_allclose(level, 10**-0.5, rtol=1e-5)


@pytest.mark.parametrize("room", [None, "empty"])
def test_spherical_waves_have_the_length_from_each_antenna_to_each_element(room):
    near = {"waves": "spherical", "transmitter_distance_m": 0.5, "transmitter_elevation_deg": 10}
    h = draw(room, subcarriers=2, antennas=4, bandwidth_hz=1e9, **near)[1].h[0]
    a, b = np.radians([-30, 10])
    centre = 0.5 * np.array([np.sin(a) * np.cos(b), np.sin(b), np.cos(a) * np.cos(b)])
    antennas = centre + np.outer((np.arange(4) - 1.5) * PANEL.wavelength_m / 2, [np.cos(a), 0, -np.sin(a)])
    x, y = (each.ravel() for each in np.meshgrid(PANEL.column_offsets_m, PANEL.row_offsets_m))
    lengths_m = np.linalg.norm(antennas[:, None] - np.stack([x, y, 0 * x], axis=1), axis=2)
    cycles = np.multiply.outer(CARRIER_HZ + offsets_hz(2, 1e9), lengths_m) / SPEED_OF_LIGHT_M_PER_S
    left = h * np.exp(2j * np.pi * cycles)
    np.testing.assert_allclose(np.angle(left / left[0, 0, 0]), 0, atol=1e-3)


def test_an_echo_of_the_transmitter_has_its_own_delay_and_angle_of_departure():
    wall = {"reflectors": [{"side": "right", "distance_m": 4, "amplitude": 0.5}], "transmitter_echoes": True}
    both, clear = (draw(room, subcarriers=2, antennas=2)[1].h[0] for room in (wall, "empty"))
    echo = (both - clear).reshape(2, 2, 2, 32)
    echo = echo[..., 0, 15] * echo[..., 1, 16]  # Round the centre, so twice its phase.
    a = np.radians(-30)
    antennas = 20 * np.array([np.sin(a), np.cos(a)])
    antennas = antennas + np.outer([-0.25, 0.25], [np.cos(a), -np.sin(a)]) * PANEL.wavelength_m
    lengths_m = np.hypot(8 - antennas[:, 0], antennas[:, 1])
    left = echo * np.exp(4j * np.pi * np.outer(CARRIER_HZ + offsets_hz(2, 20e6), lengths_m) / 299_792_458)
    np.testing.assert_allclose(np.angle(left / left[0, 0]), 0, atol=2e-3)


def test_scatterers_correlate_as_a_bessel_function_over_antennas_and_a_sinc_over_subcarriers():
    radio = RadioSettings(subcarriers=4, antennas=4, bandwidth_hz=40e6, path_loss_exponent=0)
    one = SurfaceSettings(rows=1, columns=1, pitch_wavelengths=0.5, bits=1).panel(CARRIER_HZ)
    h = scattered_waves(radio, one, 0, 20_000, np.random.default_rng(0))[..., 0]
    correlation = (h * h[:, :1, :1].conj()).mean(axis=0) / np.mean(abs(h) ** 2)
    per_m = np.arange(4) * 10e6 / SPEED_OF_LIGHT_M_PER_S  # Lengths are uniform from 21 to 30 m.
    over_tones = np.sinc(9 * per_m) * np.exp(-2j * np.pi * 25.5 * per_m)
    np.testing.assert_allclose(correlation, np.outer(over_tones, j0(np.pi * np.arange(4))), atol=0.03)


def test_the_channel_s_features_are_those_of_its_first_singular_vector():
    h = 3 * noise(5, 3, 2, 1) * noise(5, 1, 1, 12) + noise(5, 3, 2, 12)
    g = noise(5, 3, 1, 1) * noise(5, 12)[:, None, None]
    modes = [np.linalg.svd(side.reshape(5, -1, 12))[2][:, 0] for side in (h, g)]
    features = ChannelFeatures(align_phase=True)
    np.testing.assert_allclose(features.make(h, g, 4), features.make(*modes, 4), atol=2e-3)


def test_a_band_wider_than_its_carrier_is_refused():
    with pytest.raises(InputError, match="bandwidth_hz must not be more"):
        RadioSettings.parse({"subcarriers": 2, "frequency_hz": 1e7}, "radio")
    assert line_of_sight(RadioSettings(frequency_hz=1e7), PANEL, 0, RECEIVERS).h.shape == (2, 64)


H, G, DIRECT = noise(5, 3, 2, 4), noise(5, 3, 1, 4), noise(5, 3, 2)
CASCADE = G.conj() * H
FILES = {
    "both": ({"h": H, "g": G, "direct": DIRECT}, CASCADE, DIRECT),
    "g without antennas": ({"h": H, "g": G[:, :, 0]}, CASCADE, 0),
    "h once": ({"h": H[:1], "g": G}, G.conj() * H[:1], 0),
    "antennas": ({"h": H[:, 0], "g": G[:, 0, 0], "direct": DIRECT[:, 0]}, CASCADE[:, :1], DIRECT[:, :1]),
    "subcarriers": (
        {"h": H[:, :, 0], "g": G[:, :, 0], "direct": DIRECT[..., 0]},
        CASCADE[:, :, :1],
        DIRECT[..., :1],
    ),
    "cascade": ({"cascade": CASCADE, "direct": DIRECT}, CASCADE, DIRECT),
    "plain cascade": ({"Cascade": CASCADE[:, 0, 0], "D": np.ones(5)}, CASCADE[:, :1, :1], 0),
    "cascade by the scenario's antennas": ({"cascade": CASCADE[:, 0]}, CASCADE[:, :1], 0),
    "cascade by the scenario's subcarriers": ({"cascade": CASCADE[:, :, 0]}, CASCADE[:, :, :1], 0),
}


@pytest.mark.parametrize("ending", ["npz", "mat"])
@pytest.mark.parametrize(("arrays", "cascade", "direct"), FILES.values(), ids=FILES)
def test_a_file_gives_its_power_in_every_layout(tmp_path, ending, arrays, cascade, direct):
    path, reflection = tmp_path / f"c.{ending}", noise(7, 4)
    savemat(path, arrays) if ending == "mat" else np.savez(path, **arrays)
    channels = read_channels(path, 4, radio=RadioSettings(subcarriers=3, antennas=2))
    power = (abs(cascade @ reflection.T + np.expand_dims(direct, -1)) ** 2).sum(axis=2).mean(axis=1)
    np.testing.assert_allclose(abs(channels.fields(reflection)) ** 2, power, rtol=1e-4)


@pytest.mark.parametrize("count", [1, 3])
def test_simris_may_have_several_antennas(tmp_path, count):
    h, g, d, reflection = noise(4, 3, count), noise(1, 4, count), noise(1, 3, count), noise(1, 4)
    savemat(
        tmp_path / "c.mat", {k: a[..., 0] if count == 1 else a for k, a in {"H": h, "G": g, "D": d}.items()}
    )
    stored, turned = read_channel_set(tmp_path / "c.mat", 4), np.diag(reflection[0, [2, 3, 0, 1]])
    wanted = [np.linalg.norm(g[..., at] @ turned @ h[..., at] + d[..., at]) for at in range(count)]
    np.testing.assert_allclose(abs(stored.channels.fields(reflection))[:, 0], wanted, rtol=1e-5)
    assert stored.notes == ["its channels have 1 subcarrier and 3 antennas"]


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"cascade": CASCADE[:, 0]}, "may be antennas or subcarriers"),
        ({"h": H[:, 0], "g": G[:, 0].repeat(2, axis=1)}, "may be antennas or subcarriers"),
        ({"cascade": CASCADE.swapaxes(2, 3)}, "elements must be the last axis"),
        ({"cascade": CASCADE[0, 0, 0]}, "must be samples × elements"),
        ({"h": H, "g": H}, "one antenna for g"),
        ({"h": H[:, :2], "g": G}, r"not \(5, 2, 2, 4\) and \(5, 3, 1, 4\)"),
        ({"h": H[:3, 0, 0], "g": G[:, 0, 0]}, "must both be samples"),
        ({"h": H, "g": G, "direct": DIRECT.swapaxes(1, 2)}, "3 subcarriers × 2 antennas"),
        ({"h": np.ones((1, 1, 2**15, 4)), "g": np.ones((2**15, 4))}, "would need 34 GB"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "c.npz", **arrays)
    with pytest.raises(InputError, match=cause):
        read_channels(tmp_path / "c.npz", 4)


def test_a_site_s_files_must_agree(tmp_path):
    np.savez(tmp_path / "1.npz", h=H, g=G)
    np.savez(tmp_path / "2.npz", h=H[:, 0], g=G[:, 0, 0])
    with pytest.raises(InputError, match=r"2.npz has 1 subcarrier and 2 antennas, but .* has 3 subcarriers"):
        read_channels(tmp_path / "*.npz", 4)
