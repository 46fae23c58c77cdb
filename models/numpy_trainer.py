"""Backpropagation for the built-in MLP in NumPy.

At this size a NumPy call costs as much as its arithmetic, so a step makes few calls and reuses its buffers:
biases ride in the matrices, and activations are stored units × batch, which keeps every buffer contiguous.
"""

from typing import Literal

import numpy as np

from ..support.arrays import Floats
from .mlp import Mlp
from .training import Batches

_ZERO = np.float32(0)
_LEAST_SCORE = np.float32(-40)


class NumpyTrainer:
    """A `Trainer` that holds only buffers, and so serves one thread."""

    def __init__(self, network: Mlp) -> None:
        self._network = network
        self._weights, self._change = np.empty((2, network.weight_count), np.float32)
        self._layers = network.layers(self._weights)
        self._changes = network.layers(self._change)
        self._batch_size = 0

    def _allocate(self, batch_size: int) -> None:
        self._batch_size = batch_size
        hidden = self._network.sizes[1:-1]
        outputs = [np.ones((units + 1, batch_size), np.float32) for units in hidden]
        self._forward = [
            (layer, np.empty((batch_size, units), np.float32), output[:-1], output.T)
            for layer, units, output in zip(self._layers, hidden, outputs, strict=False)
        ]
        self._backward = [
            (layer[:-1], change, output, output[:-1], *np.empty((2, len(output) - 1, batch_size), np.float32))
            for layer, change, output in zip(self._layers[1:], self._changes[1:], outputs, strict=True)
        ][::-1]
        # NumPy's inner loops follow the memory, and are quick only along the longer side.
        patterns = self._network.sizes[-1]
        self._scores = np.empty((patterns, batch_size), np.float32, "F" if patterns > batch_size else "C")

    def _load(self, weights: Floats, batches: Batches) -> None:
        if batches.rows.shape[1] != self._batch_size:
            self._allocate(batches.rows.shape[1])
        self._weights[:] = weights

    def _shifted_scores(self, values: Floats) -> Floats:
        """The forward pass: scores (C, B), less each example's greatest."""
        for layer, sums, units, output in self._forward:
            np.dot(values, layer, sums)
            np.maximum(sums.T, _ZERO, out=units)
            values = output
        scores: Floats = np.matmul(self._layers[-1].T, values.T, self._scores)
        scores -= np.maximum.reduce(scores, 0)
        return scores

    def descend(self, weights: Floats, batches: Batches, step: float) -> Floats:
        self._load(weights, batches)
        scale = np.float32(step / self._batch_size)
        order: Literal["C", "K"] = "C" if self._scores.flags.c_contiguous else "K"
        scaled_targets = np.multiply(batches.targets.transpose(0, 2, 1), scale, order=order)
        for inputs, targets in zip(batches.inputs(), scaled_targets, strict=True):
            # The error is step·(softmax − target)/B, so every product below is already a change of weights.
            error = self._shifted_scores(inputs)
            if batches.weighted:  # Such networks grow sure enough to give denormal numbers, which are slow.
                np.maximum(error, _LEAST_SCORE, out=error)
            np.exp(error, error)
            error *= (np.add.reduce(targets, 0) if batches.weighted else scale) / np.add.reduce(error, 0)
            error -= targets
            for layer, change, output, units, earlier_error, active in self._backward:
                np.dot(output, error.T, change)
                error = np.dot(layer, error, earlier_error)
                error *= np.sign(units, active)
            np.dot(inputs.T, error.T, self._changes[0])
            self._weights -= self._change
        return self._weights.copy()

    def loss(self, weights: Floats, batches: Batches) -> float:
        self._load(weights, batches)
        scores = self._shifted_scores(next(batches.inputs()))
        surprise = np.log(np.add.reduce(np.exp(scores), 0)) - scores
        return float(np.vdot(surprise.T, batches.targets[0])) / self._batch_size
