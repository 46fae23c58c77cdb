"""Fleets that train on the user's tables, channels and features."""

import json

import numpy as np
import pytest
from scipy.io import savemat

from risfleet.controller.controller import open_data
from risfleet.controller.samples import split_samples
from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.summary import summarise
from risfleet.models.runtime import Classifier
from risfleet.support.errors import InputError

QUICK = {"training.rounds": 40, "fine_tuning.rounds": 5, "alone.rounds": 5, "observation.search_passes": 2}


@pytest.fixture
def scenario(tmp_path):
    def scenario(*sites, changes=None):
        text = "".join(f"[[site]]\nname = 's{number}'\n{site}\n" for number, site in enumerate(sites))
        (tmp_path / "s.toml").write_text(text)
        return load_scenario(tmp_path / "s.toml", changes)

    return scenario


def write_table(path, patterns=12, offset_db=0.0):
    """Broad beams, one peaking at each twelfth of the way."""
    lines = [
        f"{place},{beam + 1},{-50 - 8 * np.log1p((place / 20 - beam) ** 2) + offset_db:.2f}\n"
        for place in range(240)
        for beam in range(patterns)
    ]
    path.write_text("position,pattern,dBm\n" + "".join(lines))


def test_a_table_trains_a_model_that_carries_its_patterns(scenario, tmp_path):
    write_table(tmp_path / "t.csv")
    (tmp_path / "p.json").write_text(json.dumps([{"ID": n, "HEX": f"{n:04x}"} for n in range(12, 0, -1)]))
    fleet = scenario("data = 't.csv'\npatterns = 'p.json'", changes=QUICK | {"observation.probes": 3})
    outcome = run_in_memory(fleet)
    (site,) = summarise(fleet, outcome)["sites"]
    assert site["readings"] == site["baselines"]["best_probe"]["readings"] == 5
    assert site["loss_db"] < site["baselines"]["best_probe"]["loss_db"] / 4
    assert "whole ranges" in site["notes"][0]
    card = Classifier(outcome.sites[0].model).card
    assert (card.pattern_names[0], card.codebook[0].tolist()) == ("12", [0] * 12 + [1, 1, 0, 0])
    assert (card.probe_patterns == card.codebook[[probe.pattern for probe in card.features.probes]]).all()


def test_ranges_hold_out_neighbours_together(scenario):
    places = np.repeat(np.arange(90), 3)
    ranges, random = (
        split_samples(scenario("data = 't.csv'", changes={"evaluation.split": split}).sites()[0], places).rows
        for split in ("ranges", "random")
    )
    for rows in (ranges, random):
        assert (len(rows["test"]), sorted([*rows["train"], *rows["test"]])) == (54, list(range(270)))
    assert not set(places[ranges["test"]]) & set(places[ranges["train"]])
    assert (np.diff(ranges["test"]) > 1).sum() <= 2 < (np.diff(random["test"]) > 1).sum()


def test_test_sweeps_have_no_say_in_the_probes_or_the_model(scenario, tmp_path):
    write_table(tmp_path / "t.csv")
    fleet = scenario("data = 't.csv'", changes=QUICK | {"observation.probes": 3})
    before = run_in_memory(fleet)
    held = set(split_samples(fleet.sites()[0], np.arange(240)).rows["test"].astype(str))
    rows = [line.split(",") for line in (tmp_path / "t.csv").read_text().splitlines()]
    (tmp_path / "t.csv").write_text("\n".join(f"{a},{b},{f'-{b}' if a in held else c}" for a, b, c in rows))
    after = run_in_memory(fleet)
    assert (after.model, after.sites[0].model) == (before.model, before.sites[0].model)
    assert after.sites[0].evaluation != before.sites[0].evaluation


def test_tables_of_other_patterns_are_refused_with_the_difference(scenario, tmp_path):
    write_table(tmp_path / "t.csv")
    write_table(tmp_path / "u.csv", patterns=11)
    with pytest.raises(
        InputError, match=r"s1 .* 11 patterns where the fleet has 12; only one of them has '12'"
    ):
        run_in_memory(scenario("data = 't.csv'", "data = 'u.csv'"))
    surface = "surface = { rows = 2, columns = 2, pitch_wavelengths = 0.5, bits = 1 }"
    with pytest.raises(InputError, match="its 12 patterns are not the site's 4"):
        open_data(scenario(f"data = 't.csv'\n{surface}").sites()[0])


def test_npz_and_simris_channels_train_the_same_model(scenario, tmp_path):
    data = site_dataset(load_scenario(), "quarter")
    np.savez(tmp_path / "c.npz", h=data["h"], g=data["g"])
    h, g = (data[side].reshape(-1, 10, 10)[:, ::-1].reshape(-1, 100) for side in "hg")  # From the bottom row.
    savemat(tmp_path / "c.mat", {"H": h.T[:, None], "G": g.conj().T[None]})
    site = "surface = { rows = 10, columns = 10, pitch_wavelengths = 0.25, bits = 2 }"
    site += "\ntransmitter_azimuth_deg = -20"
    npz, mat = (
        run_in_memory(scenario(f"{site}\ndata = '{name}'", changes={"training.rounds": 40}))
        for name in ("c.npz", "c.mat")
    )
    np.testing.assert_allclose(npz.state.weights, mat.state.weights, atol=1e-4)
    assert npz.sites[0].evaluation.score.accuracy > 0.9


def test_ready_features_may_have_any_scale_and_a_site_may_lack_a_class(scenario, tmp_path):
    rng = np.random.default_rng(0)
    for name, classes in (("a", 3), ("b", 2)):
        labels = rng.integers(classes, size=400)
        features = (np.eye(3)[labels] + rng.normal(0, 0.1, (400, 3))) * [1e-6, 1e3, 5] + [0, 0, -70]
        np.save(tmp_path / f"{name}x.npy", features)
        np.save(tmp_path / f"{name}y.npy", labels)
    sites = "data = 'bx.npy'\nlabels = 'by.npy'", "data = 'ax.npy'\nlabels = 'ay.npy'"
    fleet = scenario(*sites, changes={"training.rounds": 20})
    outcome = run_in_memory(fleet)
    assert summarise(fleet, outcome)["worst_loss_db"] is None
    choices = Classifier(outcome.model).scores(np.load(tmp_path / "ax.npy")).argmax(axis=1)
    assert np.mean(choices == np.load(tmp_path / "ay.npy")) > 0.98

    np.save(tmp_path / "ay.npy", np.full(400, 0.5))
    with pytest.raises(InputError, match=r"label 0\.5 is not a whole number"):
        run_in_memory(fleet)


def test_the_measured_fleet_beats_the_best_fixed_probes(risfleet, shared_data):
    brief = (
        "--rounds=30",
        "--set=fine_tuning.rounds=40",
        "--set=alone.rounds=0",
        "--set=observation.search_passes=1",
    )
    done = risfleet("run", shared_data / "measured" / "measured.toml", "--json", *brief)
    assert "chamber-1m: dropped 1 incomplete sweep" in done.stderr
    sites = json.loads(done.stdout)["sites"]
    assert sum(site["loss_db"] for site in sites) < sum(
        site["baselines"]["best_probe"]["loss_db"] for site in sites
    )
