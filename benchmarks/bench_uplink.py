"""The uplink solver's speed and quality on one core, beside SciPy's SLSQP on the same draws.

SLSQP gets exact Jacobians, the solver's steps of noise, and the solver's bounds to prune selections with.
"""

import math
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from risfleet.uplink.channel_files import write_channels
from risfleet.uplink.channels import seeded_draws
from risfleet.uplink.model import Plan, Problem, assess
from risfleet.uplink.objective import best_splits, make_link
from risfleet.uplink.selections import every_selection
from risfleet.uplink.settings import Layout, UplinkSettings
from risfleet.uplink.solver import Solver

SEED = 2024


def slsqp_for_selection(problem, channels, link, x, rng):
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


def report(name, latency_s, times_ms, reference_s):
    feasible = np.isfinite(latency_s)
    excess = np.mean(latency_s[feasible] / reference_s[feasible] - 1)
    print(
        f"  {name:18}{times_ms.mean():9.2f} ms a plan (slowest {times_ms.max():7.1f}), "
        f"{feasible.mean():4.0%} feasible, {excess:7.2%} mean excess"
    )


def bench_size(settings, count, with_slsqp):
    problem, draws = Problem.from_settings(settings), seeded_draws(settings.layout, count, SEED)
    print(f"K = {problem.devices}, M = {settings.layout.elements}, {count} draws")
    results = {
        f"solver, {bits}-bit" if bits else "solver": measure(
            lambda channels, bits=bits: latency_of(Solver(bits).plan(problem, channels)), draws
        )
        for bits in (0, 3, 2, 1)
    }
    reference_s = results["solver"][0]
    if with_slsqp:
        rng = np.random.default_rng(SEED)
        results["SciPy SLSQP"] = measure(lambda channels: slsqp(problem, channels, rng), draws)
        reference_s = np.minimum(reference_s, results["SciPy SLSQP"][0])
    for name, result in results.items():
        report(name, *result, reference_s)
    if with_slsqp:
        print(
            f"  the solver is {results['SciPy SLSQP'][1].mean() / results['solver'][1].mean():.0f}× as fast"
        )


def bench_command(settings):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "channels.npz"
        for count in (1, 2000):
            write_channels(path, seeded_draws(settings.layout, count, SEED))
            started_s = time.perf_counter()
            command = [sys.executable, "-m", "risfleet.fleet", "uplink", "plan", path, "--json"]
            subprocess.run(command, check=True, capture_output=True, timeout=300)
            print(f"`risfleet uplink plan --json`, {count} draws: {time.perf_counter() - started_s:.2f} s")


def main():
    reference = UplinkSettings()
    # The first plan compiles the solver, or loads it.
    Solver(1).plan(Problem.from_settings(reference), seeded_draws(reference.layout, 1)[0])
    positions_m = np.random.default_rng(SEED).uniform((25, 15), (42, 45), (50, 2))
    with threadpool_limits(1):
        bench_size(reference, 200, with_slsqp=True)
        bench_size(UplinkSettings(layout=Layout(devices_m=positions_m.tolist(), elements=1024)), 5, False)
    bench_command(reference)


if __name__ == "__main__":
    main()
