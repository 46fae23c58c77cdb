import csv
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
import warm_start

from risfleet.controller.controller import open_data
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.overrides import parse_variations
from risfleet.fleet.process_pool import usable_cores
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.studies.compare import compare
from risfleet.fleet.studies.comparison import plan_comparison
from risfleet.fleet.studies.paper_study import plan_paper_study
from risfleet.fleet.studies.trials import GradientNorms, Trial, run_trial
from risfleet.fleet.summary import summarise
from risfleet.reports.case_results import CaseResult
from risfleet.support.errors import InputError
from risfleet.support.files import only_writer

SCENARIO = """
training = { rounds = 8, hidden = [], evaluations = 4 }
[[site]]
name = "=1+1"
count = 3
surface = { rows = 1, columns = 4, pitch_wavelengths = 0.5, bits = 3 }
transmitter_azimuth_deg = { even = [-30, 0] }
train_samples = 100
test_samples = 50
"""


class CountingExecutor(ThreadPoolExecutor):
    submitted = 0

    def submit(self, *arguments):
        self.submitted += 1
        return super().submit(*arguments)


@pytest.fixture
def scenario(tmp_path):
    (path := tmp_path / "small.toml").write_text(SCENARIO)
    return path


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def compare_here(comparison, out):
    """The findings, and how many trials had to run."""
    with CountingExecutor(1) as executor:
        return compare(comparison, out, executor=executor), executor.submitted


def test_the_command_writes_what_single_runs_give(risfleet, scenario, tmp_path):
    arguments = "--algorithm", "drfa,fedavg", "--vary", "training.local_steps=1,4", "--target", 0.4
    printed = risfleet("compare", scenario, *arguments, "--seeds", 3, "--seed", 7, "--out", "out", "--json")
    out = tmp_path / "out"
    results = rows(out / "results.csv")
    cases = [(row["algorithm"], row["training.local_steps"], float(row["exchanges"])) for row in results]
    assert cases == [("drfa", "1", 16), ("fedavg", "1", 8), ("drfa", "4", 16), ("fedavg", "4", 8)]

    changes = {"training.algorithm": "drfa", "training.local_steps": 4}
    singles = [load_scenario(scenario, changes | {"seed": seed}) for seed in (7, 8, 9)]
    worst = [summarise(single, run_in_memory(single))["worst_accuracy"] for single in singles]
    assert float(results[2]["worst_accuracy"]) == pytest.approx(np.mean(worst))
    assert float(results[2]["worst_accuracy_se"]) == pytest.approx(np.std(worst, ddof=1) / 3**0.5)
    assert json.loads(printed.stdout)["results"][2]["worst_accuracy"] == pytest.approx(np.mean(worst))
    assert [float(row["rounds"]) for row in rows(out / "curves.csv")[:4]] == [2, 4, 6, 8]
    assert rows(out / "sites.csv")[0]["site"] == "'=1+1-1"
    plots = [ElementTree.parse(path) for path in sorted(out.glob("plots/*.svg"))]
    assert len(plots) == (out / "report.html").read_text().count('<figure class="chart">') > 3
    assert len(plots[0].findall(".//*[@class='band']")) == 2


def test_a_folder_grows_and_resumes_but_is_never_overwritten(scenario, tmp_path):
    def planned(seeds, changes=None):
        return plan_comparison(scenario, changes, algorithms=["fedavg"], seeds=seeds)

    out = tmp_path / "out"
    assert compare_here(planned(1), out)[1] == 1
    assert compare_here(planned(3), out)[1] == 2
    before = (out / "results.csv").read_bytes()
    next(out.glob("trials/*.json")).write_text('{"form')
    assert compare_here(planned(3), out)[1] == 1
    for other, folder in (
        (planned(3, {"training.step": 0.01}), out),
        (planned(2), out),
        (planned(1), tmp_path),
    ):
        with pytest.raises(InputError, match="another --out"):
            compare_here(other, folder)
    assert (out / "results.csv").read_bytes() == before


def test_results_are_not_reused_once_the_data_has_changed(tmp_path):
    (path := tmp_path / "s.toml").write_text('[[site]]\nname = "a"\ndata = "x.npy"\nlabels = "y.npy"')
    keys = []
    for count in (20, 30, 20):
        np.save(tmp_path / "y.npy", np.arange(count) % 2)
        keys.append(Trial(load_scenario(path)).key)
    assert keys[0] == keys[2] != keys[1]


def test_a_run_that_diverges_is_reported_and_stops_no_other(risfleet, scenario, tmp_path):
    arguments = "--algorithm", "fedavg", "--vary", "training.step=0.04,100", "--seeds", 2, "--out", "out"
    done = risfleet("compare", scenario, *arguments, status=1)
    assert "2 of the runs failed" in done.stderr
    assert "2 of 2 failed" in done.stdout
    sound, diverged = rows(tmp_path / "out" / "results.csv")
    assert float(sound["mean_accuracy"]) > 0.3
    assert (diverged["failed"], diverged["mean_accuracy"]) == ("2", "")
    assert "lower training.step" in rows(tmp_path / "out" / "runs.csv")[-1]["error"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
def test_an_interrupt_keeps_finished_runs_and_leaves_no_worker(scenario, tmp_path):
    arguments = "--algorithm", "fedavg", "--vary", "training.rounds=1,1000000", "--seeds", 1, "--out", "out"
    with warm_start.start(
        "compare", scenario, *arguments, cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            while not list(tmp_path.glob("out/trials/*.json")) and process.poll() is None:
                time.sleep(0.05)
            workers = psutil.Process(process.pid).children()
            process.send_signal(signal.SIGTERM)
            assert process.wait(60) == 130
        finally:
            process.kill()
        assert process.stderr.read().endswith("the same command goes on\n")
    assert workers
    assert not psutil.wait_procs(workers, 30)[1]


def test_exchanges_are_counted_from_when_the_target_is_held():
    curve = [
        {"exchanges": 10 * test, "worst_accuracy": worst}
        for test, worst in enumerate([0.5, 0.9, 0.6, 0.8, 0.85], 1)
    ]
    result = CaseResult(None, [{"curve": curve}], {})
    assert [result.cost_to(target) for target in (0.4, 0.8, 0.88)] == [[10], [40], [None]]


def test_two_comparisons_cannot_share_a_folder(scenario, tmp_path, monkeypatch):
    monkeypatch.setattr("risfleet.support.files._PATIENCE_S", 0)
    with only_writer(tmp_path / "out"), pytest.raises(InputError, match="is writing to"):
        compare_here(plan_comparison(scenario, algorithms=["fedavg"], seeds=1), tmp_path / "out")


def test_a_change_in_a_module_that_the_users_code_imports_is_noticed(scenario, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "inner.py").write_text("from .deepest import POWER")
    (tmp_path / "mine.py").write_text("def Mine():\n    from parts import inner")

    def key(power):
        (tmp_path / "parts" / "deepest.py").write_text(f"POWER = {power}")
        return (
            plan_comparison(scenario, algorithms=[f"{tmp_path}/mine.py:Mine"], seeds=1).cases[0].trials[0].key
        )

    assert key(1) == key(1) != key(2)


def softmax_gradient(scenario, state):
    """Of the mean cross-entropy on all sites' samples, for a network with no hidden layer."""
    samples = [open_data(site).samples(state.prepare.features, "train") for site in scenario.sites()]
    inputs = np.vstack([np.c_[each.features, np.ones(100)] for each in samples])
    targets = np.vstack([each.targets(4, 0) for each in samples])

    def gradient(weights):
        odds = np.exp(inputs @ weights.reshape(-1, 4))
        return (inputs.T @ (odds / odds.sum(axis=1, keepdims=True) - targets)).ravel() / len(inputs)

    return gradient


def test_the_measured_gradient_is_that_of_the_weighted_losses(scenario):
    untrained = load_scenario(scenario, {"training.rounds": 0, "training.algorithm": "fgdra"})
    state = run_in_memory(untrained).state
    expected = np.sum(softmax_gradient(untrained, state)(state.weights) ** 2)
    assert GradientNorms(untrained).mean() == pytest.approx(expected, rel=1e-4)


def test_pooled_training_is_gradient_descent_on_all_samples(scenario):
    changes = {"training.recipe": "published", "training.hidden": [], "training.batch_size": "all"}
    changes |= {"training.step": 0.5, "training.local_steps": 5}
    untrained = load_scenario(scenario, changes | {"training.rounds": 0})
    state = run_in_memory(untrained).state
    weights, gradient = state.weights.astype(float), softmax_gradient(untrained, state)
    for _ in range(4 * 5):
        weights -= 0.5 * gradient(weights)

    figures = run_trial(Trial(load_scenario(scenario, changes | {"training.rounds": 4}), pooled=True))
    for site, found in zip(untrained.sites(), figures["sites"], strict=True):
        test = open_data(site).samples(state.prepare.features, "test")
        choices = (np.c_[test.features, np.ones(50)] @ weights.reshape(-1, 4)).argmax(axis=1)
        assert found["loss_db"] == pytest.approx(test.score(choices, site.radio).loss_db)


def test_the_paper_study_runs_shared_settings_once_and_shows_the_published_figures(scenario, tmp_path):
    study = plan_paper_study(scenario, {"training.rounds": 4, "training.evaluations": 2}, seeds=1)
    findings, submitted = compare_here(study, tmp_path / "out")
    assert submitted == len(study.cases) - 9
    sections = {section.title: section for section in findings.sections}
    for table in sections["Tables II to IV"].figures:
        ours = next(result for result in findings.results if result.case.name == "fgdra").runs[0]
        figures = [f"{100 * ours[key]:.1f}" for key in ("mean_accuracy", "worst_accuracy")]
        assert table.rows[6][1:] == ["fgdra", *figures, "77.58", "73.62"]
    assert [row[:2] for row in sections["Theorem 1"].figures[0].rows] == [["16", "2"], ["256", "4"]]


@pytest.mark.skipif(sys.platform != "linux", reason="sets the affinity")
def test_only_the_cores_that_the_job_was_given_count():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    try:
        assert usable_cores() == 1
    finally:
        os.sched_setaffinity(0, allowed)


def test_varied_values_may_be_numbers_words_or_lists():
    variations = ["a=1, 2.5", "b=none,cosine", "c=[64,32],[8]", "d=10,all", "a=3"]
    expected = {"a": [1, 2.5, 3], "b": ["none", "cosine"], "c": [[64, 32], [8]], "d": [10, "all"]}
    assert parse_variations(variations) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"training.stepp": [1]}}, "did you mean 'step'"),
        ({"vary": {"training.sites_per_round": [1, 9]}}, "more than the 3 sites"),
        ({"vary": {"seed": [1, 2]}}, "--seeds"),
        ({"algorithms": ["fedavgg"]}, "fedavg'"),
        ({"seeds": 10**9}, "the limit is 10,000"),
        ({"targets": [80]}, "from 0 to 1"),
    ],
)
def test_a_bad_plan_is_refused_before_anything_runs(scenario, options, message):
    with pytest.raises(InputError, match=message):
        plan_comparison(scenario, **options)


def test_air_time_is_a_cost_and_the_planner_a_setting(tmp_path):
    changes = {"site.train_samples": 200, "site.test_samples": 100, "training.rounds": 6}
    planners = {"uplink.schedule.planner": ["solver", "random-phases"]}
    plan = plan_comparison(
        "secure-uplink", changes, algorithms=["fedavg"], vary=planners, seeds=1, targets=[0.01]
    )
    findings, _ = compare_here(plan, tmp_path / "out")
    solved, random = findings.results
    assert (
        0
        < solved.cost_to(0.01, "air_time_s")[0]
        < solved.estimate("air_time_s").mean
        < random.estimate("air_time_s").mean
    )
    assert "Worst site's accuracy by air time" in findings.figures()


def test_steering_baselines_stand_in_the_tables(tmp_path):
    changes = {"site.train_samples": 100, "site.test_samples": 20, "training.rounds": 2, "alone.rounds": 2}
    changes |= {
        "observation.kind": "probes",
        "observation.probes": 2,
        "observation.checks": 1,
        "fine_tuning.rounds": 0,
    }
    plan = plan_comparison(
        "four-surfaces", changes | {"observation.search_passes": 1}, algorithms=["fedavg"], seeds=1
    )
    findings, _ = compare_here(plan, tmp_path / "out")
    readings = {row[0]: row[1] for row in findings.sections[0].figures[1].rows}
    assert readings.items() >= {"fedavg": "3.0", "alone": "3.0", "exhaustive": "4.0"}.items()
