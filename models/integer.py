"""The arithmetic of a board: int8 weights, 14-bit values called levels, and 32-bit sums.

    value = (multiplier · (levels @ weights + bias) + 2³¹) >> 32

A hidden layer then clips its values at zero or looks them up in a table. The last layer's are the scores.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..support.arrays import Floats, Indices
from ..support.errors import InputError

LEVEL_MAX = 8191
MAX_INPUTS = 1024
"""Of any layer. With `LEVEL_MAX` and `BIAS_MAX`, this keeps every sum within 32 bits."""
BIAS_MAX = 2**30
ARENA_VALUES = 1536
"""A hidden layer's inputs and outputs share this much of a board's RAM."""
MAX_CLASSES = 65_535
MAX_GUESSES = 16

TABLE_KNOTS = 257
KNOT_SPACING = 64
TABLE_POSITIONS = (TABLE_KNOTS - 1) * KNOT_SPACING
_DIGEST_FACTOR = 0x01000193


def in_fours(count: int) -> int:
    """`count` rounded up to a multiple of four, the kernel's stride in both directions."""
    return -(-count // 4) * 4


def check_sizes(sizes: Sequence[int]) -> None:
    """Refuse a network, such as (400, 64, 32, 4), that a board's RAM cannot hold."""
    shape = "-".join(map(str, sizes))
    if min(sizes) < 1 or max(sizes[:-1]) > MAX_INPUTS or sizes[-1] > MAX_CLASSES:
        raise InputError(
            f"the network is {shape}, but a board's layers take at most {MAX_INPUTS:,} inputs "
            f"and give at most {MAX_CLASSES:,} scores"
        )
    for inputs, outputs in pairwise(sizes[:-1]):
        if in_fours(inputs) + in_fours(outputs) > ARENA_VALUES:
            raise InputError(
                f"the network is {shape}, but a board's memory holds {ARENA_VALUES:,} values for "
                "a hidden layer's inputs and outputs together; use narrower layers"
            )


def in_cdbm(readings_dbm: ArrayLike) -> Indices:
    """Readings as a board takes them, in hundredths of a dBm."""
    readings = np.asarray(readings_dbm, np.float64)
    if not (readings < np.inf).all():
        raise InputError("a reading is NaN or infinite")
    return np.asarray(np.rint(np.clip(readings, -327, 327) * 100), np.int16)


def look_up(table: Indices, positions: Indices) -> Indices:
    """Levels on the straight lines between a table's knots. Positions run from 0 to 16,383."""
    knot, rest = np.divmod(positions, KNOT_SPACING)
    left, right = table[knot].astype(np.int64), table[knot + 1].astype(np.int64)
    between = left + ((right - left) * rest + KNOT_SPACING // 2) // KNOT_SPACING
    return np.asarray(np.clip(between, -LEVEL_MAX, LEVEL_MAX))


@dataclass(frozen=True, eq=False)
class IntegerLayer:
    """A dense layer whose sums are scaled by `multipliers` / 2³²."""

    weights: Indices
    """(inputs, outputs)"""
    bias: Indices
    multipliers: Indices
    table: Indices | None = None
    """The activation function, where it is not ReLU. Its middle knot is at zero."""

    def values(self, levels: Indices) -> Indices:
        """(n, outputs) from levels (n, inputs), before the activation."""
        # Exact: every partial sum is a whole number far below 2⁵³, and only floats get BLAS.
        products = (levels.astype(np.float64) @ self.weights.astype(np.float64)).astype(np.int64)
        sums = (products + self.bias).astype(np.int32)
        return np.asarray((sums.astype(np.int64) * self.multipliers + 2**31) >> 32)

    def activate(self, values: Indices) -> Indices:
        """The next layer's levels."""
        if self.table is None:
            return np.clip(values, 0, LEVEL_MAX)
        return look_up(self.table, np.clip(values, -LEVEL_MAX - 1, LEVEL_MAX) + LEVEL_MAX + 1)


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Turns probe readings, in hundredths of a dBm, into levels."""

    floor_cdb: int
    knots: Indices

    @staticmethod
    def positions_per_cdb(floor_cdb: int) -> int:
        """How far along the table a hundredth of a dB moves."""
        return (TABLE_POSITIONS - 1) // floor_cdb

    def levels(self, readings_cdbm: Indices) -> Indices:
        """(n, P) from (n, P)."""
        return self.of_drop(readings_cdbm.max(axis=1, keepdims=True).astype(np.int64) - readings_cdbm)

    def of_drop(self, drop_cdb: Indices | Floats) -> Indices:
        """The level of a reading that lies a whole number of hundredths of a dB below another."""
        positions = np.minimum(drop_cdb, self.floor_cdb) * self.positions_per_cdb(self.floor_cdb)
        return look_up(self.knots, positions.astype(np.int64))


@dataclass(frozen=True, eq=False)
class IntegerNetwork:
    layers: tuple[IntegerLayer, ...]
    feature_table: FeatureTable | None = None

    @property
    def sizes(self) -> tuple[int, ...]:
        """The number of features, then each layer's outputs."""
        return (len(self.layers[0].weights), *(len(layer.bias) for layer in self.layers))

    def scores(self, levels: Indices) -> Indices:
        """(n, C) from (n, F)."""
        levels = np.clip(levels, -LEVEL_MAX, LEVEL_MAX)
        for layer in self.layers[:-1]:
            levels = layer.activate(layer.values(levels))
        return self.layers[-1].values(levels)


class Ranking(NamedTuple):
    """A board's answer for one sample."""

    guesses: list[int]
    """The best first; of equals, the earlier."""
    scores: list[int]
    digest: int
    """A 32-bit sum over all the scores, which changes if any one of them does."""

    @classmethod
    def of(cls, scores: Indices, top: int) -> Ranking:
        """From one sample's scores (C,)."""
        guesses = np.argsort(-scores.astype(np.int64), kind="stable")[: min(top, MAX_GUESSES)]
        digest = 0
        for score in scores.tolist():
            digest = (digest * _DIGEST_FACTOR + score) & 0xFFFFFFFF
        return cls(guesses.tolist(), scores[guesses].tolist(), digest)
