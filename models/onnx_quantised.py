"""Models that another tool has already quantised, read as the float networks that they stand for.

A quantiser's rounding is dropped, since a board has finer steps. Its range is kept as a clip, because
exporters let it do a Relu's work.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Floats
from .dense import RELU, Activation, Affine, Dense

QUANTISERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
OPERATORS = {*QUANTISERS, "DequantizeLinear", "MatMulInteger"}
_HARMLESS_STEPS = 0.3
"""A clip that moves values by less than this, in the root of the mean square, is like rounding."""


@dataclass(frozen=True, eq=False)
class _Range(Activation):
    low: float
    high: float
    step: float


def follow_quantised(
    operator: str, inputs: list[Any], x: Affine
) -> Affine | tuple[Affine, NDArray[Any], NDArray[Any]]:
    """The result of one of `OPERATORS`, or a tuple of them. Integers are followed as real numbers."""
    if not isinstance(inputs[0], Affine) or any(isinstance(value, Affine) for value in inputs[1:]):
        raise ValueError("it needs constant weights and scales")
    if operator == "DynamicQuantizeLinear":  # Its range always fits, so it only rounds.
        return x, np.ones((), np.float32), np.zeros((), np.uint8)
    absent = np.zeros((), np.uint8)
    given: list[NDArray[Any]] = [absent if value is None else value for value in inputs[1:]]
    factor, zero, weight_zero = (*given, absent, absent)[:3]
    if operator == "MatMulInteger":
        weights = factor.astype(np.float64) - weight_zero
        return x.scaled(term=-zero.astype(np.float64)).times(weights)
    if factor.size != 1 or zero.dtype.kind not in "iu":
        raise ValueError("it must give a whole layer's values one scale, and make integers")
    step, offset = float(factor.item()), float(zero.item())
    if operator == "DequantizeLinear":
        return x.scaled(step, -offset * step)
    low, high = ((end - offset) * step for end in (np.iinfo(zero.dtype).min, np.iinfo(zero.dtype).max))
    clip = _Range(operator, lambda values: np.clip(values, low, high), low, high, step)
    clipped = Affine.after((*x.layers, Dense(x.weights, x.bias, clip)), x.shape, x.batch)
    return clipped.scaled(1 / step, offset)


def without_idle_ranges(layers: Sequence[Dense], samples: Floats) -> list[Dense]:
    """Merge the layers on either side of each range that `samples` (n, F) stay within."""
    kept, layer = [], layers[0]
    for following in layers[1:]:
        sums = layer.sums(samples)
        if isinstance(clip := layer.activation, _Range):
            if _is_harmless(clip.apply(sums) - sums, clip):
                weights, bias = layer.weights @ following.weights, following.sums(layer.bias)
                layer = Dense(weights, bias, following.activation)
                continue
            if _is_harmless(clip.apply(sums) - RELU.apply(sums), clip):
                layer = replace(layer, activation=RELU)
        assert layer.activation is not None
        kept.append(layer)
        samples, layer = layer.activation.apply(sums), following
    return [*kept, layer]


def _is_harmless(change: Floats, clip: _Range) -> bool:
    return bool(np.sqrt(np.mean(change**2)) < _HARMLESS_STEPS * clip.step)
