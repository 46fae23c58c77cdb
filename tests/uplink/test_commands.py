import json
import pickle
import subprocess
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from typer.testing import CliRunner

from risfleet.cli.main import app
from risfleet.support.errors import InputError
from risfleet.uplink.agent import AgentSettings
from risfleet.uplink.channel_files import read_channels, write_channels
from risfleet.uplink.comparison import Comparison, Measurement
from risfleet.uplink.compiled import Compiled
from risfleet.uplink.model import Plan, Problem, assess
from risfleet.uplink.settings import UplinkSettings
from risfleet.uplink.study import element_counts


@pytest.fixture
def channels(tmp_path, draws):
    write_channels(tmp_path / "channels.npz", draws[:10])
    return "channels.npz"


def test_printed_plans_pass_the_model(risfleet, tmp_path, problem):
    risfleet("uplink", "draw", "--draws", 4, "--out", "drawn.npz")
    plans = json.loads(risfleet("uplink", "plan", "drawn.npz", "--bits", 2, "--no-strict", "--json").stdout)[
        "plans"
    ]
    for plan, draw in zip(plans, read_channels(tmp_path / "drawn.npz"), strict=True):
        outcome = assess(
            problem, draw, Plan(np.array(plan["x"], bool), np.array(plan["b"]), np.array(plan["theta"]))
        )
        assert (plan["feasible"], outcome.feasible) == (True, True)
        assert (plan["latency_s"], plan["secret_fraction"]) == (outcome.latency_s, outcome.secret_fraction)
    assert "already exists" in risfleet("uplink", "draw", "--out", "drawn.npz", status=2).stderr


def test_strict_plans_with_a_required_device(risfleet, channels):
    arguments = ("--strict", "--require", 1, "--scenario", "secure-uplink", "--json")
    plans = json.loads(risfleet("uplink", "plan", channels, *arguments).stdout)["plans"]
    assert {(plan["x"][1], plan["secret_fraction"]) for plan in plans} == {(1, 1)}


def test_plans_are_wholly_secret_unless_the_scenario_says_otherwise(risfleet, channels):
    def plans(*arguments):
        shown = json.loads(risfleet("uplink", "plan", channels, *arguments, "--json").stdout)
        return [plan for plan in shown["plans"] if plan["feasible"]]

    assert [plan["secret_fraction"] for plan in plans()] == [1] * 10
    papers = plans("--set", "schedule.strict=false", "--set", "schedule.phase_bits=1")
    assert min(plan["secret_fraction"] for plan in papers) < 0.9
    assert {phase for plan in papers for phase in plan["theta"]} == {0, np.pi}
    assert Problem.from_settings(UplinkSettings()).strict


def test_an_insecure_plan_is_withheld(risfleet, channels):
    done = risfleet("uplink", "plan", channels, "--set", "min_secrecy_bps=1e9", "--json", status=1)
    assert "10 of 10 draws; failed: secrecy" in done.stderr
    for plan in json.loads(done.stdout)["plans"]:
        assert (plan["feasible"], plan["x"], plan["theta"], plan["latency_s"]) == (False, None, None, None)
        assert "needs 1,000,000,000" in plan["failed"]["secrecy"]
    done = risfleet("uplink", "plan", channels, "--planner", "rds")
    assert "no secure plan found (secrecy: device" in done.stdout
    assert "warning: no secure plan" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--set", "uplink.convergence.epsilon=0.01"), "raise it to at least 0.02"),
        (("--set", "bandwith_hz=5e6"), "did you mean 'bandwidth_hz'"),
        (("--planner", "td3"), "must be trained first"),
        (("--planner", "solvr"), "did you mean 'solver'"),
        (("--scenario", "four-surfaces"), "has no [uplink] table"),
    ],
)
def test_bad_input_gets_one_clear_line(risfleet, channels, arguments, message):
    done = risfleet("uplink", "plan", channels, *arguments, status=2)
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_a_trained_agent_plans_without_torch(train_agent, tmp_path, channels):
    training = (
        "uplink",
        "train",
        "--episodes",
        "2",
        "--baseline",
        "fba",
        "--out",
        str(tmp_path / "agent.onnx"),
    )
    done = CliRunner().invoke(app, training)
    assert done.exit_code == 0, done.exception
    assert "2 of 2 episodes done, reward" in done.stderr
    script = "import sys; sys.modules['torch'] = None; from risfleet.cli.main import main; main()"
    arguments = [
        "uplink",
        "plan",
        channels,
        "--planner",
        "agent.onnx",
        "--no-strict",
        "--json",
        "--set",
        "min_secrecy_bps=0",
    ]
    command = [sys.executable, "-c", script, *arguments, "--set", "convergence.epsilon=9"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=150, check=True)
    for plan in json.loads(done.stdout)["plans"]:
        assert plan["b"] == [x / sum(plan["x"]) for x in plan["x"]]


def test_compare_draws_every_figure_and_keeps_its_agents(tmp_path, train_agent, monkeypatch):
    from risfleet.fleet.secure_uplink.compare import (  # It loads Matplotlib.
        compare_planners,
        comparison_lines,
    )

    def run_here(work, jobs, _processes):
        """Through pickle as for a pool's workers, which would each spend seconds on importing torch."""
        work, jobs = pickle.loads(pickle.dumps((work, jobs)))
        return nullcontext((job, work(job)) for job in jobs)

    monkeypatch.setattr("risfleet.fleet.secure_uplink.compare.run_jobs", run_here)
    comparison = Comparison(UplinkSettings(), draws=3)
    training = AgentSettings(episodes=2, episode_steps=2, critic_layers=(8,))
    measurements = compare_planners(comparison, tmp_path, training)

    assert len(list(tmp_path.glob("figure*.png"))) == 4
    assert len(list(tmp_path.glob("agents/*.onnx"))) == 20
    assert sum(line.startswith("TD3 + RDS") for line in comparison_lines(measurements)) == 2
    results = json.loads((tmp_path / "comparison.json").read_bytes())["results"]

    def curve(planner, sweep):
        rows = [
            row
            for row in results
            if (row["planner"], row["sweep"], row["channels"]) == (planner, sweep, "new")
        ]
        return [row["median_s"] for row in rows]

    assert (np.diff(curve("Solver", "bandwidth_hz")) < 0).all()
    assert (np.diff(curve("Solver", "model_bits")) > 0).all()
    assert len(curve("TD3", "elements")) == 4
    before = (tmp_path / "comparison.json").read_bytes()
    compare_planners(comparison, tmp_path, None)
    assert (tmp_path / "comparison.json").read_bytes() == before, "the agents' figures were lost"
    with pytest.raises(InputError, match="trained with other settings"):
        compare_planners(comparison, tmp_path, training.model_copy(update={"episodes": 3}))
    with pytest.raises(InputError, match="holds a comparison with other settings"):
        compare_planners(Comparison(UplinkSettings(), draws=4), tmp_path, None)


def test_a_comparison_stays_within_the_limit_on_elements():
    assert element_counts(UplinkSettings(layout={"elements": 15_000})) == [3000, 9000, 15_000, 16_384]


def test_the_solver_loads_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert Compiled(lambda value: value + 1)(1) == 2


def test_one_small_plan_needs_no_compiler(tmp_path, draws):
    write_channels(tmp_path / "one.npz", draws[:1])
    script = "import sys; sys.modules['numba'] = None; from risfleet.cli.main import main; main()"
    command = [sys.executable, "-c", script, "uplink", "plan", tmp_path / "one.npz"]
    assert b"1 of 1 plans are feasible" in subprocess.check_output(command, timeout=150)


def test_infeasible_plans_count_as_infinite_but_stay_out_of_ratios():
    def measured(*latencies_s):
        return Measurement("", "new", "", 0, np.array([latencies_s]), np.ones((1, 3)))

    agent, solver = measured(np.inf, 6, np.inf), measured(1, 2, 3)
    assert (agent.median_s, agent.feasible_median(agent.latency_s), agent.feasible_share) == (
        np.inf,
        6,
        1 / 3,
    )
    assert agent.ratios_to(solver).tolist() == [3]
