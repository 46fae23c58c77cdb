"""From float layers to a board's integers. A value is `step · level`, plus an offset for features."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Floats, Indices
from .dense import RELU, Activation, Dense
from .integer import BIAS_MAX, KNOT_SPACING, LEVEL_MAX, TABLE_KNOTS, IntegerLayer

HEADROOM = 4
"""Values up to this many times their calibrated range are not clipped."""
_WEIGHT_MAX = 127
_LEAST_SHARE = 1 / 256
_TINY = 1e-30
_CONTENDERS = 3
# A multiplier is a fraction of 2³² and must stay below 2³¹, so an output's step is over twice its sum's.
_LEAST_STEP_RATIO = 2.001


@dataclass(frozen=True, eq=False)
class Calibration:
    """What is known of the values that a network will meet."""

    samples: Floats
    """(n, F) typical features."""
    low: Floats
    high: Floats
    """The range of each feature."""
    hidden_peaks: Sequence[Floats] = ()
    """For each hidden layer, what its units are known to reach on other samples too."""


@dataclass(frozen=True, eq=False)
class Quantised:
    """Integer layers, which take (feature − offset) / step."""

    layers: tuple[IntegerLayer, ...]
    offsets: Floats
    steps: Floats
    """Of the features."""


def quantise(layers: Sequence[Dense], calibration: Calibration, common_scale: bool = False) -> Quantised:
    """With `common_scale` all features share one offset and step, so that one table can make them."""
    low, high = calibration.low, calibration.high
    offsets: Floats
    steps: Floats
    if common_scale:
        offsets = np.full(len(low), (low.min() + high.max()) / 2, np.float32)
        steps = np.full(len(low), max(float(high.max() - low.min()), _TINY) / LEVEL_MAX, np.float32)
    else:
        offsets = ((low + high) / 2).astype(np.float32)
        reach = np.maximum(high - offsets, offsets - low)
        steps = _balanced_steps(reach, layers[0].weights).astype(np.float32)

    first = layers[0]
    layers = [Dense(first.weights, first.sums(offsets), first.activation), *layers[1:]]
    inputs: Floats = calibration.samples - offsets.astype(np.float64)
    input_steps: Floats = steps.astype(np.float64)
    levels: Indices = np.rint(inputs / input_steps).astype(np.int64)
    integer_layers = []
    for depth, layer in enumerate(layers):
        sums, table = layer.sums(inputs), None
        weights, bias = _refitted(layer.weights * input_steps[:, None], levels, sums)
        # The bias keeps to half of its limit, which leaves room for its correction.
        sum_steps = np.maximum(np.abs(weights).max(axis=0) / _WEIGHT_MAX, 2 * np.abs(bias) / BIAS_MAX)
        finest_steps = _LEAST_STEP_RATIO * np.maximum(sum_steps, _TINY)
        if layer.activation is None:
            value_steps = np.full(len(bias), finest_steps.max())
        elif layer.activation is RELU:
            inputs = RELU.apply(sums)
            peaks = np.max([inputs.max(axis=0), *calibration.hidden_peaks[depth : depth + 1]], axis=0)
            # A unit that calibration hardly woke may still wake on other data.
            reach = np.maximum(peaks, sums.std(axis=0))
            input_steps = value_steps = np.maximum(
                _balanced_steps(reach, layers[depth + 1].weights), finest_steps
            )
        else:
            inputs = layer.activation.apply(sums)
            step = max(_table_reach(layer.activation, sums) / (LEVEL_MAX + 1), finest_steps.max())
            knots = layer.activation.apply((np.arange(TABLE_KNOTS) - TABLE_KNOTS // 2) * KNOT_SPACING * step)
            value_steps = np.full(len(bias), step)
            input_steps = np.full(len(bias), max(np.abs(knots).max(), _TINY) / LEVEL_MAX)
            table = np.rint(knots / input_steps[0]).astype(np.int16)
        multipliers = np.maximum(np.ceil(sum_steps / value_steps * 2**32), 1)
        sum_steps = multipliers * value_steps / 2**32
        rounded, whole_bias = _round_together(weights / sum_steps, bias / sum_steps, levels)
        if layer.activation is None:
            whole_bias = _bias_where_it_counts(
                whole_bias, sums, sums / sum_steps - levels @ rounded.astype(float)
            )
        integer_layers.append(made := IntegerLayer(rounded, whole_bias, multipliers.astype(np.int32), table))
        levels = made.activate(made.values(levels))
    return Quantised(tuple(integer_layers), offsets, steps)


def _balanced_steps(reach: Floats, weights: Floats) -> Floats:
    """A step for each input of `weights`, which reaches ±`reach`.

    Levels have bits to spare and weights have none, so an input that matters little gets a coarser step
    and with it larger weights, as in SmoothQuant.
    """
    size = np.abs(weights)
    strongest = np.maximum((size * reach[:, None]).max(axis=0), _TINY)
    share_per_unit = (size / strongest).max(axis=1)
    dominant_reach = 1 / np.where(share_per_unit > _TINY, share_per_unit, 1 / np.maximum(reach, 1))
    share = np.maximum(reach / dominant_reach, _LEAST_SHARE)
    return np.asarray(np.maximum(dominant_reach * np.sqrt(share) * HEADROOM / LEVEL_MAX, _TINY))


def _table_reach(activation: Activation, sums: Floats) -> float:
    """How far a table must reach either side of zero: past `sums`, but not into a function's flat ends."""
    grid = np.geomspace(1e-4, 1, 512) * max(float(np.abs(sums).max()) * HEADROOM / 2, _TINY)
    both_sides = np.stack([activation.apply(-grid), activation.apply(grid)])
    moving = np.abs(both_sides - both_sides[:, -1:]).max(axis=0) > np.ptp(both_sides) / LEVEL_MAX
    return float(grid[np.flatnonzero(moving).max(initial=-1) + 1])


def _damped_covariance(levels: Indices) -> Floats:
    """The fewer the samples (n, F), the less their correlations are trusted."""
    (count, width), centred = levels.shape, levels - levels.mean(axis=0)
    covariance = centred.T @ centred / count
    damping = max(0.01, width / count) * max(np.trace(covariance) / width, 1.0)
    return np.asarray(covariance + damping * np.eye(width))


def _refitted(weights: Floats, levels: Indices, sums: Floats) -> tuple[Floats, Floats]:
    """Weights and a bias that come nearest to `sums` from `levels`, and so undo earlier layers' rounding."""
    missed = sums - levels @ weights
    correlation = (levels - levels.mean(axis=0)).T @ missed / len(levels)
    change = np.linalg.solve(_damped_covariance(levels), correlation)
    return weights + change, missed.mean(axis=0) - levels.mean(axis=0) @ change


def _round_together(weights: Floats, bias: Floats, levels: Indices) -> tuple[Indices, Indices]:
    """Round one input's weights at a time, and let correlated inputs make up for the error, as in GPTQ."""
    covariance = _damped_covariance(levels)
    order = np.argsort(-np.diag(covariance), kind="stable")
    factor = np.linalg.cholesky(np.linalg.inv(covariance[np.ix_(order, order)]))
    rounded, errors = np.empty_like(weights), np.empty_like(weights)
    for turn, row in enumerate(order):
        wanted = weights[row] - factor[turn, :turn] @ errors[:turn]
        rounded[row] = np.clip(np.rint(wanted), -_WEIGHT_MAX, _WEIGHT_MAX)
        errors[turn] = (wanted - rounded[row]) / factor[turn, turn]
    corrected = np.clip(np.rint(bias + levels.mean(axis=0) @ (weights - rounded)), -BIAS_MAX, BIAS_MAX)
    return rounded.astype(np.int8), corrected.astype(np.int32)


def _bias_where_it_counts(bias: Indices, scores: Floats, exact_bias: Floats) -> Indices:
    """A class's score matters only where it is among the best, so cancel its mean error there.

    `exact_bias` (n, C) would make each sample's score right. `bias` counts as one more sample.
    """
    contends = scores >= np.sort(scores, axis=1)[:, -_CONTENDERS:][:, :1]
    mean = ((exact_bias * contends).sum(axis=0) + bias) / (contends.sum(axis=0) + 1)
    return np.asarray(np.clip(np.rint(mean), -BIAS_MAX, BIAS_MAX), np.int32)
