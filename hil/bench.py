"""Boards and a meter together, so that no reading is taken through the wrong pattern."""

from ..support.arrays import States
from ..support.errors import HardwareError
from .readings import Meter
from .surface import BoardSurface

_ATTEMPTS = 10


class Bench:
    """A `Surface` and a `Meter` in one, whose readings are vouched for.

    The pattern is read back after each reading, not before. That one exchange catches both a garbled
    command and a reset during the measurement, and the reading is then taken again. So a pattern that
    is to stay, with no reading after it, needs `confirm`.
    """

    def __init__(self, surface: BoardSurface, meter: Meter) -> None:
        self.surface = surface
        self.meter = meter

    def set_pattern(self, states: States) -> None:
        self.surface.set_pattern(states, read_back=False)

    def confirm(self) -> None:
        """Return once the pattern last set is known to be in force."""
        self.surface.confirm_pattern()

    def read_dbm(self) -> float:
        for _ in range(_ATTEMPTS):
            power_dbm = self.meter.read_dbm()
            if self.surface.confirm_pattern():
                return power_dbm
        raise HardwareError(
            f"the board lost its pattern during {_ATTEMPTS} readings in a row; check its power supply"
        )
