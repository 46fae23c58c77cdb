"""Choosing a planner by name, and planning many draws with it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any, Protocol, cast, get_args

import numpy as np

from ..support.errors import InputError, suggestion
from ..support.seeding import random_stream
from .baselines import Baseline, Held, hold
from .channels import Channels
from .model import Outcome, Problem, on_true_channels


class Planner(Protocol):
    def plan(self, problem: Problem, channels: Channels, held: Held | None = None) -> Outcome:
        """A plan that keeps what is `held`, as `model.assess` judges it."""


@dataclass(frozen=True)
class Scheme:
    """A planner, alone or under one of the paper's baselines."""

    planner: Planner
    baseline: Baseline | None = None

    def plan_all(self, problem: Problem, draws: Iterable[Channels], seed: int = 0) -> Iterator[Outcome]:
        """An outcome for each draw. `seed` fixes a baseline's random choices."""
        for index, channels in enumerate(draws):
            yield self.plan(problem, channels, seed, index)

    def plan(self, problem: Problem, channels: Channels, seed: int, index: int) -> Outcome:
        held = None
        if self.baseline:
            held = hold(self.baseline, problem, channels.elements, random_stream(seed, "baseline", index))
        return self.planner.plan(problem, channels, held)


def open_scheme(name: str = "solver", bits: int = 0, *, once: bool = False) -> Scheme:
    """`name` is "solver", a baseline to put on the solver, or the path of an agent's ONNX file.

    `once` is the solver's.
    """
    known, word = ("solver", *get_args(Baseline)), name.lower()
    if word in known:
        from .solver import Solver

        return Scheme(Solver(bits, once), None if word == "solver" else cast(Baseline, word))
    if word.endswith(".onnx") or Path(name).is_file():
        from .agent import Agent

        agent = Agent.load(name, bits)
        return Scheme(agent, agent.card.training.baseline)
    if word in ("td3", "ddpg"):
        raise InputError(
            f"{name} must be trained first: `risfleet uplink train --algorithm {word} --out {word}.onnx`; "
            f"then give {word}.onnx as the planner"
        )
    raise InputError(f"unknown planner {name!r}; {suggestion(name, [*known, 'AGENT.onnx'])}")


def judge_all(
    problem: Problem, promised: Sequence[Outcome], estimates: Sequence[Channels], true: Sequence[Channels]
) -> dict[str, Any]:
    """What becomes of the feasible plans among those made on `estimates`. Latencies are medians."""
    shapes = [(len(draws), draws[0].devices, draws[0].elements) for draws in (true, estimates)]
    if shapes[0] != shapes[1]:
        raise InputError(f"the true channels have n, K, M = {shapes[0]}, but the estimates {shapes[1]}")
    pairs = [
        (each, on_true_channels(problem, each, channels))
        for each, channels in zip(promised, true, strict=True)
        if each.feasible
    ]
    held = [outcome for _, outcome in pairs if outcome.feasible]
    return {
        "plans": len(pairs),
        "feasible": len(held),
        "secret_plans": sum(not outcome.leaked.any() for _, outcome in pairs),
        "uploads": sum(int(np.count_nonzero(outcome.sent_bps)) for _, outcome in pairs),
        "leaked_uploads": sum(int(outcome.leaked.sum()) for _, outcome in pairs),
        "promised_latency_s": median(each.latency_s for each, _ in pairs) if pairs else None,
        "latency_s": median(outcome.latency_s for outcome in held) if held else None,
    }
