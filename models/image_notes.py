"""The part of an image that only hosts read, so that they can use a board without its model file."""

from dataclasses import dataclass
from typing import Self

import msgpack
import numpy as np

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .integer import LEVEL_MAX


@dataclass(frozen=True, eq=False)
class Notes:
    """feature = offset + step · level"""

    offsets: Floats
    steps: Floats
    classes: int
    labels: list[int | float | str] | None = None
    """What the model calls its classes, if not 0, 1, 2…"""
    checks: int = 0

    def levels(self, features: Floats) -> Indices:
        """(n, F) from (n, F). Features beyond the board's range are clipped to it."""
        with np.errstate(over="ignore"):
            exact = (np.asarray(features, np.float64) - self.offsets) / self.steps
        return np.rint(np.clip(exact, -LEVEL_MAX, LEVEL_MAX)).astype(np.int16)

    def label(self, index: int) -> int | float | str:
        return self.labels[index] if self.labels else index

    def encode(self) -> bytes:
        arrays = (values.astype("<f4").tobytes() for values in (self.offsets, self.steps))
        return bytes(msgpack.packb([*arrays, self.classes, self.labels, self.checks]))

    @classmethod
    def decode(cls, content: bytes) -> Self:
        try:
            offsets, steps, classes, labels, checks = msgpack.unpackb(content)
            return cls(np.frombuffer(offsets, "<f4"), np.frombuffer(steps, "<f4"), classes, labels, checks)
        except (ValueError, TypeError) as error:
            raise InputError("the image does not say how to scale features; flash the model again") from error
