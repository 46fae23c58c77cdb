import csv
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import tomli_w

from risfleet.controller.controller import open_data
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.studies import fleet_study, trials
from risfleet.fleet.studies.trials import Trial, run_trial
from risfleet.support.errors import InputError
from risfleet.support.probe import Probe

QUICK = {
    "observation.probes": 2,
    "observation.checks": 1,
    "observation.search_passes": 1,
    "training.hidden": [4],
    "training.rounds": 2,
    "training.local_steps": 2,
    "alone.rounds": 2,
    "codebook.azimuths": 4,
    "codebook.elevations": 2,
}
FEW = {"site.train_samples": 10, "site.test_samples": 5}


@pytest.fixture
def roads(tmp_path):
    rng, sites = np.random.default_rng(0), []
    for name in ("north", "south"):
        power_db = -abs(np.arange(8) - rng.uniform(0, 7, (50, 1)))
        rows = [f"{n},{n // 10}," + ",".join(f"{db:.3f}" for db in row) for n, row in enumerate(power_db)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["sweep,drive,0,1,2,3,4,5,6,7", *rows]))
        layout = {"layout": "pattern_columns", "columns": ["position", "group"]}
        sites.append({"name": name, "data": f"{name}.csv"} | layout)
    (tmp_path / "roads.toml").write_text(tomli_w.dumps({"site": sites}))
    return tmp_path / "roads.toml"


def test_a_limit_keeps_the_test_sweeps_and_the_sweeps_of_a_smaller_limit(roads):
    def sweeps(limit, part):
        scenario = load_scenario(roads, QUICK | {"evaluation.train_limit": limit})
        features = scenario.observation.probe_features((Probe.single(0), Probe.single(1)), 1)
        return {row.tobytes() for row in open_data(scenario.sites()[0]).samples(features, part).readings_dbm}

    assert len(sweeps(5, "train")) == 5
    assert sweeps(5, "train") < sweeps(20, "train") < sweeps(1000, "train") == sweeps(None, "train")
    assert sweeps(5, "test") == sweeps(None, "test")
    limited = load_scenario(roads, {"evaluation.train_limit": 5}).site_named("north")
    assert "trained on 5 of the rest" in open_data(limited).description.notes[-1]


def test_probes_from_an_earlier_trial_change_no_figure(monkeypatch):
    def trial(**changes):
        return Trial(load_scenario("odd-sites", QUICK | FEW | {"site.alike.count": 1} | changes))

    monkeypatch.setattr(trials, "_features", {})
    searched = run_trial(trial())
    other = trial(**{"training.algorithm": "scaffold"})
    assert list(trials._features) == [other.features_key] != [trial(seed=1).features_key]
    assert run_trial(trial()) == searched


def test_the_study_tunes_every_method_alike_on_other_seeds_and_resumes(roads, tmp_path, monkeypatch):
    sweeps, majority = fleet_study.designs(roads)
    small = [
        replace(sweeps, axis=replace(sweeps.axis, values=(10, None)), tuned_at=10),
        replace(majority, axis=replace(majority.axis, values=(2,)), tuned_at=2, changes=FEW),
    ]
    monkeypatch.setattr(fleet_study, "designs", lambda _: small)
    monkeypatch.setattr(fleet_study, "STEPS", (0.1,))
    monkeypatch.setattr(fleet_study, "TUNING_SEEDS", range(100, 101))

    def study():
        with ThreadPoolExecutor(1) as executor:
            return fleet_study.study_fleets(roads, tmp_path / "out", QUICK, seeds=1, executor=executor)

    def rows(folder, name):
        return list(csv.DictReader((tmp_path / "out" / folder / f"{name}.csv").read_text().splitlines()))

    found = study()
    table = found.sections[0].figures[0]
    assert table.headings == ["sweeps a site", "10", "all"]
    assert [row[0] for row in table.rows] == ["alone", "bayes", *list(fleet_study.SECOND_SETTINGS)[1:]]
    tuning = rows("sweeps-tuning", "runs")
    assert [row["algorithm"] for row in tuning] == [
        name for name in fleet_study.SECOND_SETTINGS for _ in "ab"
    ]
    assert ({row["seed"] for row in tuning}, {row["seed"] for row in rows("sweeps", "runs")}) == (
        {"100"},
        {"0"},
    )
    best = min(tuning[2:4], key=lambda row: float(row["mean_loss_db"]) + float(row["worst_loss_db"]))
    final = rows("sweeps", "runs")[1]
    assert final["training.momentum"] == best["training.momentum"]
    assert table.rows[2][1] == f"{float(final['mean_loss_db']):.3f}"
    assert table.rows[0][1] == f"{float(rows('sweeps', 'runs')[0]['mean_loss_db']):.3f}"
    assert len(list((tmp_path / "out" / "majority" / "plots").glob("*.svg"))) == 2

    monkeypatch.setattr(trials, "run_in_memory", None)
    assert study().sections == found.sections


def test_the_study_refuses_simulated_sites_and_the_tunings_seeds(roads, tmp_path):
    with pytest.raises(InputError, match="sites all have `data`"):
        fleet_study.study_fleets("beams", tmp_path)
    with pytest.raises(InputError, match="kept for this study's tuning"):
        fleet_study.study_fleets(roads, tmp_path, {"seed": 99})
