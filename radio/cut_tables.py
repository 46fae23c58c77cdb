"""Beams as they were measured, and their table: written by `hil pattern`, or by anyone's turntable."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..data.cells import label, natural_order, number
from ..data.file_sets import Files
from ..data.grid import Column
from ..data.headings import Columns, Layout
from ..data.readings import Readings
from ..data.tables import read_readings
from ..support.arrays import Floats
from ..support.errors import InputError, suggestion
from .beam_cuts import Cut

LEAST_ANGLES = 5
_HEADINGS = ["angle_deg", "frequency_hz", "pattern", "power_dbm"]
MAX_FREQUENCIES = 64


@dataclass(frozen=True, eq=False)
class MeasuredBeam:
    pattern: str
    frequency_hz: float | None
    cut: Cut
    is_foreign: bool = False
    """It is from someone else's table, so its name need not mean the codebook's pattern of that name."""


def beams_csv(beams: Sequence[MeasuredBeam]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_HEADINGS)
    for beam in beams:
        # A spreadsheet would take such a name for a formula.
        name = "'" * (beam.pattern[:1] in "=+-@" and number(beam.pattern) is None) + beam.pattern
        for angle_deg, power_dbm in zip(beam.cut.angles_deg, beam.cut.power_dbm, strict=True):
            writer.writerow([f"{angle_deg:.10g}", f"{beam.frequency_hz:.0f}", name, f"{power_dbm:.3f}"])
    return text.getvalue().encode()


def read_beams(
    files: Files,
    layout: Layout,
    columns: Columns | None,
    patterns: Sequence[str],
    cut_at: float | None,
    notes: list[str],
) -> list[MeasuredBeam]:
    """The beams of `patterns`, or else of the table's strongest. Repeats are averaged in linear power.

    The angle is the position that takes the most values. A second one, such as the elevation, is held at
    `cut_at`, or else at its value nearest to 0.
    """
    readings = read_readings(files, layout, columns, notes)
    angles_deg, rows = _angles(readings, cut_at, notes)
    frequencies_hz = _frequencies_hz(readings)
    spellings, codes = readings.patterns.distinct
    names = np.array([label(spelling) for spelling in spellings])[codes]
    power_dbm = np.where(np.isfinite(readings.power_dbm), readings.power_dbm, np.nan)
    if not np.isfinite(power_dbm[rows]).any():
        raise InputError(f"{readings.source}: holds no readings in this cut")
    if not patterns:
        strongest = np.unravel_index(np.nanargmax(np.where(rows, power_dbm.T, np.nan)), power_dbm.T.shape)
        patterns = [str(names[strongest[0]])]
        notes.append(
            f"drew {patterns[0]}, the strongest of {len(set(names)):,} patterns; --pattern picks others"
        )
    beams, is_foreign = [], [field.heading for field in readings.fields] != _HEADINGS[:2]
    for pattern in patterns:
        if not (own := names == label(pattern)).any():
            known = suggestion(pattern, dict.fromkeys(names.tolist()))
            raise InputError(f"{readings.source}: no pattern {pattern!r}; {known:.200}")
        own_dbm = power_dbm[:, own.argmax()] if readings.is_wide else np.where(own, power_dbm, np.nan)
        read = rows & ~np.isnan(own_dbm)
        for frequency_hz in np.unique(frequencies_hz[read]).tolist():
            kept = read & (frequencies_hz == frequency_hz)
            beams.append(
                MeasuredBeam(
                    pattern, frequency_hz or None, _averaged(angles_deg[kept], own_dbm[kept]), is_foreign
                )
            )
        if not read.any() or min(len(beam.cut.angles_deg) for beam in beams) < LEAST_ANGLES:
            raise InputError(f"{readings.source}: pattern {pattern} is read at under {LEAST_ANGLES} angles")
    return beams


def _numbers(column: Column) -> Floats:
    """Each cell's number, also where it has a label or a unit, as in `θ=-90°`. NaN unless it has just one."""
    texts, codes = column.distinct
    found = [[part for part in natural_order(text) if isinstance(part, float)] for text in texts]
    return np.array([each[0] if len(each) == 1 else np.nan for each in found])[codes]


def _angles(readings: Readings, cut_at: float | None, notes: list[str]) -> tuple[Floats, np.ndarray]:
    """Each row's angle, and whether the row is part of the cut."""
    places = [field for field in readings.fields if field.meaning == "position"]
    places = [field for field in places if label(field.heading) != "sweep"] or [
        field for field in readings.fields if field.meaning == "place"
    ]
    places.sort(key=lambda field: -len(field.column.distinct[0]))
    if not places or np.isnan(angles_deg := _numbers(places[0].column)).all():
        raise InputError(f'{readings.source}: found no column of angles; mark it as "position" in `columns`')
    rows = ~np.isnan(angles_deg)
    others = [field for field in places[1:] if len(field.column.distinct[0]) > 1]
    if cut_at is not None and not others:
        raise InputError(f"{readings.source}: --cut picks a value of a second position, and there is none")
    for field in others:
        values = _numbers(field.column)
        if not len(held := np.unique(values[rows & ~np.isnan(values)])):
            continue
        value = held[np.abs(held - (cut_at or 0)).argmin()]
        listed = ", ".join(f"{each:g}" for each in held)
        if cut_at is not None and abs(value - cut_at) > 1e-6:
            raise InputError(f"{readings.source}: {field.heading} is never {cut_at:g}; it has {listed:.200}")
        rows, cut_at = rows & (values == value), None
        notes.append(f"drew the cut where {field.heading} is {value:g}; --cut picks from {listed:.200}")
    return angles_deg, rows


def _frequencies_hz(readings: Readings) -> Floats:
    """Each row's, or 0 if the table does not say. No surface works below 1 MHz, so less is in GHz or MHz."""
    for field in (field for field in readings.fields if field.meaning == "frequency"):
        values = np.nan_to_num(_numbers(field.column))
        if len(np.unique(values)) > MAX_FREQUENCIES:
            raise InputError(f"{readings.source}: over the limit of {MAX_FREQUENCIES} frequencies")
        in_mhz = "mhz" in field.heading.lower() or 1e3 <= values.max() < 1e6
        return np.asarray(values * (1e6 if in_mhz else 1e9 if values.max() < 1e3 else 1))
    return np.zeros(len(readings.lines))


def _averaged(angles_deg: Floats, power_dbm: Floats) -> Cut:
    angles_deg, index, counts = np.unique(angles_deg, return_inverse=True, return_counts=True)
    return Cut(angles_deg, 10 * np.log10(np.bincount(index, 10 ** (power_dbm / 10)) / counts))
