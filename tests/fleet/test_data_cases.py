"""Files that were once misread or refused, each against the same numbers in a plain form."""

import numpy as np
import pytest
from scipy.io import loadmat

from risfleet.controller.controller import open_data
from risfleet.fleet.dataset import site_dataset, write_dataset
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.features import ChannelFeatures
from risfleet.support.errors import InputError

SAME_SWEEPS = {
    "wide-lat-lon": "ignored the columns latitude, longitude",
    "wide-best-beam": "ignored the columns best_beam",
    "wide-angles-and-other": "ignored the columns temp",
    "wide-note": "ignored the columns note",
    "long-tx-power": "ignored the columns tx_power",
    "restart-wide": "averaged in 36 repeated readings",
    "restart-long": "averaged in 31 repeated readings",
    "text-positions": "took point for the position",
    "mat-v5": "read power_dbm as 60 sweeps of 12 patterns",
    "mat-v73": "read power_dbm as 60 sweeps of 12 patterns",
    "npy": "read the matrix as 60 sweeps of 12 patterns",
}
SAME_SWEEPS |= dict.fromkeys(
    ["wide-position-last", "wide-no-position", "wide-some-angles", "thousands", "xlsx"]
)
SAME_SWEEPS |= dict.fromkeys(["hex-ids", "file-per-position", "file-list", "log-no-position", "power-snr"])
SAME_SWEEPS |= dict.fromkeys(["degree-headings", "two-pattern-columns", "power-s43"])
PROBES = {"observation.probes": 2, "observation.checks": 1, "observation.search_passes": 1}


@pytest.fixture
def case(shared_data):
    return lambda folder, name="scenario", **changes: load_scenario(
        shared_data / "cases" / folder / f"{name}.toml", changes
    )


def opened(scenario):
    return open_data(scenario.sites()[0])


@pytest.mark.parametrize(("folder", "note"), SAME_SWEEPS.items())
def test_the_same_sweeps_are_read_and_held_out(case, folder, note):
    data, clean = opened(case(folder)), opened(case("clean"))
    np.testing.assert_allclose(data.sweeps_dbm, clean.sweeps_dbm)
    assert data.description.notes[:-1] == ((note,) if note else ())
    held, clean_held = (site_dataset(case(each, **PROBES), "lab")["power"] for each in (folder, "clean"))
    np.testing.assert_allclose(held, clean_held)


def test_hex_names_are_kept(case):
    assert {"00e1", "0e10"} < set(opened(case("hex-ids")).description.pattern_names)


def test_nan_drops_its_sweep_and_minus_infinity_is_the_floor(case):
    clean, nan, floored = (opened(case(folder)) for folder in ("clean", "power-nan", "power-minus-inf"))
    np.testing.assert_allclose(nan.sweeps_dbm, np.delete(clean.sweeps_dbm, 17, axis=0))
    assert nan.description.notes[0] == "dropped 1 incomplete sweep of 60"
    changed = floored.sweeps_dbm != clean.sweeps_dbm
    assert (np.argwhere(changed)[:, 0].tolist(), floored.sweeps_dbm[changed]) == (
        [17],
        clean.sweeps_dbm.min(),
    )
    assert "-inf" in floored.description.notes[0]


@pytest.mark.parametrize("kind", ["binary", "prefix", "csv", "mat"])
def test_the_same_patterns_are_read(case, kind):
    expected = opened(case("clean", "patterns")).codebook
    assert expected.shape == (12, 64)
    np.testing.assert_array_equal(opened(case(f"patterns-{kind}")).codebook, expected)


@pytest.mark.parametrize("folder", ["channels-direct", "channels-simris-d"])
def test_the_direct_path_reaches_the_samples(case, shared_data, folder):
    saved, data = (
        np.load(shared_data / "cases/channels-direct/channels.npz"),
        site_dataset(case(folder), "lab"),
    )
    fields = (saved["g"].conj() * saved["h"]) @ data["reflection"].T + saved["direct"][:, None]
    rows = [np.abs(saved["direct"] - direct).argmin() for direct in data["direct"]]
    power_mw = np.abs(fields[rows]) ** 2 * 10 ** (case(folder).radio.transmit_power_dbm / 10)
    np.testing.assert_allclose(data["power"], power_mw, rtol=1e-4)
    samples = opened(case(folder)).samples(ChannelFeatures(align_phase=True), "test")
    np.testing.assert_allclose(samples.true_dbm, 10 * np.log10(power_mw), atol=1e-3)


def test_blocked_users_are_dropped(case):
    blocked, clean = case("channels-blocked"), case("clean", "channels")
    np.testing.assert_equal(site_dataset(blocked, "lab"), site_dataset(clean, "lab"))
    assert opened(blocked).description.notes[0].startswith("dropped 5 of 45")


@pytest.mark.parametrize("name", ["d.mat", "d.h5", "d.npz"])
def test_a_dataset_has_the_format_of_its_name_and_can_be_trained_on(case, tmp_path, name):
    scenario = case("channels-direct")
    write_dataset(scenario, "lab", tmp_path / name)
    assert (
        (tmp_path / name).read_bytes().startswith({"d.mat": b"MATLAB", "d.h5": b"\x89HDF"}.get(name, b"PK"))
    )
    power = site_dataset(scenario, "lab")["power"]
    if name == "d.mat":
        np.testing.assert_array_equal(loadmat(tmp_path / name)["power"], power)
    again = site_dataset(case("channels-direct", **{"site.data": tmp_path / name}), "lab")["power"]
    assert all(np.isclose(row, power, rtol=1e-5, atol=0).all(axis=1).any() for row in again)
    as_table = opened(case("clean", **{"site.data": tmp_path / name}))
    np.testing.assert_allclose(as_table.sweeps_dbm, 10 * np.log10(power))


def test_a_dataset_is_not_written_under_another_format_s_name(case, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.npz or \.mat"):
        write_dataset(case("clean"), "lab", tmp_path / "d.csv")
    assert not list(tmp_path.iterdir())


def test_named_regions_of_a_ray_traced_room_are_held_out(shared_data):
    changes = {"evaluation.split": "groups", "evaluation.hold_out": [3, 7]}
    data = opened(load_scenario(shared_data / "raytraced/room.toml", changes))
    saved = np.load(shared_data / "raytraced/room.npz")
    held = np.concatenate([piece.g for piece in data.channels("test")])
    np.testing.assert_array_equal(held, saved["g"][np.isin(saved["region"], [3, 7])])
