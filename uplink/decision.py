"""The paper's decision process: what an agent sees, how its action becomes a plan, and its reward."""

import numpy as np

from ..support.arrays import Floats
from .baselines import Held
from .channels import Channels
from .model import Outcome, Plan, Problem

LATENCY_CAP_S = 5.0
PENALTY = 5.0
_FULL_SCALE_BITS_PER_HZ = 16


def state_size(devices: int) -> int:
    """The length of what `observe` gives."""
    return 1 + 2 * devices


def action_size(devices: int, elements: int) -> int:
    """The length of what `plan_from_action` takes."""
    return 2 * devices + elements


def opening_action(devices: int, elements: int) -> Floats:
    """The action in force before the agent's first: everyone uploads, with equal shares."""
    return np.ones(action_size(devices, elements))


def plan_from_action(action: Floats, problem: Problem, held: Held) -> Plan:
    """Action (19), 2K + M values from −1 to 1: `x = a > 0`, `b` by softmax, `θ = π(a + 1)`."""
    wishes, weights, phases = np.split(action.astype(float), [problem.devices, 2 * problem.devices])
    x = (wishes > 0) | problem.required if held.x is None else held.x
    shares = x * (1.0 if held.equal_shares else np.exp(weights))
    theta = np.pi * (phases + 1) if held.theta is None else held.theta
    return Plan(x, shares / (shares.sum() or 1), theta)


def observe(problem: Problem, channels: Channels, plan: Plan) -> Floats:
    """State (18): the bandwidth in use, and each participant's channel to the base station under `plan`.

    A channel keeps its phase, but its size is put on the scale of a rate, which is near 1.
    """
    amplitude = (problem.amplitude_scale * channels.combined(plan.theta))[0]
    size = plan.x * np.log2(1 + np.abs(amplitude) ** 2) / _FULL_SCALE_BITS_PER_HZ
    phase = np.angle(amplitude)
    return np.concatenate([[plan.b.sum()], size * np.cos(phase), size * np.sin(phase)], dtype=np.float32)


def reward(outcome: Outcome) -> float:
    """(20) and (21): minus the latency, which is capped, less a penalty for each broken constraint."""
    return -min(outcome.latency_s, LATENCY_CAP_S) - PENALTY * len(outcome.violations)
