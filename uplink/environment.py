"""The paper's decision process as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np

from ..support.arrays import Floats
from .baselines import Baseline, hold
from .channels import Channels, draw_channels
from .decision import action_size, observe, opening_action, plan_from_action, reward, state_size
from .model import Problem, assess
from .settings import UplinkSettings


class UplinkEnv(gymnasium.Env[Floats, Floats]):
    """One step is one round. Its channels are `fixed`, or else drawn anew from the settings' layout.

    The state shows the coming round's channels under the last action. `info` holds the step's
    `latency_s` and whether its plan was `feasible`.
    """

    def __init__(
        self,
        settings: UplinkSettings,
        fixed: Channels | None = None,
        *,
        baseline: Baseline | None = None,
        strict: bool = False,
        episode_steps: int = 100,
    ) -> None:
        self._layout = settings.layout
        self._fixed = fixed
        self._baseline = baseline
        self._episode_steps = episode_steps
        self._problem = Problem.from_settings(settings, fixed.devices if fixed else None, strict=strict)
        self._elements = fixed.elements if fixed else settings.layout.elements
        devices = self._problem.devices
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (state_size(devices),))
        self.action_space = gymnasium.spaces.Box(-1, 1, (action_size(devices, self._elements),))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        self._steps = 0
        return self._begin_round(opening_action(self._problem.devices, self._elements)), {}

    def step(self, action: Floats) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        outcome = assess(self._problem, self._channels, plan_from_action(action, self._problem, self._held))
        self._steps += 1
        info = {"latency_s": outcome.latency_s, "feasible": outcome.feasible}
        return self._begin_round(action), reward(outcome), False, self._steps >= self._episode_steps, info

    def _begin_round(self, last_action: Floats) -> Floats:
        self._channels = self._fixed or draw_channels(self._layout, self.np_random)
        self._held = hold(self._baseline, self._problem, self._elements, self.np_random)
        plan = plan_from_action(last_action, self._problem, self._held)
        return observe(self._problem, self._channels, plan)
