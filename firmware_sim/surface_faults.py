"""Faults of an emulated surface that its board knows nothing of, so that only a meter can show them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from ..models.mounting import Rotation
from ..radio.panel import Panel
from ..support.arrays import Indices, States
from ..support.errors import InputError
from ..support.seeding import random_stream
from ..support.settings import Settings
from .faults import Chance, named_values

_OPTION = "--surface-fault"
_REPEATABLE = ("element", "row", "column", "shift_register")


def _whole_number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and value.isdecimal() else value


class SurfaceFaults(Settings):
    """Faults that only the meter can show. Elements, rows, columns and registers may be repeated."""

    stuck: Chance = 0.0
    """The share of elements that are stuck, each in a state of its own."""
    element: tuple[NonNegativeInt, ...] = ()
    """Dead ones, counted row by row from 0. They stay in state 0."""
    row: tuple[PositiveInt, ...] = ()
    """A dead row, counted from 1."""
    column: tuple[PositiveInt, ...] = ()
    """A dead column, counted from 1."""
    shift_register: tuple[PositiveInt, ...] = ()
    """A dead register, counted from 1."""
    rotation_deg: Annotated[Rotation, BeforeValidator(_whole_number)] = 0
    """How far the surface is turned clockwise from where the scenario has it."""
    mirrored: bool = False
    """The surface counts its columns from the other side than the scenario says."""
    gain_db: float = Field(default=0.0, ge=-60, le=20)
    """The signal changes by this much. The meter's noise stays."""
    phase_error_deg: float = Field(default=0.0, ge=0, le=180)
    """Each element's phase errs, with this standard deviation."""
    seed: int = 0
    """Picks the stuck elements."""

    @classmethod
    def from_options(cls, options: Iterable[str]) -> Self:
        """From options such as `stuck=0.05` or `row=3,row=4`."""
        values: dict[str, Any] = {}
        for name, value in named_values(options, _OPTION, "stuck=0.05"):
            values[name] = [*values.get(name, ()), value] if name in _REPEATABLE else value
        return cls.parse(values, _OPTION)


class FaultySurface:
    """What becomes of the patterns that `panel` is given. `registers` list the elements that each drives."""

    def __init__(self, faults: SurfaceFaults, panel: Panel, registers: Sequence[Indices]) -> None:
        self.faults = faults
        grid, rng = np.arange(panel.elements).reshape(panel.rows, -1), random_stream(faults.seed, "stuck")
        self._held = np.full(panel.elements, -1)
        stuck = rng.permutation(panel.elements)[: round(faults.stuck * panel.elements)]
        self._held[stuck] = rng.integers(len(panel.states), size=len(stuck))
        parts: dict[str, Any] = dict(zip(_REPEATABLE, (grid.ravel(), grid, grid.T, registers), strict=True))
        for name, members in parts.items():
            first = int(name != "element")
            for number in getattr(faults, name):
                if number - first >= len(members):
                    last = len(members) - 1 + first
                    raise InputError(f"{_OPTION} {name}={number}: this surface has {first} to {last}")
                self._held[members[number - first]] = 0
        self._order = np.rot90(grid[:, ::-1] if faults.mirrored else grid, -faults.rotation_deg // 90).ravel()

    @property
    def dead(self) -> list[int]:
        """As `hil diagnose` numbers them."""
        return np.flatnonzero(self._held >= 0).tolist()

    def shown(self, states: States) -> States:
        return np.where(self._held >= 0, self._held, states).astype(np.uint8)[self._order]

    def as_mounted(self, panel: Panel) -> Panel:
        if self.faults.rotation_deg % 180 == 0:
            return panel
        turned = replace(panel, pitch_across_m=panel.pitch_down_m, pitch_down_m=panel.pitch_across_m)
        return replace(turned, rows=panel.columns, columns=panel.rows)
