"""Any MLP in floating point, as a chain of dense layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Floats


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
        return inputs @ self.weights + self.bias


def layer_sizes(layers: Sequence[Dense]) -> tuple[int, ...]:
    return (len(layers[0].weights), *(len(layer.bias) for layer in layers))


def float_scores(layers: Sequence[Dense], features: Floats) -> Floats:
    """(n, C) from (n, F)."""
    for layer in layers:
        sums = layer.sums(features)
        features = layer.activation.apply(sums) if layer.activation else sums
    return features
