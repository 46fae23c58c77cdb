"""Planners side by side on the same draws: the numbers behind the paper's figures 3 and 4."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from .agent import Agent
from .baselines import Baseline
from .channels import Channels, seeded_draws
from .model import Problem, least_participants
from .planners import Scheme
from .settings import UplinkSettings
from .solver import Solver
from .study import CHANNEL_KINDS, Run, element_counts

SOLVER = "Solver"
BASELINE_LABELS: dict[Baseline, str] = {"fba": "FBA", "rds": "RDS", "random-phases": "random phases"}
_BANDWIDTH_FACTORS = (0.5, 0.75, 1, 1.25, 1.5)


@dataclass(frozen=True)
class Measurement:
    """One planner at one point. Its arrays are (seeds, draws); the solver has one row."""

    planner: str
    channels: str
    """Either new or fixed."""
    sweep: str
    """The setting that was changed to `value`, or "" at the scenario's own values."""
    value: float
    latency_s: Floats
    """Infinite where the plan is not feasible."""
    secret_fraction: Floats

    @property
    def feasible_share(self) -> float:
        return float(np.isfinite(self.latency_s).mean())

    @property
    def median_s(self) -> float:
        """The median latency, with an infeasible plan counted as infinite."""
        return float(np.median(self.latency_s))

    @property
    def feasible_mean_s(self) -> float:
        """The mean latency of the feasible plans, or NaN if there is none."""
        return float(self.latency_s[np.isfinite(self.latency_s)].mean()) if self.feasible_share else math.nan

    def feasible_median(self, values: Floats) -> float:
        """The median of `values` over the feasible plans, or NaN if there is none."""
        feasible = np.isfinite(self.latency_s)
        return float(np.median(values[feasible])) if feasible.any() else math.nan

    def ratios_to(self, other: Measurement) -> Floats:
        """This latency over the other's, draw by draw and for each pair of seeds, where both are feasible."""
        ours, theirs = np.broadcast_arrays(self.latency_s[:, None], other.latency_s)
        both = np.isfinite(ours) & np.isfinite(theirs)
        ratios: Floats = ours[both] / theirs[both]
        return ratios


@dataclass(frozen=True)
class Comparison:
    """What to compare planners on. The fixed channel is the one that agents train on."""

    settings: UplinkSettings
    draws: int = 200
    seed: int = 0
    strict: bool = False

    def measure_solver(self) -> Iterator[Measurement]:
        """The solver, alone and with each baseline, on every sweep; and with few bits, and for other ε."""
        schemes = {SOLVER: [Scheme(Solver())]}
        schemes |= {_label(SOLVER, name): [Scheme(Solver(), name)] for name in get_args(Baseline)}
        few_bits = {f"{SOLVER}, {bits}-bit": [Scheme(Solver(bits))] for bits in (3, 2, 1)}
        for kind in CHANNEL_KINDS:
            yield from self._measure(schemes | few_bits, kind)
            for sweep, value, changes in self._sweeps():
                yield from self._measure(schemes, kind, sweep, value, changes)
        for label, epsilon in self._epsilons():
            for factor in _BANDWIDTH_FACTORS:
                bandwidth_hz = self.settings.bandwidth_hz * factor
                changes = {"bandwidth_hz": bandwidth_hz, "convergence.epsilon": epsilon}
                yield from self._measure({label: schemes[SOLVER]}, "new", "epsilon", bandwidth_hz, changes)

    def measure_agents(self, agents: Mapping[Run, Agent]) -> Iterator[Measurement]:
        """Each agent on its own kind of channels, wherever the surface has its number of elements."""
        for kind in CHANNEL_KINDS:
            for sweep, value, changes in [("", math.nan, {}), *self._sweeps()]:
                elements = changes.get("layout.elements", self.settings.layout.elements)
                schemes: dict[str, list[Scheme]] = {}
                for run, agent in agents.items():
                    training = run.training
                    as_published = run.variation in ("", f"elements{elements}")
                    if as_published and (training.channels, agent.elements) == (kind, elements):
                        label = _label(training.algorithm.upper(), training.baseline)
                        schemes.setdefault(label, []).append(Scheme(agent, training.baseline))
                yield from self._measure(schemes, kind, sweep, value, changes)

    def _sweeps(self) -> Iterator[tuple[str, float, dict[str, Any]]]:
        for thirds in range(1, 6):
            sizes = [size * thirds / 3 for size in self.settings.model_bits]
            yield "model_bits", float(np.mean(sizes)), {"model_bits": sizes}
        for count in element_counts(self.settings):
            yield "elements", count, {"layout.elements": count}
        for factor in _BANDWIDTH_FACTORS:
            bandwidth_hz = self.settings.bandwidth_hz * factor
            yield "bandwidth_hz", bandwidth_hz, {"bandwidth_hz": bandwidth_hz}

    def _epsilons(self) -> Iterator[tuple[str, float]]:
        for factor in (0.25, 0.5, 1, 2):
            epsilon = self.settings.convergence.epsilon * factor
            bound = self.settings.convergence.model_copy(update={"epsilon": epsilon})
            try:
                count = least_participants(bound, len(self.settings.layout.devices_m))
            except InputError:
                continue
            yield f"ε = {epsilon:g} (n ≥ {count})", epsilon

    def _measure(
        self,
        schemes: Mapping[str, Sequence[Scheme]],
        kind: str,
        sweep: str = "",
        value: float = math.nan,
        changes: Mapping[str, Any] | None = None,
    ) -> Iterator[Measurement]:
        settings = self.settings.changed(changes or {})
        problem = Problem.from_settings(settings, strict=self.strict)
        if kind == "new":
            draws = seeded_draws(settings.layout, self.draws, self.seed)
        else:
            draws = seeded_draws(settings.layout, 1) * self.draws
        for label, seeds in schemes.items():
            # On a fixed channel, only a random baseline's plans differ from one another.
            varies = kind == "new" or seeds[0].baseline in ("rds", "random-phases")
            results = np.array(
                [self._plan(scheme, problem, draws if varies else draws[:1]) for scheme in seeds]
            )
            yield Measurement(label, kind, sweep, value, results[..., 0], results[..., 1])

    def _plan(self, scheme: Scheme, problem: Problem, draws: list[Channels]) -> list[tuple[float, float]]:
        return [
            (outcome.latency_s if outcome.feasible else math.inf, outcome.secret_fraction)
            for outcome in scheme.plan_all(problem, draws, self.seed)
        ]


def _label(planner: str, baseline: Baseline | None) -> str:
    return f"{planner} + {BASELINE_LABELS[baseline]}" if baseline else planner
