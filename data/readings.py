"""A table's readings as compact arrays, with what is no reading left out or refused."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .cells import numbers
from .table_layouts import Readings

_POWER_RANGE_DBM = (-300.0, 150.0)
_SUMMARIES = {"total", "sum", "mean", "average", "min", "max"}
"""A spreadsheet's row or column of these is no pattern and no position."""


@dataclass(frozen=True)
class Coded[Spelling]:
    """A column: its distinct `spellings`, and for each reading an index into them."""

    spellings: list[Spelling]
    codes: Indices

    def where(self, kept: NDArray[np.bool_]) -> Coded[Spelling]:
        codes = self.codes[kept]
        used = np.bincount(codes, minlength=len(self.spellings)) > 0
        spellings = [self.spellings[code] for code in np.flatnonzero(used)]
        return Coded(spellings, (used.cumsum(dtype=np.int32) - 1)[codes])


@dataclass(frozen=True)
class ReadingArrays:
    lines: Indices
    positions: Coded[tuple[str, ...]]
    patterns: Coded[str]
    power_dbm: Floats
    """NaN where the cell is empty."""

    def where(self, kept: NDArray[np.bool_]) -> ReadingArrays:
        if kept.all():
            return self
        return ReadingArrays(
            self.lines[kept], self.positions.where(kept), self.patterns.where(kept), self.power_dbm[kept]
        )


def gather_readings(path: Path, blocks: Iterable[Readings], notes: list[str]) -> ReadingArrays:
    """Empty rows, totals and a last line that is cut off are left out; the last two add to `notes`."""
    readings, bad_powers = _as_arrays(blocks)
    empty_cells = np.zeros(len(readings.lines), np.int16)
    is_summary, summaries = np.zeros(len(readings.lines), bool), set[str]()
    for spellings, codes in (
        (readings.positions.spellings, readings.positions.codes),
        (list(zip(readings.patterns.spellings)), readings.patterns.codes),
    ):
        words = [_SUMMARIES.intersection(cell.strip().casefold() for cell in cells) for cells in spellings]
        summaries.update(*words)
        is_summary |= np.array(list(map(bool, words)), bool)[codes]
        empty_cells += np.array([sum(not cell.strip() for cell in cells) for cells in spellings], np.int16)[
            codes
        ]

    has_power = ~np.isnan(readings.power_dbm)
    has_power[list(bad_powers)] = True
    label_cells = 1 + max(map(len, readings.positions.spellings), default=0)
    has_content = has_power | (empty_cells < label_cells)
    unlabelled = np.flatnonzero(has_content & (empty_cells > 0) & ~is_summary)
    for index in unlabelled[:1]:
        if has_power[index] or has_content[index + 1 :].any():
            raise InputError(f"{path}, line {readings.lines[index]}: a position or pattern is empty")
    for index, power in bad_powers.items():
        if not is_summary[index]:
            raise InputError(f"{path}, line {readings.lines[index]}: {power!r:.40} is not a power in dBm")
    if summaries:
        notes.append(f"left out the {' and '.join(sorted(summaries))}")
    notes += [f"left out line {line}, which is cut off" for line in readings.lines[unlabelled]]
    return readings.where((empty_cells == 0) & ~is_summary)


def _as_arrays(blocks: Iterable[Readings]) -> tuple[ReadingArrays, dict[int, str]]:
    """Also, by index, the cells that hold something other than a power. No loop here visits sound cells."""
    positions: dict[tuple[str, ...], int] = defaultdict(count().__next__)
    patterns: dict[str, int] = defaultdict(count().__next__)
    lines, position_codes, pattern_codes, power_dbm = array("i"), array("i"), array("i"), array("d")
    bad_powers: dict[int, str] = {}
    low_dbm, high_dbm = _POWER_RANGE_DBM
    for block in blocks:
        values = numbers(block.powers)
        for index in np.flatnonzero(~((low_dbm <= values) & (values <= high_dbm))).tolist():
            if block.powers[index].strip():
                bad_powers[len(lines) + index] = block.powers[index]
        power_dbm.frombytes(values.tobytes())
        lines.fromlist(list(block.lines))
        position_codes.fromlist(list(map(positions.__getitem__, block.positions)))
        pattern_codes.fromlist(list(map(patterns.__getitem__, block.patterns)))
    readings = ReadingArrays(
        np.asarray(lines),
        Coded(list(positions), np.asarray(position_codes)),
        Coded(list(patterns), np.asarray(pattern_codes)),
        np.asarray(power_dbm),
    )
    return readings, bad_powers
