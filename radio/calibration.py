"""A site's calibration: how its elements differ from the drawing, as `hil diagnose --save` stores it."""

import json
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from ..support.arrays import Complexes
from ..support.errors import InputError
from ..support.files import read_text, write_atomically
from ..support.settings import Settings
from .panel import Panel, phasor
from .response import Response

_MAX_FILE_BYTES = 20_000_000
_FREQUENCY_TOLERANCE = 0.002

type Decibels = Annotated[float, Field(ge=-1000, le=1000)]


class MeasuredSurface(Settings):
    """What a measurement holds for."""

    rows: int = Field(ge=1)
    columns: int = Field(ge=1)
    states: int
    frequency_hz: float

    @classmethod
    def of(cls, panel: Panel) -> Self:
        return cls(
            rows=panel.rows, columns=panel.columns, states=len(panel.states), frequency_hz=panel.frequency_hz
        )

    def fits(self, panel: Panel) -> bool:
        same = (self.rows, self.columns, self.states) == (panel.rows, panel.columns, len(panel.states))
        return same and abs(self.frequency_hz / panel.frequency_hz - 1) <= _FREQUENCY_TOLERANCE

    def __str__(self) -> str:
        size = f"{self.rows} × {self.columns} elements of {self.states} states"
        return f"{size} at {self.frequency_hz / 1e9:g} GHz"


class Polar(Settings):
    """Complex values, as a person can read them."""

    db: tuple[Decibels, ...]
    phase_deg: tuple[float, ...]

    @classmethod
    def of(cls, values: Complexes) -> Self:
        db = 20 * np.log10(np.maximum(np.abs(values), 1e-30))
        return cls(db=db.round(2).tolist(), phase_deg=np.angle(values, deg=True).round(1).tolist())

    @property
    def values(self) -> Complexes:
        return np.asarray(10 ** (np.array(self.db) / 20) * phasor(np.radians(self.phase_deg)))

    def check_length(self, key: str, count: int) -> None:
        if not len(self.db) == len(self.phase_deg) == count:
            raise ValueError(f"`{key}` needs {count} values each of `db` and `phase_deg`")


class SurfaceRecord(Settings):
    """A JSON file about the elements of one surface."""

    format: Literal[1] = 1
    surface: MeasuredSurface
    conditions: dict[str, Any] = Field(default_factory=dict)
    """When and with what it was measured."""
    dead: tuple[int, ...] = ()
    """Elements, counted row by row from 0."""

    @property
    def elements(self) -> int:
        return self.surface.rows * self.surface.columns

    @model_validator(mode="after")
    def _check_dead(self) -> Self:
        if not all(0 <= element < self.elements for element in self.dead):
            raise ValueError(f"`dead` counts elements from 0 to {self.elements - 1}")
        return self

    @classmethod
    def read(cls, path: Path, panel: Panel, command: str) -> Self:
        """The file, which must be about `panel`. `command` makes a new one."""
        if not path.exists():
            raise InputError(f"{path}: no such file; `{command}` makes it")
        try:
            values = json.loads(read_text(path, _MAX_FILE_BYTES))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}: not JSON ({error}); `{command}` makes a new one") from error
        record = cls.parse(values, str(path))
        if not record.surface.fits(panel):
            raise InputError(
                f"{path} is for {record.surface}, but the site has {MeasuredSurface.of(panel)}; "
                f"`{command}` makes a new one"
            )
        return record

    def write(self, path: Path) -> None:
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in self.model_dump().items())
        write_atomically(path, ("{\n" + ",\n".join(lines) + "\n}\n").encode())


class Calibration(SurfaceRecord):
    mounting: tuple[tuple[int, bool], ...] = ()
    """Each board's `rotation_deg` and `mirrored`, which say where its elements are."""
    gains: Polar
    """Each element against a flawless one. They hold wherever the receiver is."""
    response: Polar
    """c₀ and then each c_q, in dBm. They hold only where the receiver stood."""
    scatter_dbm: Decibels
    """How far readings lay from that response."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        self.gains.check_length("gains", self.elements)
        self.response.check_length("response", 1 + self.elements)
        return self

    @cached_property
    def factors(self) -> Complexes:
        """(Q,): the gains, with 0 for the dead."""
        factors = self.gains.values
        factors[list(self.dead)] = 0
        return factors

    @property
    def last_response(self) -> Response:
        values = self.response.values
        return Response(complex(values[0]), values[1:])
