"""Any MLP in floating point: a chain of dense layers, and the affine maps that fold into them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .integer import MAX_INPUTS


@dataclass(frozen=True, eq=False)
class Activation:
    """A function of one value, under the name of its ONNX operator."""

    name: str
    apply: Callable[[Floats], Floats]


RELU = Activation("Relu", lambda values: np.maximum(values, 0))


@dataclass(frozen=True, eq=False)
class Dense:
    """activation(x @ weights + bias). The last layer of a network, and no other, lacks an activation."""

    weights: Floats
    bias: Floats
    activation: Activation | None = None

    def sums(self, inputs: Floats) -> Floats:
        """(n, outputs) from (n, inputs), before the activation."""
        return inputs @ self.weights + self.bias


def layer_sizes(layers: Sequence[Dense]) -> tuple[int, ...]:
    """The number of features, then each layer's outputs."""
    return (len(layers[0].weights), *(len(layer.bias) for layer in layers))


def float_scores(layers: Sequence[Dense], features: Floats) -> Floats:
    """(n, C) from (n, F)."""
    for layer in layers:
        sums = layer.sums(features)
        features = layer.activation.apply(sums) if layer.activation else sums
    return features


@dataclass(frozen=True, eq=False)
class Affine:
    """A tensor that, flattened for each of `batch` samples, is `output of layers @ weights + bias`."""

    layers: tuple[Dense, ...]
    weights: Floats
    bias: Floats
    shape: tuple[int, ...]
    batch: int

    @classmethod
    def after(cls, layers: tuple[Dense, ...], shape: tuple[int, ...], batch: int) -> Affine:
        """The output of `layers` itself, as a tensor of `shape`."""
        width = math.prod(shape) // batch
        if not 0 < width <= MAX_INPUTS:
            raise InputError(f"a layer has {width:,} inputs, and a board's memory takes 1 to {MAX_INPUTS:,}")
        return cls(layers, np.eye(width), np.zeros(width), shape, batch)

    def spread(self, constant: Any) -> Floats:
        """A constant's value at each of one sample's places."""
        shape = np.broadcast_shapes(np.shape(constant), self.shape)
        return np.array(np.broadcast_to(constant, shape).flat[: len(self.bias)], np.float64)

    def scaled(self, factor: Any = 1.0, term: Any = 0.0) -> Affine:
        """factor · tensor + term, for constants that broadcast against it."""
        shape = np.broadcast_shapes(np.shape(factor), np.shape(term), self.shape)
        if math.prod(shape) != math.prod(self.shape):
            raise ValueError("it broadcasts the samples")
        factors = self.spread(factor)
        return replace(
            self, weights=self.weights * factors, bias=self.bias * factors + self.spread(term), shape=shape
        )

    def times(self, matrix: Any) -> Affine:
        """tensor @ matrix."""
        if np.ndim(matrix) != 2 or self.shape[-1] != len(self.bias):
            raise ValueError("it does not multiply each whole sample by one matrix")
        shape = (*self.shape[:-1], matrix.shape[1])
        return replace(self, weights=self.weights @ matrix, bias=self.bias @ matrix, shape=shape)

    def selected(self, places: Indices) -> Affine:
        """The values at `places` of the flattened tensor, which must be the same in each sample."""
        own = places.reshape(self.batch, -1) - len(self.bias) * np.arange(self.batch)[:, None]
        if (own != own[0]).any():
            raise ValueError("it mixes the samples of a batch")
        return replace(self, weights=self.weights[:, own[0]], bias=self.bias[own[0]], shape=places.shape)

    @property
    def bare_activation(self) -> Activation | None:
        """The last layer's activation, if nothing has been done to its result."""
        untouched = np.array_equal(self.weights, np.eye(len(self.weights))) and not self.bias.any()
        return self.layers[-1].activation if untouched and self.layers else None

    def require_whole_sample(self, axis: int) -> None:
        if self.shape[axis] != len(self.bias):
            raise ValueError("its axis does not run along a sample")
