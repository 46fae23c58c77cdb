"""Choosing a planner by name, and planning many draws with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, cast, get_args

from ..support.errors import InputError, suggestion
from ..support.seeding import random_stream
from .baselines import Baseline, Held, hold
from .channels import Channels
from .model import Outcome, Problem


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
            held = None
            if self.baseline:
                held = hold(self.baseline, problem, channels.elements, random_stream(seed, "baseline", index))
            yield self.planner.plan(problem, channels, held)


def open_scheme(name: str = "solver", bits: int = 0) -> Scheme:
    """`name` is "solver", a baseline to put on the solver, or the path of an agent's ONNX file."""
    known, word = ("solver", *get_args(Baseline)), name.lower()
    if word in known:
        from .solver import Solver

        return Scheme(Solver(bits), None if word == "solver" else cast(Baseline, word))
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
