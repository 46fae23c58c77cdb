import json
from dataclasses import replace

import numpy as np
import pytest

from risfleet.support.errors import InputError
from risfleet.uplink.channel_files import read_channels
from risfleet.uplink.channels import Channels, seeded_draws
from risfleet.uplink.model import Plan, Problem, assess, least_participants
from risfleet.uplink.settings import Convergence, Layout, UplinkSettings
from risfleet.uplink.solver import Solver


@pytest.mark.parametrize("index", range(3))
def test_worked_examples_to_nine_digits(shared_data, index):
    example = json.loads((shared_data / "uplink" / "worked.json").read_bytes())["examples"][index]
    given, expected = example["params"], example["expected"]
    settings = UplinkSettings(
        bandwidth_hz=given["B_hz"],
        power_w=given["P_w"],
        base_station_noise_w=given["noise_bs_w"],
        eavesdropper_noise_w=given["noise_eve_w"],
        cycles_per_sample=given["c"],
        samples=given["D"],
        cpu_hz=given["f_hz"],
        model_bits=given["S_bits"],
        min_secrecy_bps=given["Rmin_bps"],
    )
    channels = Channels(**{name: np.array(pairs) @ [1, 1j] for name, pairs in example["channels"].items()})
    problem = Problem.from_settings(settings, channels.devices, strict=False)
    x = np.array(example["x"], bool)
    outcome = assess(problem, channels, Plan(x, np.array(example["b"]), np.array(example["theta_rad"])))

    for name, values in {
        "rate_bs_bps": outcome.rate_bps,
        "rate_eve_bps": outcome.eavesdropper_bps,
        "secrecy_bps": outcome.secrecy_bps,
        "t_local_s": problem.compute_s,
        "t_upload_s": outcome.upload_s,
    }.items():
        np.testing.assert_allclose(values[x], np.array(expected[name], float)[x], rtol=1e-10)
    assert outcome.latency_s == pytest.approx(expected["latency_s"], rel=1e-10)
    assert outcome.feasible == expected["secrecy_ok"]


def test_strict_uploads_go_at_the_secrecy_rate():
    # One device, with a ratio to the noise of 15 at the base station and 3 at the eavesdropper.
    none = np.zeros(1, complex)
    channels = Channels(none[None], none, none, np.array([15e-13**0.5]), np.array([3e-13**0.5]))
    plan = Plan(np.array([True]), np.ones(1), np.zeros(1))
    weak, strict = (
        assess(Problem.from_settings(UplinkSettings(), 1, strict=strict), channels, plan)
        for strict in (False, True)
    )
    assert (weak.latency_s, weak.secret_fraction) == pytest.approx((0.00625 + 3 / 40, 0.5))
    assert (strict.latency_s, strict.secret_fraction) == pytest.approx((0.00625 + 3 / 20, 1))


@pytest.mark.parametrize("devices", [1, 5, 50])
@pytest.mark.parametrize("epsilon", [0.021, 0.05, 0.1, 0.2, 0.41, 30])
def test_head_count_is_the_papers_inequality(devices, epsilon):
    allowed = [n for n in range(1, devices + 1) if 0.02 + 0.2 + 0.2 * (devices - 2 * n) / n <= epsilon]
    assert least_participants(Convergence(epsilon=epsilon), devices) == min(allowed)


def test_head_count_on_the_boundary():
    assert least_participants(Convergence(epsilon=0.02), 5) == 5
    assert least_participants(Convergence(epsilon=0.07), 5) == 4
    with pytest.raises(InputError, match=r"at least 0\.02"):
        least_participants(Convergence(epsilon=0.019), 5)


def test_each_broken_constraint_is_named(problem, draws):
    plan = Solver().plan(problem, draws[0]).plan
    jammer, participant = int(np.argmin(plan.x)), int(np.argmax(plan.x))
    starved = np.where(np.arange(5) == participant, 0, plan.b)

    def broken(plan=plan, **changes):
        return list(assess(replace(problem, **changes), draws[0], plan).violations)

    assert broken() == []
    assert broken(replace(plan, b=plan.b * 1.001)) == ["bandwidth"]
    assert broken(least_participants=5) == ["convergence"]
    assert broken(min_secrecy_bps=np.full(5, 1e9)) == ["secrecy"]
    assert broken(required=np.arange(5) == jammer) == ["required"]
    assert broken(replace(plan, b=starved), min_secrecy_bps=np.zeros(5)) == ["latency"]
    assert broken(replace(plan, theta=plan.theta * np.nan)) == ["secrecy"]


def test_draws_have_the_statistics_of_the_reference_draws(shared_data, draws):
    reference = read_channels(shared_data / "uplink" / "draws.npz")
    for name in ("h_kr", "h_rb", "h_re", "h_kb", "h_ke"):
        ours, theirs = (np.array([getattr(draw, name) for draw in group]) for group in (draws, reference))
        assert np.mean(abs(ours) ** 2) == pytest.approx(np.mean(abs(theirs) ** 2), rel=0.25)
        if name not in ("h_kb", "h_ke"):
            assert np.linalg.norm(ours.mean(0) - theirs.mean(0)) < 0.15 * np.linalg.norm(ours.mean(0))


def test_a_larger_surface_extends_a_smaller_one():
    (small,), (large,) = (seeded_draws(Layout(elements=count), 1) for count in (10, 30))
    np.testing.assert_allclose(large.h_kr[:, :10], small.h_kr)
    np.testing.assert_allclose(large.h_kb, small.h_kb)


def test_settings_that_do_not_fit_the_devices():
    with pytest.raises(InputError, match="power_w has 2 values for 5 devices"):
        Problem.from_settings(UplinkSettings(power_w=[1, 2]))
    with pytest.raises(InputError, match="no device 5"):
        Problem.from_settings(UplinkSettings(), required=[5])
    with pytest.raises(InputError, match="both ends of a link"):
        UplinkSettings().changed({"layout.surface_m": [30, 15]})
