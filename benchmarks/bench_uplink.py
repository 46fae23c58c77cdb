"""The uplink solver beside SciPy's SLSQP on the same draws, and the agents' training beside the stock one.

SLSQP gets exact Jacobians, the solver's steps of noise, and the solver's bounds to prune selections with. For
50 devices there are too many selections, so it is handed the solver's own. All of it runs on one core.
"""

import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize
from stable_baselines3 import DDPG, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import NormalActionNoise
from threadpoolctl import threadpool_limits

from risfleet.uplink.agent import AgentSettings
from risfleet.uplink.channel_files import write_channels
from risfleet.uplink.channels import seeded_draws
from risfleet.uplink.environment import UplinkEnv
from risfleet.uplink.model import Plan, Problem, assess
from risfleet.uplink.objective import best_splits, make_link
from risfleet.uplink.settings import Layout, UplinkSettings
from risfleet.uplink.solver import Solver, every_selection
from risfleet.uplink.training import train_agent

SEED = 2024
SLSQP_PATIENCE_S = 15


def slsqp_for_selection(problem, channels, link, x, rng, deadline_s=math.inf):
    """Minimises log air time over the phases and log shares. All devices compute equally fast."""
    paths, count, elements = link.real + 1j * link.imag, x.sum(), channels.elements

    def constraints(point, noise):
        terms = (paths[:, :-1] * np.exp(1j * point[:elements])).reshape(2, len(x), -1)
        field = terms.sum(axis=2) + paths[:, -1].reshape(2, -1)
        snr, snr_slope = np.abs(field) ** 2, -2 * (field.conj()[..., None] * terms).imag
        jam, jam_slope = noise + snr[:, ~x].sum(1, keepdims=True), snr_slope[:, ~x].sum(1, keepdims=True)
        rate = np.log1p(snr[:, x] / jam)
        slope = (jam_slope + snr_slope[:, x]) / (jam + snr[:, x])[..., None] - jam_slope / jam[..., None]
        shares, ones = np.exp(point[elements:-1]), np.ones((count, 1))
        needed = link.secrecy[x] * 1.001 / shares
        values = [np.log(shares * rate[0] / link.upload[x]) + point[-1], rate[0] - rate[1] - needed]
        jacobian = [
            [slope[0] / rate[0][:, None], np.eye(count), ones],
            [slope[0] - slope[1], np.diag(needed), 0 * ones],
            [np.zeros((1, elements)), -shares[None], np.zeros((1, 1))],
        ]
        return np.concatenate([*values, [1 - shares.sum()]]), np.block(jacobian)

    def remembered(point, noise, last={}):  # noqa: B006
        if time.perf_counter() > deadline_s:
            raise TimeoutError
        key = (point.tobytes(), noise)
        if last.get("key") != key:
            last.update(key=key, result=constraints(point, noise))
        return last["result"]

    point = np.concatenate([rng.uniform(0, 2 * np.pi, elements), np.full(count, -np.log(count)), [0]])
    last_axis = np.eye(len(point))[-1]
    for noise in (1000, 100, 10, 1):
        limits = {
            "type": "ineq",
            "fun": lambda point, noise: remembered(point, noise)[0],
            "jac": lambda point, noise: remembered(point, noise)[1],
            "args": (noise,),
        }
        options = {"ftol": 1e-4 if noise > 1 else 1e-6, "maxiter": 200}
        point = minimize(
            lambda point: (point[-1], last_axis), point, jac=True, constraints=limits, options=options
        ).x
    shares = np.zeros(len(x))
    shares[x] = np.exp(point[elements:-1])
    return latency_of(assess(problem, channels, Plan(x, shares / shares.sum(), point[:elements])))


def slsqp(problem, channels, rng):
    link, selections = make_link(problem, channels, False), every_selection(problem)
    sizes = np.hypot(link.real, link.imag)
    direct, reach = sizes[:, -1], sizes[:, :-1].sum(axis=1)
    bounds_s = best_splits(link, selections, np.maximum(direct - reach, 0) ** 2, (direct + reach) ** 2)[0]
    best_s = math.inf
    for index in bounds_s.argsort():
        if bounds_s[index] < best_s:
            with np.errstate(all="ignore"):
                best_s = min(best_s, slsqp_for_selection(problem, channels, link, selections[index], rng))
    return best_s


def latency_of(outcome):
    return outcome.latency_s if outcome.feasible else math.inf


def measure(plan, draws):
    """Each draw's latency, and the milliseconds that planning it took."""
    results = []
    for channels in draws:
        started_s = time.perf_counter()
        results.append((plan(channels), 1e3 * (time.perf_counter() - started_s)))
    return np.array(results).T


def measure_solvers(problem, draws):
    return {
        f"Solver, {bits}-bit" if bits else "Solver": measure(
            lambda channels, bits=bits: latency_of(Solver(bits).plan(problem, channels)), draws
        )
        for bits in (0, 3, 2, 1)
    }


def print_plans(title, results, reference_s):
    print(
        f"\n| {title} | A plan, ms | The slowest, ms | Feasible | Excess |\n| --- | --- | --- | --- | --- |"
    )
    for name, (latency_s, times_ms) in results.items():
        feasible = np.isfinite(latency_s)
        excess = np.mean(latency_s[feasible] / reference_s[feasible] - 1)
        times = " | ".join(f"{ms:,.{2 if ms < 10 else 0}f}" for ms in (times_ms.mean(), times_ms.max()))
        print(f"| {name} | {times} | {feasible.mean():.0%} | {excess:.2%} |", flush=True)


def bench_reference(settings, count):
    """Returns the seconds that SLSQP takes for a plan."""
    problem, draws = Problem.from_settings(settings, strict=False), seeded_draws(settings.layout, count, SEED)
    results, rng = measure_solvers(problem, draws), np.random.default_rng(SEED)
    results["SciPy's SLSQP"] = theirs = measure(lambda channels: slsqp(problem, channels, rng), draws)
    print_plans(f"K = 5, M = 50; {count} draws", results, np.minimum(results["Solver"][0], theirs[0]))
    print(f"\nThe solver is {theirs[1].mean() / results['Solver'][1].mean():.0f} times as fast as SLSQP.")
    return theirs[1].mean() / 1e3


def bench_large(count):
    rng = np.random.default_rng(SEED)
    layout = Layout(devices_m=rng.uniform((25, 15), (42, 45), (50, 2)).tolist(), elements=1024)
    problem, draws = (
        Problem.from_settings(UplinkSettings(layout=layout), strict=False),
        seeded_draws(layout, count, SEED),
    )
    results = measure_solvers(problem, draws)
    print_plans(f"K = 50, M = 1,024; {count} draws", results, results["Solver"][0])
    link, x = make_link(problem, draws[0], False), Solver().plan(problem, draws[0]).plan.x
    started_s = time.perf_counter()
    try:
        with np.errstate(all="ignore"):
            latency_s = slsqp_for_selection(problem, draws[0], link, x, rng, started_s + SLSQP_PATIENCE_S)
        ending = f"has an excess of {latency_s / results['Solver'][0][0] - 1:.2%}"
    except TimeoutError:
        ending = "has not finished"
    took_s = time.perf_counter() - started_s
    print(f"\nGiven the solver's selection for the first draw, SLSQP {ending} after {took_s:.0f} s.")


def bench_command(settings, slsqp_s):
    print("\n| `risfleet uplink plan --json` | Seconds | SLSQP at its rate above |\n| --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        path, environment = Path(folder) / "channels.npz", os.environ | {"NUMBA_CACHE_DIR": folder}
        command = [sys.executable, "-m", "risfleet", "uplink", "plan", path, "--no-strict", "--json"]
        for case, count in (("One draw, the first time", 1), ("One draw", 1), ("2,000 draws", 2000)):
            write_channels(path, seeded_draws(settings.layout, count, SEED))
            started_s = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True, timeout=300, env=environment)
            print(f"| {case} | {time.perf_counter() - started_s:.1f} | {count * slsqp_s:.1f} |", flush=True)


def train_stock(settings, training):
    """Stable-Baselines3 as it comes, on the same environment and networks."""
    environment = UplinkEnv(settings)
    zeros = np.zeros(environment.action_space.shape)
    learner = {"td3": TD3, "ddpg": DDPG}[training.algorithm](
        "MlpPolicy",
        environment,
        learning_rate=training.critic_learning_rate,
        buffer_size=training.buffer_size,
        learning_starts=training.random_steps,
        batch_size=training.batch_size,
        action_noise=NormalActionNoise(zeros, zeros + training.exploration_noise),
        policy_kwargs={"net_arch": {"pi": list(training.actor_layers), "qf": list(training.critic_layers)}},
        device="cpu",
    )
    learner.set_logger(Logger(folder=None, output_formats=[]))
    learner.learn(training.episodes * training.episode_steps)


def bench_training(settings, episodes):
    print("\n| A step of training, ms | risfleet | Stable-Baselines3 as it comes |\n| --- | --- | --- |")
    torch.set_num_threads(1)
    for algorithm in ("td3", "ddpg"):
        training, steps_ms = AgentSettings(algorithm=algorithm, episodes=episodes, random_steps=0), []
        for train in (train_agent, train_stock):
            train(
                settings, training.model_copy(update={"episodes": 1, "episode_steps": 4})
            )  # Loads the code.
            started_s = time.perf_counter()
            train(settings, training)
            steps_ms.append(1e3 * (time.perf_counter() - started_s) / (episodes * training.episode_steps))
        print(f"| {algorithm.upper()} | {steps_ms[0]:.1f} | {steps_ms[1]:.1f} |", flush=True)


def main(draws=200, large_draws=5, episodes=5):
    reference = UplinkSettings()
    # The first plan compiles the solver, or loads it.
    Solver(1).plan(Problem.from_settings(reference, strict=False), seeded_draws(reference.layout, 1)[0])
    with threadpool_limits(1):
        slsqp_s = bench_reference(reference, draws)
        bench_large(large_draws)
        bench_command(reference, slsqp_s)
        bench_training(reference, episodes)


if __name__ == "__main__":
    main()
