"""The checks of `hil test SCENARIO`: by radio, is the surface as it was when its baseline was stored?"""

import math
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from ..radio.calibration import Decibels, MeasuredSurface, Polar, SurfaceRecord
from ..steering.diagnosis import Diagnose, Diagnosis
from ..steering.runner import run_strategy
from ..support.arrays import Floats, States, bits_for, states_from_hex
from ..support.checks import CheckFailed, Lost, NotApplicable, by_name
from ..support.errors import InputError
from ..support.settings import Settings
from .bench_check import amplitude
from .findings import dead_text, problem_text, verdict_text
from .mounting_check import compare_fields
from .patterns import as_hex
from .readings import BenchReceiver, Meter, Surface, read_patterns_dbm

TOLERANCE_DB = 1.0
_BEAMS = 12
_READINGS_A_BEAM = 16
_SURELY_DEAD, _SURELY_WORKED = 11.0, -7.0
"""Log likelihood ratios. They are strict, since a test that runs every night must not cry wolf."""
_DEVIATIONS = 4.5
_SAME_FIELD, _OTHER_FIELD = 0.9, 0.5


class Beam(Settings):
    name: str
    hex: str
    power_dbm: Decibels


class Baseline(SurfaceRecord):
    beams: tuple[Beam, ...] = Field(min_length=1, max_length=1000)
    """The codebook's strongest where the receiver stands, the best first."""
    field: Polar
    """What each element added to the field, in dBm, were it flawless."""
    evidence: tuple[float, ...]
    """For each element's being dead."""
    separation: PositiveFloat
    readings: PositiveInt
    """The most that the diagnosis was allowed."""

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        self.field.check_length("field", self.elements)
        if len(self.evidence) != self.elements:
            raise ValueError(f"`evidence` needs {self.elements} values")
        if any(
            states.shape != (self.elements,) or states.max() >= self.surface.states
            for states in self.patterns
        ):
            raise ValueError("a beam's `hex` is no pattern of this surface")
        return self

    @property
    def patterns(self) -> list[States]:
        try:
            bits = bits_for(self.surface.states)
            return [states_from_hex(beam.hex, bits)[: self.elements] for beam in self.beams]
        except InputError as error:
            raise ValueError(str(error)) from error


class RadioChecks:
    """With no `baseline` the checks only measure, and `as_baseline` then gives one."""

    def __init__(
        self,
        diagnose: Diagnose,
        surface: Surface,
        meter: Meter,
        baseline: Baseline | None,
        tolerance_db: float = TOLERANCE_DB,
    ) -> None:
        self.in_order: Mapping[str, Callable[[], str]] = by_name(
            self.signal, self.mounting, self.elements, self.gain, self.beams
        )
        self._diagnose, self._surface, self._meter = diagnose, surface, meter
        self._baseline, self._tolerance_db = baseline, tolerance_db
        self._cause: str | None = None
        self._can_judge = False
        self._likeness = 0.0

    @property
    def found(self) -> Diagnosis:
        return self._diagnose.results[0]

    @property
    def _by_chance(self) -> float:
        """How far noise may set two measurements of a beam's amplitude apart. Each is a median."""
        return _DEVIATIONS * self.found.noise * math.sqrt(math.pi / _READINGS_A_BEAM)

    def signal(self) -> str:
        run_strategy(self._diagnose, BenchReceiver(self._surface, self._meter, None))
        problem, separation = self.found.problem, self.found.health.typical_separation
        if problem in ("no signal", "carry-over"):
            raise Lost(problem_text(self.found))
        # A bench that only just sufficed for its baseline must not fail by chance.
        as_before = (
            self._baseline and problem != "restless room" and separation > 0.8 * self._baseline.separation
        )
        if problem and not as_before:
            raise CheckFailed(problem_text(self.found))
        self._can_judge = True
        return f"{self.found.readings} readings; a dead element would lie {separation:.1f} deviations low"

    def mounting(self) -> str:
        if self._baseline is None:
            return "stored"
        self._likeness, other = compare_fields(self._baseline.field.values, self.found)
        if other:
            self._cause = f"the board is {other}"
            raise CheckFailed(
                f"{self._cause} since the baseline; check it, and `rotation_deg` and `mirrored`"
            )
        detail = f"the field on the elements is {self._likeness:.0%} like the baseline's"
        if self._likeness < _OTHER_FIELD:
            self._cause = "an antenna or the surface has moved"
            raise CheckFailed(f"{detail}, so {self._cause}")
        return detail

    def elements(self) -> str:
        if not self._can_judge:
            raise NotApplicable("the signal does not allow it")
        if self._baseline is None:
            return verdict_text(self.found)
        health, before = self.found.health, np.array(self._baseline.evidence)
        new = health.dead & ~np.isin(np.arange(len(before)), self._baseline.dead)
        failed = {
            name: members
            for name, members in health.failed_groups.items()
            if health.evidence[members][new[members]].sum() > _SURELY_DEAD and new[members].mean() > 0.5
        }
        if failed or (new & (health.evidence > _SURELY_DEAD) & (before < _SURELY_WORKED)).any():
            self._cause = self._cause or "elements have died"
            dead = np.flatnonzero(new).tolist()
            raise CheckFailed(f"since the baseline, {dead_text(dead, failed, self.found.panel.columns)}")
        return f"none has died; the baseline knows of {len(self._baseline.dead)}"

    def gain(self) -> str:
        self._names, self._patterns = self._chosen_beams()
        readings_dbm = read_patterns_dbm(
            self._surface, self._meter, np.tile(self._patterns, (_READINGS_A_BEAM, 1))
        )
        self._levels = np.median(amplitude(readings_dbm).reshape(_READINGS_A_BEAM, -1), axis=0)
        detail = f"beam {self._names[0]} gives {_dbm(self._levels[0]):.2f} dBm"
        if self._baseline is None:
            return detail
        change_db = _dbm(self._levels[0]) - self._baseline.beams[0].power_dbm
        detail += f", {abs(change_db):.1f} dB {'below' if change_db < 0 else 'above'} the baseline"
        if abs(change_db) > max(self._tolerance_db, _dbm(1 + self._by_chance / self._levels[0])):
            if self._likeness > _SAME_FIELD and not self._cause:
                self._cause = (
                    "all elements have changed alike: look at the transmitter, cables, antennas and supply"
                )
            raise CheckFailed(f"{detail}; {self._cause or 'the room or the place of an antenna has changed'}")
        return detail

    def beams(self) -> str:
        if self._baseline is None:
            return f"{len(self._levels)} stored"
        before = amplitude(np.array([beam.power_dbm for beam in self._baseline.beams]))
        # What all beams share is the gain's affair.
        now = self._levels * (before @ before) / (before @ self._levels)
        allowed = (10 ** (self._tolerance_db / 20) - 1) * np.maximum(before, before[0] / 2)
        excess = np.abs(now - before) / np.maximum(
            allowed, self._by_chance * before.sum() / self._levels.sum()
        )
        worst = int(excess.argmax())
        detail = f"beam {self._names[worst]} by {_dbm(now[worst]) - _dbm(before[worst]):+.1f} dB"
        if excess[worst] > 1:
            cause = f"; {self._cause}" if self._cause else ""
            raise CheckFailed(
                f"{(excess > 1).sum()} of {len(now)} have changed against the rest, {detail}{cause}"
            )
        return f"{len(now)} keep their proportions; the largest change is {detail}"

    def _chosen_beams(self) -> tuple[list[str], States]:
        if self._baseline:
            return [beam.name for beam in self._baseline.beams], np.array(self._baseline.patterns)
        codebook = self._diagnose.site.codebook
        assert codebook, "a diagnosis needs a surface"
        best = np.argsort(-np.abs(self.found.response.fields(self.found.panel, codebook.patterns)))[:_BEAMS]
        return [codebook.names[index] for index in best], codebook.patterns[best]

    def as_baseline(self, conditions: dict[str, Any]) -> Baseline:
        health, state_count = self.found.health, len(self.found.panel.states)
        return Baseline(
            surface=MeasuredSurface.of(self.found.panel),
            conditions=conditions,
            dead=tuple(self.found.dead),
            beams=tuple(
                Beam(name=name, hex=as_hex(states, state_count), power_dbm=round(_dbm(level), 2))
                for name, states, level in zip(self._names, self._patterns, self._levels, strict=True)
            ),
            field=Polar.of(health.expected),
            evidence=health.evidence.round(1).tolist(),
            readings=self._diagnose.readings,
            separation=round(health.typical_separation, 2),
        )


def _dbm(level: Floats | float) -> float:
    return 20 * math.log10(level)
