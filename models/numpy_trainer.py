"""Backpropagation for the built-in MLP in NumPy.

At this size a NumPy call costs as much as its arithmetic, so a step makes few calls and allocates nothing:
biases ride in the matrices, and activations are stored units × batch, which keeps every buffer contiguous.
"""

import numpy as np

from ..support.arrays import Floats
from .mlp import Mlp
from .training import Batches


class NumpyTrainer:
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
        self._scores = np.empty((self._network.sizes[-1], batch_size), np.float32)

    def descend(self, weights: Floats, batches: Batches, step: float) -> Floats:
        batch_size = batches.inputs.shape[1]
        if batch_size != self._batch_size:
            self._allocate(batch_size)
        dot, maximum, zero, scale = np.dot, np.maximum, np.float32(0), np.float32(step / batch_size)
        self._weights[:] = weights
        scores, last_layer, first_change = self._scores, self._layers[-1].T, self._changes[0]
        scaled_targets = np.multiply(batches.targets.transpose(0, 2, 1), scale, order="C")

        for inputs, targets in zip(batches.inputs, scaled_targets, strict=True):
            values = inputs
            for layer, sums, units, output in self._forward:
                dot(values, layer, sums)
                maximum(sums.T, zero, out=units)
                values = output
            dot(last_layer, values.T, scores)

            # The error is step·(softmax − target)/B, so every product below is already a change of weights.
            scores -= maximum.reduce(scores, 0)
            np.exp(scores, scores)
            scores *= scale / np.add.reduce(scores, 0)
            scores -= targets
            error = scores
            for layer, change, output, units, earlier_error, active in self._backward:
                dot(output, error.T, change)
                error = dot(layer, error, earlier_error)
                error *= np.sign(units, active)
            dot(inputs.T, error.T, first_change)
            self._weights -= self._change
        return self._weights.copy()

    def loss(self, weights: Floats, batches: Batches) -> float:
        scores = self._network.activations(weights, batches.inputs[..., :-1])[-1]
        scores -= scores.max(axis=-1, keepdims=True)
        surprise = np.log(np.exp(scores).sum(axis=-1, keepdims=True)) - scores
        return float(np.vdot(surprise, batches.targets) / scores[..., 0].size)
