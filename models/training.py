"""What every trainer works on, and the interface that trainers share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .mlp import Mlp

type TrainerName = Literal["numpy", "torch"]


@dataclass(frozen=True)
class Batches:
    """One batch of B examples for each of τ steps."""

    pool: Floats
    """(n, F + 1): each example's features, then a 1 that multiplies the bias."""
    rows: Indices
    """(τ, B): which examples."""
    targets: Floats
    """(τ, B, C): each row sums to 1."""
    noise: Floats | None = None
    """(τ, B, F): added to the features."""

    def __getitem__(self, steps: slice) -> Batches:
        noise = None if self.noise is None else self.noise[steps]
        return Batches(self.pool, self.rows[steps], self.targets[steps], noise)

    def inputs(self) -> Iterator[Floats]:
        """Each step's (B, F + 1). Gathering all at once would push the weights out of the cache."""
        for step, rows in enumerate(self.rows):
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

    @property
    def features(self) -> Floats:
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


def make_trainer(name: TrainerName, network: Mlp) -> Trainer:
    if name == "numpy":
        from .numpy_trainer import NumpyTrainer

        return NumpyTrainer(network)
    try:
        from .torch_trainer import TorchTrainer
    except ImportError as error:
        raise InputError('training.trainer = "torch" needs PyTorch; install the extra [torch]') from error
    return TorchTrainer(network)
