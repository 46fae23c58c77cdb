"""The pages of `hil diagnose` and `hil pattern`."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..radio.beam_cuts import BeamFigures, Cut
from ..radio.cut_tables import MeasuredBeam
from ..support.arrays import Complexes, Floats
from .charts import Chart, Line
from .pages import Figure, Listing, Pattern, Section, Table, page_html

_MARKS = {
    "X": ("dead", "#000000"),
    "?": ("unclear", "#999999"),
    "-": ("weak", "#0072b2"),
    "+": ("strong", "#d55e00"),
    "~": ("out of phase", "#cc79a7"),
    ".": ("sound", "#cfe8d5"),
}
_FULL_SCALE_DB, _FULL_SCALE_DEG = 6.0, 90.0
_ELEMENTS_LISTED = 300
_FLOOR_DB = -40.0


def diagnosis_page(
    site: str,
    verdict: str,
    headlines: Sequence[tuple[str, str]],
    marks: Sequence[str],
    gains: Complexes,
    notes: Sequence[str],
    conditions: Mapping[str, Any],
) -> bytes:
    """`gains` are (rows, columns), and `marks` a symbol for each, or none if there was no answer."""
    sections = [_elements_section(marks, gains, notes)] if marks else []
    return page_html(f"Diagnosis of {site}", verdict, headlines, [*sections, *_conditions(conditions)])


def _elements_section(marks: Sequence[str], gains: Complexes, notes: Sequence[str]) -> Section:
    rows, columns = gains.shape
    gain_db, phase_deg = 20 * np.log10(np.abs(gains.ravel()) + 1e-30), np.angle(gains.ravel(), deg=True)

    def picture(title: str, colours: Sequence[str]) -> Pattern:
        outlines: dict[str, str] = {}
        for element, colour in enumerate(colours):
            square = f"M{element % columns},{element // columns}h.92v.92h-.92z"
            outlines[colour] = outlines.get(colour, "") + square
        return Pattern(title, rows, columns, list(outlines.items()))

    def shades(shares: Floats) -> list[str]:
        return [
            _MARKS["X"][1]
            if mark == "X"
            else f"hsl({202 if share < 0 else 26} 80% {94 - 56 * abs(share):.0f}%)"
            for mark, share in zip(marks, np.clip(shares, -1, 1).round(1), strict=True)
        ]

    odd = [element for element, mark in enumerate(marks) if mark != "."]
    odd = sorted(odd, key=lambda element: marks[element] != "X")[:_ELEMENTS_LISTED]
    cells = [
        (
            _MARKS[marks[element]][0],
            *map(str, (element, element // columns + 1, element % columns + 1)),
            f"{gain_db[element]:.1f}",
            "" if marks[element] == "X" else f"{phase_deg[element]:.0f}",
        )
        for element in odd
    ]
    figures: list[Figure] = [
        picture("Dead (black), unclear (grey), flawed (colour)", [_MARKS[mark][1] for mark in marks]),
        picture(
            f"Gain, −{_FULL_SCALE_DB:g} dB (blue) to +{_FULL_SCALE_DB:g} dB (orange)",
            shades(gain_db / _FULL_SCALE_DB),
        ),
        picture(
            f"Phase, −{_FULL_SCALE_DEG:g}° (blue) to +{_FULL_SCALE_DEG:g}° (orange)",
            shades(phase_deg / _FULL_SCALE_DEG),
        ),
    ]
    if cells:
        headings = ("Finding", "Index", "Row", "Column", "Gain, dB", "Phase, °")
        figures.append(Table("Elements that stand out", headings, cells))
    text = "Seen from the front. Each element is held against what the others predict for its place."
    return Section("Elements", [text, *notes], figures)


@dataclass(frozen=True, eq=False)
class ComparedBeam:
    measured: MeasuredBeam
    simulated: Cut | None

    @property
    def figures(self) -> Mapping[str, BeamFigures]:
        cuts = {"measured": self.measured.cut, "simulated": self.simulated}
        return {source: cut.figures() for source, cut in cuts.items() if cut}


def beam_sections(beams: Sequence[ComparedBeam], notes: Sequence[str]) -> list[Section]:
    def cell(value: float | None) -> str:
        return "" if value is None else f"{round(value, 1) + 0.0:.1f}"

    rows = [
        (
            beam.measured.pattern,
            f"{beam.measured.frequency_hz / 1e9:g}" if beam.measured.frequency_hz else "",
            source,
            *map(cell, (each.direction_deg, each.width_deg, each.side_lobe_db)),
            cell(each.peak_dbm if source == "measured" else None),
        )
        for beam in beams
        for source, each in beam.figures.items()
    ]
    headings = ("pattern", "GHz", "", "direction, °", "3 dB width, °", "side lobe, dB", "peak, dBm")
    return [
        Section("Figures", notes, [Table("Beams", headings, rows, text_columns=3)]),
        Section("Power against angle", [], [_beam_chart(beam) for beam in beams]),
    ]


def _beam_chart(beam: ComparedBeam) -> Chart:
    cuts = {"measured": beam.measured.cut, "simulated": beam.simulated}
    lines = [
        Line(
            source,
            cut.angles_deg.tolist(),
            np.maximum(cut.power_dbm - cut.power_dbm.max(), _FLOOR_DB).tolist(),
        )
        for source, cut in cuts.items()
        if cut
    ]
    at = f" at {beam.measured.frequency_hz / 1e9:g} GHz" if beam.measured.frequency_hz else ""
    return Chart(f"Pattern {beam.measured.pattern:.24}{at}", "Angle, °", "dB from each one's peak", lines)


def beams_page(site: str, sections: Sequence[Section], conditions: Mapping[str, Any]) -> bytes:
    lead = "A simulated beam is that of the site's drawing, with nothing in the room."
    return page_html(f"Beams of {site}", lead, [], [*sections, *_conditions(conditions)])


def _conditions(conditions: Mapping[str, Any]) -> list[Section]:
    text = "\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in conditions.items())
    return [Section("Conditions", [], [Listing(text)])] if text else []
