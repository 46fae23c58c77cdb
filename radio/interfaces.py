"""All that a controller knows of its hardware, whether that is simulated or real."""

from typing import Protocol

from ..support.arrays import States


class Surface(Protocol):
    """Something that takes a pattern."""

    def set_pattern(self, states: States) -> None:
        """Give each element its state, row by row. Returns once the pattern is in force, or raises."""


class Meter(Protocol):
    """Something that measures received power."""

    def read_dbm(self) -> float:
        """One fresh reading, taken through the pattern that the surface now holds."""
