"""What every trainer works on, the interface that trainers share, and the schedule of rounds."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from pydantic import Field

from ..support.arrays import Floats, Indices
from ..support.settings import Settings

type TrainerName = Literal["numpy", "torch"]


@dataclass(frozen=True)
class Batches:
    """One batch of B examples for each of τ steps."""

    pool: Floats
    """(n, F + 1): each example's features, then a 1 that multiplies the bias."""
    rows: Indices
    """(τ, B): which examples."""
    targets: Floats
    """(τ, B, C): each row sums to 1, or if `weighted` to the weight of its example."""
    noise: Floats | None = None
    """(τ, B, F): added to the features."""
    weighted: bool = False
    midway: Callable[[], object] | None = None
    """Is called once half of the inputs have been used."""

    def __getitem__(self, steps: slice) -> Batches:
        noise = None if self.noise is None else self.noise[steps]
        return Batches(self.pool, self.rows[steps], self.targets[steps], noise, self.weighted)

    def inputs(self) -> Iterator[Floats]:
        """Each step's (B, F + 1). Gathering all at once would push the weights out of the cache."""
        for step, rows in enumerate(self.rows):
            if self.midway and step == len(self.rows) // 2:
                self.midway()
            inputs = self.pool.take(rows, 0)
            if self.noise is not None:
                inputs[:, :-1] += self.noise[step]
            yield inputs


class Examples:
    """A site's training set."""

    def __init__(self, features: Floats, targets: Floats) -> None:
        self._inputs = np.ones((len(features), features.shape[1] + 1), np.float32)
        self._inputs[:, :-1] = features
        self._targets = np.asarray(targets, np.float32)

    def __len__(self) -> int:
        return len(self._inputs)

    @property
    def features(self) -> Floats:
        """(n, F)"""
        return self._inputs[:, :-1]

    def subset(self, rows: Indices) -> Examples:
        return Examples(self.features[rows], self._targets[rows])

    def draw(self, rng: np.random.Generator, steps: int, size: int | None, jitter: float = 0.0) -> Batches:
        """Batches drawn with replacement, or the whole set if `size` is None. `jitter` is added noise."""
        count = len(self._inputs)
        rows = rng.integers(count, size=(steps, size)) if size else np.tile(np.arange(count), (steps, 1))
        noise = None
        if jitter:
            # As in a kernel density estimate, the blur narrows as examples grow denser.
            jitter *= (500 / count) ** (1 / 3)
            noise = np.float32(jitter) * rng.standard_normal(
                (*rows.shape, self.features.shape[1]), np.float32
            )
        return Batches(self._inputs, rows, self._targets.take(rows, axis=0), noise)


class Trainer(Protocol):
    """Plain stochastic gradient descent on the cross-entropy."""

    def descend(self, weights: Floats, batches: Batches, step: float) -> Floats:
        """New weights, after one step on each batch."""

    def loss(self, weights: Floats, batches: Batches) -> float:
        """The mean cross-entropy of the first batch."""


class Schedule(Settings):
    """The number of rounds, and the step size, momentum and noise in them."""

    rounds: int = Field(ge=0, le=1_000_000)
    """How many rounds of `local_steps` to take."""
    step: float = Field(gt=0, le=100)
    """α, the size of a local step."""
    decay: Literal["none", "cosine"]
    """How the step falls over the rounds."""
    momentum: float = Field(ge=0, lt=1)
    """Nesterov momentum on each round's change of the model."""
    jitter: float = Field(ge=0, le=100)
    """Noise on the training features of n examples has the standard deviation jitter·(500/n)^⅓. For an
    adaptive model it blurs the readings of a practice search, by about this many dB for a strong beam.
    """

    def step_at(self, round_number: int) -> float:
        """The step of a round, counted from 1."""
        if self.decay == "none":
            return self.step
        return self.step * (1 + math.cos(math.pi * (round_number - 1) / self.rounds)) / 2

    def advance(self, weights: Floats, velocity: Floats, trained: Floats) -> tuple[Floats, Floats]:
        """The next weights and velocity, after a round has turned `weights` into `trained`.

        Weights past the end of `velocity` get no momentum, which could turn a running variance negative.
        """
        if not self.momentum:
            return trained, velocity
        count, moved = len(velocity), trained.copy()
        velocity = self.momentum * velocity + (trained[:count] - weights[:count])
        moved[:count] += self.momentum * velocity
        return moved, velocity


class FineTuning(Schedule):
    """How each site makes the global model its own, after the last round."""

    passes: float = Field(gt=0)
    """The rounds are cut to this many passes over the site's examples, so that a few are not overfitted."""
    simulated_sweeps: int = Field(ge=0, le=1_000_000)
    """The size of the twin: sweeps that a site with a `surface` may add from a simulation of itself. `tuned`
    sets 20,000 with `start_from`, for a site with both `data` and a `surface`, and for an adaptive model with
    fewer than four simulated sweeps a pattern.
    """
