"""Where a site's receiver goes while its sweeps are collected."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from ..hil.positioners import Positioner
from ..hil.sweep_log import Position


@dataclass(frozen=True)
class Route:
    """Where to record: at each of `positions`, or at `sweeps` unnamed ones, or else until told to stop."""

    positions: Sequence[Position] = ()
    sweeps: int | None = None
    """The table's total, earlier sweeps included."""
    positioner: Positioner | None = None
    """Without `positions`, it is given the sweep's index, counted from 0."""
    pause_s: float = 0.0
    """The wait before each sweep, after any move."""

    @property
    def length(self) -> int | None:
        return min(len(self.positions), self.sweeps or len(self.positions)) or self.sweeps

    def go_to(self, number: int, position: Position) -> None:
        """Return once the receiver stands ready for sweep `number`, counted from 1."""
        if self.positioner:
            self.positioner(*(position or (number - 1,)))
        time.sleep(self.pause_s)
