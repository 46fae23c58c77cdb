"""What an algorithm's `train_locally` works with: one site's part of a round, on its controller."""

from collections.abc import Iterator, Mapping

import numpy as np

from ..models.training import Batches, Trainer
from ..support.arrays import Floats
from .messages import Train


class LocalRound:
    """A site's half of a round. It holds the round's `number` and its `step` α.

    Every vector is laid out like the model's weights. Nothing here outlives the request. Changes to a
    network's buffers and frozen weights are ignored.
    """

    def __init__(
        self,
        request: Train,
        trainer: Trainer,
        batches: Batches,
        parameter_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.number = request.round
        self.step = request.step
        self.start = request.weights
        """As the server sent them."""
        self.weights = request.weights.copy()
        """Train these: they go back to the server."""
        self.numbers: Mapping[str, float] = request.numbers or {}
        """As given to `Round.train`."""
        self.vectors: Mapping[str, Floats] = request.vectors or {}
        """As given to `Round.train`."""
        self.rng = rng
        """Keyed by the seed, the site and the round."""
        self.snapshot: Floats | None = None
        self._snapshot_step = request.snapshot_step
        self._trainer = trainer
        self._batches = batches
        self._parameter_count = parameter_count
        self._untrained = request.weights[parameter_count:]
        """A network's frozen weights and running statistics, which only the network itself may change."""

    def batches(self) -> Iterator[Batches]:
        """The round's τ batches, for a local step each. They are those that plain descent would get."""
        for taken in range(len(self._batches.rows)):
            if taken == self._snapshot_step:
                self.snapshot = self.settled()
            yield self._batches[taken : taken + 1]

    def gradient(self, batch: Batches, at: Floats | None = None) -> Floats:
        """Of the batch's mean loss, at `weights` unless another point is given."""
        before = self.settled(at)
        # A step of 1 changes the weights by the gradient, so any trainer and any network can give it.
        after = self._trainer.descend(before, batch, 1.0)
        if at is None:
            self._untrained = after[self._parameter_count :]
        before -= after
        before[self._parameter_count :] = 0
        return before

    def loss(self, batch: Batches, at: Floats | None = None) -> float:
        """The batch's mean loss in nats, at `weights` unless another point is given."""
        return self._trainer.loss(self.settled(at), batch)

    def settled(self, weights: Floats | None = None) -> Floats:
        """A float32 copy, in which what is not trained is as the network left it."""
        settled = np.array(self.weights if weights is None else weights, np.float32)
        if settled.shape != self.start.shape:
            raise ValueError(f"the model has {len(self.start):,} weights, not an array of {settled.shape}")
        settled[self._parameter_count :] = self._untrained
        return settled
