"""The paper's baselines. Each holds one part of the plan, and leaves the rest to a planner."""

from dataclasses import dataclass
from math import comb
from typing import Literal

import numpy as np

from ..support.arrays import Floats
from .model import Mask, Problem

Baseline = Literal["fba", "rds", "random-phases"]
"""Fixed (equal) bandwidth allocation, random device selection, and random phases."""


@dataclass(frozen=True)
class Held:
    """The parts of a plan that the planner may not choose."""

    equal_shares: bool = False
    x: Mask | None = None
    theta: Floats | None = None


def hold(baseline: Baseline | None, problem: Problem, elements: int, rng: np.random.Generator) -> Held:
    """Draw what `baseline` holds for one round."""
    if baseline == "rds":
        return Held(x=_random_selection(problem, rng))
    if baseline == "random-phases":
        return Held(theta=rng.uniform(0, 2 * np.pi, elements))
    return Held(equal_shares=baseline == "fba")


def _random_selection(problem: Problem, rng: np.random.Generator) -> Mask:
    """Uniform over the selections that hold the required devices and meet the convergence bound."""
    optional = np.flatnonzero(~problem.required)
    ways = np.array([float(comb(len(optional), jammers)) for jammers in range(problem.most_jammers + 1)])
    x = np.ones(problem.devices, bool)
    x[rng.choice(optional, rng.choice(len(ways), p=ways / ways.sum()), replace=False)] = False
    return x
