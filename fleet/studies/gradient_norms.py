"""The left side of theorem 1 of Ben Issaid et al.: the mean over a run of ‖∇F‖², F = Σ λ_n·ℓ_n(θ)."""

import numpy as np

from ...controller.controller import Controller
from ...ps.checkpoint import Checkpoint
from ...ps.messages import Train, Update
from ...support.arrays import Floats
from ..in_memory import run_in_memory
from ..scenario import Scenario

_ROUNDS_MEASURED = 24


class GradientNorms:
    """Takes the gradient on all training samples: at the start, and after rounds ever further apart."""

    def __init__(self, scenario: Scenario) -> None:
        untrained = scenario.training.model_copy(update={"rounds": 0})
        start = run_in_memory(scenario.model_copy(update={"training": untrained}))
        # One step of size 1 on the whole set changes the weights by the gradient.
        whole_set = start.state.prepare.local.model_copy(update={"batch_size": "all", "local_steps": 1})
        self._controllers = [Controller(site) for site in scenario.sites()]
        for controller in self._controllers:
            controller.answer(start.state.prepare.model_copy(update={"local": whole_set}))
        spread = np.linspace(0, 1, _ROUNDS_MEASURED) ** 2
        self._wanted = set((scenario.training.rounds * spread).round().tolist())
        self.squared_norms: dict[int, float] = {}
        self.measure(start.state, start.duals)

    def measure(self, state: Checkpoint, duals: Floats) -> None:
        if state.round not in self._wanted:
            return
        gradient = np.zeros(len(state.weights))
        for controller, dual in zip(self._controllers, duals, strict=True):
            update = controller.answer(Train(round=0, weights=state.weights, step=1.0))
            assert isinstance(update, Update)
            gradient += dual * (state.weights - update.weights)
        self.squared_norms[state.round] = float(gradient @ gradient)

    def mean(self) -> float:
        rounds, norms = list(self.squared_norms), list(self.squared_norms.values())
        return float(np.trapezoid(norms, rounds) / rounds[-1]) if rounds[-1] else norms[0]
