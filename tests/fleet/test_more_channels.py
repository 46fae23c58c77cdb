"""Several antennas and subcarriers, through the whole product."""

from pathlib import Path

import numpy as np
import pytest

import risfleet
from risfleet.controller.controller import open_data
from risfleet.controller.scenes import site_scene
from risfleet.controller.scoring import Scoring
from risfleet.firmware_sim.power_meter import EmulatedMeter
from risfleet.fleet.bench.diagnosis import diagnosis_strategy
from risfleet.fleet.dataset import site_dataset, write_dataset
from risfleet.fleet.feature_choice import planned_features
from risfleet.radio.channel import Channels, draw_channels
from risfleet.steering.runner import SimulatedReceivers
from risfleet.steering.strategy import Patterns

pytestmark = pytest.mark.usefixtures("warm_workers")
EXAMPLES = Path(__file__).parents[2] / "examples"
SCENARIO = """
codebook = { azimuths = 24, azimuth_deg = [-40.0, 40.0] }
training = { rounds = 30, evaluations = 1 }
fine_tuning = { rounds = 0 }
alone = { rounds = 5 }

[radio]
frequency_hz = 5e9
receiver_azimuth_deg = [-40.0, 40.0]
antennas = 3
subcarriers = 4
bandwidth_hz = 1e9

[[site]]
name = "lab"
surface = { rows = 4, columns = 12, pitch_wavelengths = 0.5, bits = 2 }
transmitter_azimuth_deg = -30.0
"""
SIMULATED = {"site.train_samples": 600, "site.test_samples": 120, "site.room": "mild"}
PROBES = {"observation.probes": 6, "observation.checks": 2, "observation.search_passes": 1}


@pytest.fixture
def load(tmp_path):
    (path := tmp_path / "wide.toml").write_text(SCENARIO)
    return lambda changes: risfleet.load_scenario(path, changes)


def gains(arrays):
    """(n, K, C), from what `dataset` wrote."""
    fields = (arrays["g"].conj() * arrays["h"]) @ arrays["reflection"].T + arrays["direct"][..., None]
    return (abs(fields) ** 2).sum(axis=2)


def rates_bit_per_s(gains):
    return 1e9 * np.log2(1 + gains * 1000 / (1e9 * 10**-17.4)).mean(axis=1)


def test_a_run_s_figures_follow_from_its_dataset(load, tmp_path):
    run = risfleet.run(scenario := load(SIMULATED), tmp_path / "run")
    arrays, (score,) = site_dataset(scenario, "lab"), run["sites"]
    assert (arrays["h"].shape, arrays["features"].shape) == ((120, 4, 3, 48), (120, 4 * 48))
    np.testing.assert_allclose(arrays["power"], 1000 * gains(arrays).mean(axis=1))
    chosen = np.arange(120), run.model("lab").scores(arrays["features"]).argmax(axis=1)
    loss_db = 10 * np.log10(arrays["power"].max(axis=1) / arrays["power"][chosen]).mean()
    assert score["loss_db"] == pytest.approx(loss_db, abs=1e-4)
    assert score["loss_db"] < 0.5
    assert score["rate_bit_per_s"] == pytest.approx(rates_bit_per_s(gains(arrays))[chosen].mean(), rel=1e-5)
    assert risfleet.evaluate(run.model("lab"), scenario)["rate_bit_per_s"] == score["rate_bit_per_s"]


def test_every_search_has_the_mean_rate_over_subcarriers(load):
    scenario = load(SIMULATED | PROBES | {"radio.reading_noise_db": -200, "evaluation.strategies": "sweep"})
    site, features, arrays = scenario.sites()[0], planned_features(scenario), site_dataset(scenario, "lab")
    scores = Scoring(site, data := open_data(site), features).of_baselines(
        data.samples(features, "train"), 8, None
    )
    rates, best = rates_bit_per_s(gains(arrays)), arrays["power"].argmax(axis=1)
    for name in ("exhaustive", "sweep"):
        assert scores[name].rate_bit_per_s == pytest.approx(rates[np.arange(120), best].mean(), rel=1e-5)
    assert scores["bayes"].loss_db < 0.5
    receivers = next(data.test_receivers(site.codebook.patterns[:1], "free"))
    free = receivers.band_rates_bit_per_s(Patterns.of(site.codebook.patterns[best]))
    np.testing.assert_allclose(free, rates[np.arange(120), best], rtol=1e-5)


def test_a_file_of_cascades_trains_and_keeps_its_powers(load, tmp_path):
    write_dataset(load(SIMULATED | {"site.test_samples": 400}), "lab", tmp_path / "both.npz")
    saved = np.load(tmp_path / "both.npz")
    np.savez(tmp_path / "cascade.npz", cascade=saved["g"].conj() * saved["h"], direct=saved["direct"])
    plain = PROBES | {"radio.antennas": 1, "radio.subcarriers": 1, "fine_tuning.simulated_sweeps": 0}
    both, cascade = (
        load(plain | {"site.data": str(tmp_path / f"{name}.npz")}) for name in ("both", "cascade")
    )
    arrays = site_dataset(cascade, "lab")
    np.testing.assert_allclose(arrays["power"], site_dataset(both, "lab")["power"], rtol=1e-3)
    np.testing.assert_allclose(arrays["power"], 1000 * gains(arrays).mean(axis=1))
    (score,) = risfleet.run(cascade, tmp_path / "run")["sites"]
    assert "its channels have 4 subcarriers and 3 antennas" in score["notes"]
    assert max(score["loss_db"], score["baselines"]["bayes"]["loss_db"]) < 1


def test_the_examples_serve_antennas_and_subcarriers(load):
    own = {
        "radio.channel": f"{EXAMPLES}/own_channel.py:with_echo",
        "observation.features": f"{EXAMPLES}/own_features.py:phase_steps",
    }
    arrays = site_dataset(load(own | {"site.train_samples": 9, "site.test_samples": 4}), "lab")
    assert (arrays["g"].shape, arrays["features"].shape) == ((4, 4, 1, 48), (4, 8))


def test_a_channel_function_that_ignores_them_is_refused(load):
    def flat(*arguments):
        drawn = draw_channels(*arguments)
        return Channels(drawn.h[:, 0, 0], drawn.g[:, 0, 0])

    with pytest.raises(risfleet.InputError, match=r"\(2, 4, 3, 48\).*radio.subcarriers and radio.antennas"):
        site_dataset(load({"radio.channel": flat, "site.test_samples": 2}), "lab")


def test_the_meter_and_a_moving_site_read_the_same_power_as_the_samples(load, tmp_path):
    place, changes = [20.0, 0.0, 3.0], {"radio.scatterers": 0, "site.room": "harsh"}
    site = load(changes | {"site.motion.places": [place]}).sites()[0]
    link, rng, patterns = site.link(), np.random.default_rng(0), site.codebook.patterns
    channels = link.draw(np.array([place]), rng)
    fields = SimulatedReceivers(link, channels, patterns, rng).fields(Patterns(np.arange(24)[None]))
    wanted_dbm = 30 + 20 * np.log10(abs(fields[0]))
    np.savez(tmp_path / "walk.npz", h=channels.h, g=channels.g, direct=channels.direct)
    for moving in (site, load({"site.motion.replay": str(tmp_path / "walk.npz")}).sites()[0]):
        scene = site_scene(moving)
        np.testing.assert_allclose([scene.true_dbm(row) for row in range(24)], wanted_dbm, atol=0.01)
    meter = EmulatedMeter(link, lambda: patterns[wanted_dbm.argmax()])
    meter.move_receiver(*place)
    assert meter.noise_free_dbm() == pytest.approx(wanted_dbm.max(), abs=0.01)
    assert meter.read_dbm() == pytest.approx(wanted_dbm.max(), abs=1)


def test_what_cannot_take_them_says_so(load):
    with pytest.raises(risfleet.InputError, match="one antenna and one subcarrier"):
        diagnosis_strategy(load({}).sites()[0])
    with pytest.raises(risfleet.InputError, match="subcarriers × antennas × elements"):
        load({"radio.antennas": 256, "radio.subcarriers": 4096})
    with pytest.raises(risfleet.InputError, match="fewer test samples"):
        site_dataset(load({"radio.antennas": 256, "site.test_samples": 10**6}), "lab")
