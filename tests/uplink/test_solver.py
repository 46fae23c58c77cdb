from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime, linprog

from risfleet.support.errors import InputError
from risfleet.uplink.baselines import Held, hold
from risfleet.uplink.channel_files import read_channels
from risfleet.uplink.channels import seeded_draws
from risfleet.uplink.model import Problem
from risfleet.uplink.objective import SCRATCH_ROWS, Smoothing, make_link, smooth_cost
from risfleet.uplink.planners import open_scheme
from risfleet.uplink.settings import Layout, UplinkSettings
from risfleet.uplink.solver import Solver

UNEQUAL = UplinkSettings(
    power_w=[0.1, 0.02, 0.3, 0.1, 0.05],
    cpu_hz=[1e9, 1e8, 2e9, 5e7, 1e9],
    model_bits=[1e6, 3e6, 2e6, 5e5, 8e6],
    min_secrecy_bps=3e6,
)


def latencies(outcomes):
    return np.array([outcome.latency_s if outcome.feasible else np.inf for outcome in outcomes])


def solve(problem, draws, name="solver", bits=0):
    return list(open_scheme(name, bits).plan_all(problem, draws))


def test_matches_the_best_known_plans(shared_data, problem):
    path = shared_data / "uplink" / "draws.npz"
    found_s = latencies(solve(problem, read_channels(path)))
    with np.load(path) as known:
        assert (found_s / known["best_latency"]).max() < 1.005
        assert (found_s >= known["lower_bound"] * (1 - 1e-5)).all()


@pytest.mark.parametrize(("bits", "limit"), [(3, 0.08), (2, 0.25), (1, 1.5)])
def test_few_bits_stay_close_to_continuous_phases(problem, draws, bits, limit):
    outcomes = solve(problem, draws, bits=bits)
    assert np.mean(latencies(outcomes) / latencies(solve(problem, draws))) < 1 + limit
    states = np.array([outcome.plan.theta for outcome in outcomes]) * 2**bits / (2 * np.pi)
    assert set(states.round(9).ravel()) == set(range(2**bits))


@pytest.mark.parametrize("strict", [False, True])
def test_finds_what_trying_every_state_finds(strict):
    settings = UNEQUAL.changed({"layout.elements": 6, "layout.surface_exponent": 1.6})
    problem = Problem.from_settings(settings, strict=strict)
    patterns = np.pi * np.array(list(product((0, 1), repeat=6)))
    draws = seeded_draws(settings.layout, 20)
    least_s = np.array(
        [
            latencies(Solver().plan(problem, draw, Held(theta=theta)) for theta in patterns).min()
            for draw in draws
        ]
    )
    found_s, possible = latencies(solve(problem, draws, bits=1)), np.isfinite(least_s)
    assert possible.sum() > 10
    assert np.mean(found_s[possible] / least_s[possible]) < 1.01


def test_no_other_split_of_the_band_is_faster(draws):
    problem = Problem.from_settings(UNEQUAL, strict=False)
    outcomes = [outcome for outcome in solve(problem, draws[:30]) if outcome.feasible]
    assert any(np.isclose(outcome.secrecy_bps, 3e6, rtol=1e-4).any() for outcome in outcomes)
    for outcome in outcomes:
        x, b = outcome.plan.x, outcome.plan.b[outcome.plan.x]
        window_s = outcome.latency_s * 0.9999 - problem.compute_s[x]
        per_share = np.vstack([np.diag(outcome.rate_bps[x] / b), np.diag(outcome.secrecy_bps[x] / b)])
        needed = np.concatenate([problem.model_bits[x] / window_s, problem.min_secrecy_bps[x]])
        assert linprog(np.ones(len(b)), -per_share, -needed).fun > 1


@pytest.mark.parametrize(("strict", "equal_shares"), list(product((False, True), repeat=2)))
def test_gradient_of_the_smooth_cost(draws, strict, equal_shares):
    problem = Problem.from_settings(UNEQUAL, strict=strict)
    link, x = make_link(problem, draws[0], equal_shares), np.array([True, True, False, True, True])
    smoothing = Smoothing(10.0, 0.2, 2.0, np.ones(5))
    slopes, scratch = np.zeros(15), np.zeros((SCRATCH_ROWS, 5))

    def cost(logs):
        return smooth_cost(link, x, np.exp(logs[:10]), np.exp(logs[10:]), smoothing, scratch, slopes)

    snr = problem.snr(draws[0], np.zeros(50)).ravel()
    logs = np.concatenate([np.log(snr), np.full(5, 0.1)])
    numerical = approx_fprime(logs, cost, 1e-6)
    cost(logs)
    np.testing.assert_allclose(slopes * np.append(snr, np.ones(5)), numerical, rtol=1e-3, atol=1e-4)


def test_strict_plans_protect_everything_and_beat_slowed_weak_ones(problem, draws):
    weak, strict = solve(problem, draws), solve(replace(problem, strict=True), draws)
    slowed_s = latencies(weak) / [outcome.secret_fraction for outcome in weak]
    assert all(outcome.secret_fraction == 1 for outcome in strict)
    assert (latencies(strict) > latencies(weak) * 0.995).all()
    assert (latencies(strict) < slowed_s * 1.005).all()


def test_required_devices_take_part(draws):
    outcomes = solve(Problem.from_settings(UplinkSettings(), required=[4], strict=False), draws[:50])
    assert all(outcome.plan.x[4] for outcome in outcomes)
    assert np.isfinite(latencies(outcomes)).mean() > 0.9


@pytest.mark.parametrize("baseline", ["fba", "rds", "random-phases"])
def test_baselines_keep_their_part_and_are_no_faster(problem, draws, baseline):
    rng = np.random.default_rng(0)
    for channels in draws[:30]:
        held = hold(baseline, problem, channels.elements, rng)
        outcome = Solver().plan(problem, channels, held)
        plan = outcome.plan
        kept, expected = {
            "fba": (plan.b, plan.x / plan.x.sum()),
            "rds": (plan.x, held.x),
            "random-phases": (plan.theta, held.theta),
        }[baseline]
        np.testing.assert_allclose(kept, expected)
        assert latencies([outcome])[0] > Solver().plan(problem, channels).latency_s * 0.995


@pytest.mark.parametrize("bits", [0, 2])
def test_an_eavesdropper_that_hears_as_well_leaves_no_secure_plan(problem, draws, bits):
    twin = replace(draws[0], h_re=draws[0].h_rb, h_ke=draws[0].h_kb)
    silence = replace(draws[0], h_kr=0 * draws[0].h_kr, h_kb=0 * draws[0].h_kb)
    for channels in (twin, silence):
        assert list(Solver(bits).plan(problem, channels).violations) == ["secrecy"]


def test_channels_in_absurd_units_are_refused(problem, draws):
    with pytest.raises(InputError, match="check the units"):
        Solver().plan(problem, replace(draws[0], h_kb=draws[0].h_kb * 1e200))


def test_many_devices_beat_random_selection():
    positions_m = np.random.default_rng(0).uniform((25, 15), (42, 45), (20, 2))
    settings = UplinkSettings(layout=Layout(devices_m=positions_m.tolist(), elements=128))
    problem, (channels,) = (
        Problem.from_settings(settings, required=[3], strict=False),
        seeded_draws(settings.layout, 1),
    )
    outcome = Solver().plan(problem, channels)
    assert outcome.feasible
    assert outcome.latency_s < latencies(solve(problem, [channels] * 30, "rds")).min()


def test_a_large_plan_gains_from_its_last_polish(monkeypatch):
    positions_m = np.random.default_rng(1).uniform((25, 15), (42, 45), (100, 2))
    settings = UplinkSettings(layout=Layout(devices_m=positions_m.tolist(), elements=4096))
    problem, (channels,) = Problem.from_settings(settings, strict=False), seeded_draws(settings.layout, 1)
    polished = Solver().plan(problem, channels)
    monkeypatch.setattr("risfleet.uplink.solver._Search.polish", lambda search: None)
    assert polished.feasible
    assert polished.latency_s < 0.99 * Solver().plan(problem, channels).latency_s


def test_a_plan_depends_on_its_own_draw_alone(problem, draws):
    forward, backward = solve(problem, draws[:5], bits=2), solve(problem, draws[4::-1], bits=2)
    np.testing.assert_array_equal(forward[0].plan.theta, backward[-1].plan.theta)


@pytest.mark.parametrize("strict", [False, True])
def test_an_uncompiled_plan_is_the_compiled_one(draws, strict):
    problem = Problem.from_settings(UNEQUAL, strict=strict)
    uncompiled, compiled = (Solver(once=once).plan(problem, draws[0]) for once in (True, False))
    assert compiled.feasible
    assert uncompiled.plan.x.tolist() == compiled.plan.x.tolist()
    assert uncompiled.latency_s == pytest.approx(compiled.latency_s, rel=1e-3)
