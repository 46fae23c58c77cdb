"""A table of power sweeps: every pattern, read once at each receiver position."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .cells import label, natural_order, number
from .settings import MAX_PATTERNS
from .table_layouts import Layout, Reading, Role, table_readings

_POWER_RANGE_DBM = (-300.0, 150.0)
_SUMMARIES = {"total", "sum", "mean", "average", "min", "max"}
"""A spreadsheet's row or column of these is no pattern and no position."""
_Key = TypeVar("_Key")


@dataclass(frozen=True, eq=False)
class Sweeps:
    """n complete sweeps of C patterns. Both are sorted, so the order of the file's rows does not matter."""

    patterns: list[str]
    power_dbm: Floats
    """(n, C)"""
    places: Indices
    """(n,): the rank of each sweep along the coordinate that takes the most values."""
    notes: list[str]
    """What was dropped, averaged or ignored."""


def read_sweeps(path: Path, layout: Layout = "long", columns: Sequence[Role] | None = None) -> Sweeps:
    """Read a table. Incomplete sweeps are dropped, repeats are averaged in linear power."""
    notes: list[str] = []
    cells = _Cells(path, table_readings(path, layout, columns, notes))
    if not cells.power_dbm:
        raise InputError(f"{path}: the table holds no readings")
    positions, sweep_of = _merge(_position_keys(path, cells), cells.position_codes)
    pattern_keys = [(natural_order(name), name) for name in map(label, cells.patterns)]
    patterns, pattern_of = _merge(pattern_keys, cells.pattern_codes)
    names = [name for _, name in patterns]
    if not 2 <= len(names) <= MAX_PATTERNS:
        raise InputError(f"{path}: found {len(names):,} patterns; a table needs 2 to {MAX_PATTERNS:,}")

    power_dbm = np.frombuffer(cells.power_dbm)
    read = ~np.isnan(power_dbm)
    slots, slot_of, repeats = np.unique(
        sweep_of[read] * len(names) + pattern_of[read], return_inverse=True, return_counts=True
    )
    complete = np.bincount(slots // len(names), minlength=len(positions)) == len(names)
    sweeps_with = np.bincount(slots % len(names), minlength=len(names))
    rarest = sweeps_with.argmin()
    # One mistyped name must not pass as a table of incomplete sweeps.
    if 2 * sweeps_with[rarest] <= len(positions) or not complete.any():
        raise InputError(
            f"{path}, line {cells.lines[(pattern_of == rarest).argmax()]}: pattern {names[rarest]!r} is read "
            f"at only {sweeps_with[rarest]} of {len(positions)} positions, so too few sweeps are complete"
        )
    if 0 <= np.nanmin(power_dbm) <= np.nanmax(power_dbm) <= 1:
        raise InputError(f"{path}: every power is from 0 to 1, which looks linear; give it in dBm")
    mean_mw = np.bincount(slot_of, 10 ** (power_dbm[read] / 10)) / repeats
    kept_dbm = 10 * np.log10(mean_mw[complete[slots // len(names)]]).reshape(-1, len(names))

    if dropped := int((~complete).sum()):
        notes.append(f"dropped {dropped} incomplete sweep{'s' * (dropped > 1)} of {len(positions)}")
    if repeated := int((repeats - 1).sum()):
        notes.append(f"averaged in {repeated} repeated reading{'s' * (repeated > 1)}")
    if cells.summaries:
        notes.append(f"left out the {' and '.join(sorted(cells.summaries))}")
    if cells.cut_off_line:
        notes.append(f"left out line {cells.cut_off_line}, which is cut off")
    moved = [a[0] != b[0] for a, b in zip(positions, positions[:1] + positions[:-1], strict=True)]
    return Sweeps(names, kept_dbm, np.unique(np.cumsum(moved)[complete], return_inverse=True)[1], notes)


class _Cells:
    """The readings as compact arrays. Positions and patterns are codes for their distinct spellings."""

    def __init__(self, path: Path, readings: Iterator[Reading]) -> None:
        self.positions: dict[tuple[str, ...], int] = {}
        self.patterns: dict[str, int] = {}
        self.position_codes, self.pattern_codes, self.lines = array("q"), array("q"), array("q")
        self.power_dbm = array("d")
        self.cut_off_line = 0
        self.summaries: set[str] = set()
        low_dbm, high_dbm = _POWER_RANGE_DBM
        for line, position, pattern, power in readings:
            if position not in self.positions or pattern not in self.patterns:
                if not all(map(str.strip, (*position, pattern))):
                    if power.strip() or next(readings, None):
                        raise InputError(f"{path}, line {line}: a position or pattern is empty")
                    self.cut_off_line = line
                    break
                if summaries := _SUMMARIES & set(map(label, (*position, pattern))):
                    self.summaries |= summaries
                    continue
                self.positions.setdefault(position, len(self.positions))
                self.patterns.setdefault(pattern, len(self.patterns))
            value = number(power)
            if value is None or not low_dbm <= value <= high_dbm:
                if power.strip():
                    raise InputError(f"{path}, line {line}: {power!r:.40} is not a power in dBm")
                value = np.nan
            self.position_codes.append(self.positions[position])
            self.pattern_codes.append(self.patterns[pattern])
            self.lines.append(line)
            self.power_dbm.append(value)


def _position_keys(path: Path, cells: _Cells) -> list[tuple[object, ...]]:
    """A sort key for each spelling of a position, with the coordinate that takes the most values first."""
    coordinates = []
    for column in zip(*cells.positions, strict=True):
        words = [cell for cell in column if number(cell) is None]
        if 0 < len(words) <= len(column) / 2:
            line = cells.lines[cells.position_codes.index(column.index(words[0]))]
            raise InputError(
                f"{path}, line {line}: position {words[0]!r:.40} is not a number, as the others are"
            )
        names = {cell: label(cell) for cell in set(column)}
        keys = {cell: (natural_order(name), name) for cell, name in names.items()}
        coordinates.append((-len(set(names.values())), [keys[cell] for cell in column]))
    coordinates.sort(key=lambda coordinate: coordinate[0])
    return list(zip(*(keys for _, keys in coordinates), strict=True))


def _merge(keys: list[_Key], codes: "array[int]") -> tuple[list[_Key], Indices]:
    """The distinct `keys` in order, and `codes` as indices into them."""
    distinct: list[_Key] = []
    rank = np.empty(len(keys), np.int64)
    for code in sorted(range(len(keys)), key=keys.__getitem__):  # type: ignore[arg-type]
        if not distinct or keys[code] != distinct[-1]:
            distinct.append(keys[code])
        rank[code] = len(distinct) - 1
    return distinct, rank[np.frombuffer(codes, np.int64)]
