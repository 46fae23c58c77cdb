"""Backpropagation for the built-in MLP in NumPy.

At this size a NumPy call costs as much as its arithmetic, so a step makes few calls and reuses its buffers:
biases ride in the matrices, and activations are stored units × batch, which keeps every buffer contiguous.
"""

import math
from functools import cache
from itertools import pairwise
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_info

from ..support.arrays import Floats
from .mlp import Mlp
from .training import Batches

_LEAST_SCORE = np.float32(-40)
_SMALL_PRODUCT = 100**3
"""Up to so many multiplications, OpenBLAS's AVX-512 kernels work in place, and are a quarter quicker."""
_MOST_BLOCKS = 4


@cache
def _has_small_kernels() -> bool:
    kernels = {library.get("architecture") for library in threadpool_info()}
    return bool(kernels & {"SkylakeX", "Cooperlake", "SapphireRapids"})


def _row_blocks(product: Floats, inner: int) -> list[tuple[slice, Floats]]:
    """The rows in which to work out `product`, each with its part of that."""
    count = math.ceil(len(product) / max(_SMALL_PRODUCT // (product.shape[1] * inner), 1))
    count = count if count <= _MOST_BLOCKS and _has_small_kernels() else 1
    edges = [len(product) * block // count for block in range(count + 1)]
    return [(slice(*rows), product[slice(*rows)]) for rows in pairwise(edges)]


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
        self._forward = []
        self._backward: list[tuple[Floats, ...]] = []
        for (layer, later), later_change in zip(pairwise(self._layers), self._changes[1:], strict=True):
            # NumPy's maximum is quicker against an array than against a number.
            sums, zeros = np.zeros((2, batch_size, layer.shape[1]), np.float32)
            output = np.ones((len(later), batch_size), np.float32)
            units, (error, active) = output[:-1], np.empty((2, layer.shape[1], batch_size), np.float32)
            self._forward.append((layer, _row_blocks(sums, len(layer)), sums, zeros, units.T, output.T))
            self._backward.insert(0, (later[:-1], later_change, output, units, error, active))
        self._first_change = _row_blocks(self._changes[0], batch_size)
        # NumPy's inner loops follow the memory, and are quick only along the longer side.
        patterns = self._network.sizes[-1]
        self._scores = np.empty((patterns, batch_size), np.float32, "F" if patterns > batch_size else "C")

    def _load(self, weights: Floats, batches: Batches) -> None:
        if batches.rows.shape[1] != self._batch_size:
            self._allocate(batches.rows.shape[1])
        self._weights[:] = weights

    def _shifted_scores(self, values: Floats) -> Floats:
        """The forward pass: scores (C, B), less each example's greatest."""
        for layer, blocks, sums, zeros, units, output in self._forward:
            for rows, block in blocks:
                values[rows].dot(layer, block)
            units[...] = np.maximum(sums, zeros, out=sums)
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
                output.dot(error.T, change)
                error = layer.dot(error, earlier_error)
                error *= np.sign(units, active)
            error = error.T.copy() if len(self._first_change) > 1 else error.T
            for rows, block in self._first_change:
                np.matmul(inputs.T[rows], error, block)
            self._weights -= self._change
        return self._weights.copy()

    def loss(self, weights: Floats, batches: Batches) -> float:
        self._load(weights, batches)
        scores = self._shifted_scores(next(batches.inputs()))
        surprise = np.log(np.add.reduce(np.exp(scores), 0)) - scores
        return float(np.vdot(surprise.T, batches.targets[0])) / self._batch_size
