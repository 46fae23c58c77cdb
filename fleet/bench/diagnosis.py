"""Diagnoses a site by radio, and turns the result into JSON, a report and a calibration."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...controller.settings import Site
from ...hil.findings import as_calibration, element_marks, phase_sign, verdict_text
from ...hil.readings import BenchReceiver, Meter, Surface
from ...hil.wiring import element_groups
from ...models.card import SitePatterns
from ...reports.radio_reports import diagnosis_page
from ...steering.diagnosis import Diagnose, Diagnosis
from ...steering.runner import run_strategy
from ...support.arrays import Complexes
from ...support.errors import HardwareError, InputError
from ..scenario_files import scenario_path
from .emulation import board_shape, known_registers, site_tiles


def diagnosis_strategy(site: Site, readings: int | None = None) -> Diagnose:
    """It owes nothing to an earlier calibration, or to a table."""
    if not site.radio.is_single:
        raise InputError(
            "a diagnosis fits one field to its readings, so it needs one antenna and one subcarrier; "
            "measure so, and set radio.antennas and radio.subcarriers to 1"
        )
    site = site.as_drawn.uncalibrated
    panel, codebook, shape = site.panel, site.codebook.patterns, board_shape(site)
    listed = SitePatterns.of(panel.rows, panel.columns, len(panel.states), codebook)
    tiles = site_tiles(site)
    size = (shape.rows, shape.columns) if shape else (panel.rows, panel.columns)
    groups = element_groups(size, len(panel.states), tiles if shape else tiles[:1], known_registers(site))
    return Diagnose(site.knowledge(len(codebook), listed), readings, groups)


@dataclass(frozen=True, eq=False)
class SiteDiagnosis:
    """What power readings told of each element of a site's surface."""

    site: Site
    found: Diagnosis
    conditions: dict[str, Any]

    @property
    def dead(self) -> list[int]:
        """Counted row by row from 0, as seen from the front."""
        return self.found.dead

    @property
    def passed(self) -> bool:
        """Whether there is an answer, and no element is dead."""
        return not (self.found.problem or self.dead)

    def __str__(self) -> str:
        return verdict_text(self.found)

    @cached_property
    def phase_sign(self) -> int:
        return phase_sign(self.found, self.site.uncalibrated.drawing)

    @property
    def gains(self) -> Complexes:
        """(rows, columns): each element as measured, against a flawless one."""
        gains = self.found.health.gains.reshape(self.site.panel.rows, -1)
        return gains.conj() if self.phase_sign < 0 else gains

    @property
    def notes(self) -> list[str]:
        if self.found.problem:
            return []
        health = self.found.health
        error = float(np.median(np.sqrt(self.found.variance / 2) / np.abs(health.expected)))
        error_db, error_deg = 20 * math.log10(1 + error), math.degrees(error)
        notes = [f"Gains are good to about ±{error_db:.1f} dB, and phases to ±{error_deg:.0f}°."]
        if unclear := int(health.unclear.sum()):
            notes.append(f"{unclear} could not be judged; try more --readings, or move the receiver.")
        if not self.phase_sign:
            notes.append(
                "The sign of the phases is unknown, so a calibration keeps none. Put the receiver within the "
                "ranges of [radio], and far from where a mirror would send the signal."
            )
        return notes

    def as_json(self) -> dict[str, Any]:
        found, judged = self.found, not self.found.problem
        gains = self.gains.ravel()
        return {
            "passed": self.passed,
            "verdict": str(self),
            "problem": found.problem,
            "dead": self.dead,
            "readings": found.readings,
            "failed_groups": list(found.health.failed_groups) if judged else [],
            "unclear": np.flatnonzero(found.health.unclear).tolist() if judged else list(range(gains.size)),
            "separation": round(found.health.typical_separation, 2),
            "gain_db": (20 * np.log10(np.abs(gains) + 1e-30)).round(2).tolist() if judged else None,
            "phase_deg": np.angle(gains, deg=True).round(1).tolist() if judged else None,
            "phase_sign_known": judged and bool(self.phase_sign),
        }

    def report_html(self) -> bytes:
        found = self.found
        headlines = [(f"{found.readings:,}", "readings")]
        if not found.problem:
            headlines = [
                (str(len(self.dead)), f"dead of {found.panel.elements} elements"),
                (str(found.health.unclear.sum()), "unclear"),
                *headlines,
                (f"{found.health.typical_separation:.1f}", "deviations between dead and sound"),
            ]
        marks: Sequence[str] = () if found.problem else element_marks(found)
        return diagnosis_page(
            self.site.name, str(self), headlines, marks, self.gains, self.notes, self.conditions
        )

    def save_calibration(self) -> Path:
        """Write the site's `calibration` file, and return its path."""
        if self.found.problem:
            raise HardwareError(f"no calibration was saved, as there is {self}")
        path = calibration_path(self.site)
        as_calibration(self.found, self.phase_sign, self.site.settings.mounting, self.conditions).write(path)
        return path


def diagnose_site(
    site: Site,
    surface: Surface,
    meter: Meter,
    readings: int | None = None,
    conditions: dict[str, Any] | None = None,
) -> SiteDiagnosis:
    """Measure each element, with the receiver still. A `Bench` is both `surface` and `meter`."""
    strategy = diagnosis_strategy(site, readings)
    run_strategy(strategy, BenchReceiver(surface, meter, None))
    return SiteDiagnosis(site, strategy.results[0], conditions or {})


def calibration_path(site: Site) -> Path:
    if (path := site.settings.calibration_file) is None:
        raise InputError(f'site {site.name} needs calibration = "FILE.json", to save it in')
    return writable(path)


def writable(path: Path) -> Path:
    """Refuse now what would fail only after minutes of readings."""
    if path.absolute().is_relative_to(scenario_path("bench").parent):
        raise InputError("save with a copy of the built-in scenario: risfleet init bench > bench.toml")
    if path.is_dir() or not path.absolute().parent.is_dir():
        raise InputError(
            f"{path}: {'a folder, not a file' if path.is_dir() else 'its folder does not exist'}"
        )
    return path


class CountingMeter:
    """A `Meter` that tells `progress` how many readings it has taken."""

    def __init__(self, meter: Meter, progress: Callable[[int], None]) -> None:
        self._meter, self._progress, self._count = meter, progress, 0

    def read_dbm(self) -> float:
        power_dbm, self._count = self._meter.read_dbm(), self._count + 1
        self._progress(self._count)
        return power_dbm
