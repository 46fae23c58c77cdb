"""The built-in classifier: dense layers with ReLU between them, on one flat float32 vector."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from ..support.arrays import Floats

MAX_WEIGHTS = 16_000_000


@dataclass(frozen=True)
class Mlp:
    """The shape of a network, such as `Mlp((400, 64, 32, 4))`.

    Its weights are one vector: for each layer a row-major matrix (inputs + 1, outputs), the bias last.
    """

    sizes: tuple[int, ...]
    layout = None
    """`sizes` say all that there is to say about its layers."""

    @cached_property
    def weight_count(self) -> int:
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    @property
    def parameter_count(self) -> int:
        """The weights that gradient descent trains, which here is all of them."""
        return self.weight_count

    def layers(self, weights: Floats) -> list[Floats]:
        """Each layer's matrix, as a view of `weights`."""
        matrices, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            end = start + (inputs + 1) * outputs
            matrices.append(weights[start:end].reshape(inputs + 1, outputs))
            start = end
        return matrices

    def initial_weights(self, rng: np.random.Generator) -> Floats:
        """He initialisation, with biases of zero."""
        weights = np.zeros(self.weight_count, np.float32)
        for layer in self.layers(weights):
            layer[:-1] = rng.normal(0, np.sqrt(2 / len(layer[:-1])), layer[:-1].shape)
        return weights

    def with_scaled_inputs(self, weights: Floats, gains: Floats, shifts: Floats) -> Floats:
        """Weights that answer x as `weights` answer gains·x + shifts."""
        folded = weights.copy()
        first = self.layers(folded)[0]
        first[-1] += shifts.astype(float) @ first[:-1]
        first[:-1] *= gains[:, None]
        return folded

    def activations(self, weights: Floats, features: Floats) -> list[Floats]:
        """`features` (n, F), each hidden layer after its ReLU, and the scores (n, C)."""
        values = [features]
        for depth, layer in enumerate(self.layers(weights), start=2):
            sums = values[-1] @ layer[:-1] + layer[-1]
            values.append(np.maximum(sums, 0) if depth < len(self.sizes) else sums)
        return values
