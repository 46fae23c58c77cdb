"""A table's readings and the columns that label them, with what is no reading left out or refused."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .cells import folded, label, number
from .file_sets import described
from .grid import Column, Grid, Row, Spellings, TextColumn, joined
from .headings import SUMMARIES, Meaning

POWER_RANGE_DBM = (-300.0, 150.0)


@dataclass(frozen=True, eq=False)
class Field:
    """A column that holds no powers."""

    heading: str
    meaning: Meaning
    column: Column
    declared: bool = False
    """Whether the user gave its meaning."""


@dataclass(frozen=True, eq=False)
class Readings:
    """r rows of one or more files. A long table has a reading in each, and a wide one a sweep."""

    paths: Sequence[Path]
    lines: Indices
    """(r,)"""
    fields: list[Field]
    patterns: Column
    """(r,) in a long table, and (C,) in a wide one."""
    power_dbm: Floats
    """(r,) or (r, C): NaN where nothing was read, and −∞ where no power was."""
    decimal_mark: str = ""
    """Of the powers, if they show one."""
    files: Indices | None = None
    """(r,): an index into `paths`, if there are several."""

    @property
    def is_wide(self) -> bool:
        return self.power_dbm.ndim == 2

    @property
    def source(self) -> str:
        return described(self.paths)

    def where(self, row: int | np.integer) -> str:
        return f"{self.paths[0 if self.files is None else self.files[row]]}, line {self.lines[row]}"


def without_clutter(path: Path, grid: Grid, above: Sequence[Row], notes: list[str]) -> Grid:
    """`grid` less its empty rows, comments and totals, and what a logger writes again when it restarts.

    `above` are the rows above it: titles, header and units.
    """
    repeats = {tuple(map(folded, cells[: len(grid.columns)])) for _, cells in above}
    starts = {cells[0] for cells in repeats} | SUMMARIES | {""}
    first = grid.columns[0]
    if isinstance(first, TextColumn):
        texts, codes = first.distinct
        # Most first cells are counters, and `isdigit` is the quickest way past them.
        odd = [t in starts if t.isdigit() else folded(t) in starts or t.lstrip()[:1] == "#" for t in texts]
        suspects = np.flatnonzero(np.array(odd, bool)[codes]) if any(odd) else np.array([], int)
    else:
        numbers = [value for value in map(number, starts) if value is not None]
        suspects = np.flatnonzero(np.isnan(first.values) | np.isin(first.values, numbers))

    def count_numbers(row: int) -> int:
        return sum(number(cell) is not None for cell in grid.cells(row))

    kept, summaries = np.ones(len(grid.lines), bool), set[str]()
    usual = None
    for row in suspects.tolist():
        cells = list(map(folded, grid.cells(row)))
        leading = next(filter(None, cells), "").rstrip(":")
        if tuple(cells) in repeats:
            kept[row] = False
            usual = usual or Counter(map(count_numbers, range(min(len(kept), 9)))).most_common(1)[0][0]
            # New titles stand above a header that comes again, and above them the row that broke off.
            for before in range(row - 1, max(row - 1 - len(above), -1), -1):
                if kept[before] and count_numbers(before) >= usual:
                    break
                kept[before] = False
        elif leading in SUMMARIES:
            kept[row] = False
            summaries.add(leading)
        elif not cells or (cells[0].startswith("#") and (cells[0][1:2] in "# " or not count_numbers(row))):
            kept[row] = False
    if summaries:
        notes.append(f"left out the {' and '.join(sorted(summaries))}")
    grid = grid if kept.all() else grid.take(kept)
    if len(grid.columns) > 1 and len(grid.lines) and len(grid.cells(-1)) == 1:
        notes.append(f"left out line {grid.lines[-1]}, which is cut off")
        grid = grid.take(slice(-1))
    if grid.overfull:
        for line in np.intersect1d(grid.lines, list(grid.overfull))[:1].tolist():
            raise InputError(
                f"{path}, line {line}: {grid.overfull[line]} cells where {len(grid.columns)} are expected"
            )
    if not len(grid.lines):
        raise InputError(f"{path}: the table holds no readings")
    return grid


def powers_of(path: Path, lines: Indices, columns: Sequence[Column]) -> Floats:
    """(r, columns), if each cell is a power in dBm, −∞ or empty."""
    low_dbm, high_dbm = POWER_RANGE_DBM
    values = columns[0].values[:, None] if len(columns) == 1 else np.stack([c.values for c in columns], 1)
    if (bad := (values > high_dbm) | ((values < low_dbm) & (values > -np.inf))).any():
        row, index = np.argwhere(bad)[0].tolist()
        raise InputError(f"{path}, line {lines[row]}: {columns[index].cell(row)!r:.40} is not a power in dBm")
    return values


def check_frequency(readings: Readings) -> None:
    """Readings at two frequencies must not be averaged as repeats."""
    for column in (field.column for field in readings.fields if field.meaning == "frequency"):
        texts, codes = column.distinct
        names = np.array(list(map(label, texts)))
        if len(set(names) - {""}) > 1:
            first = names[codes[(names != "")[codes].argmax()]]
            row = int(((names != "") & (names != first))[codes].argmax())
            raise InputError(
                f"{readings.where(row)}: a second frequency, {column.cell(row)!r:.40} "
                f"after {str(first)!r:.40}; keep one frequency in a table"
            )


def decimal_mark(columns: Sequence[Column]) -> str:
    """The one in the first of these powers, if they have decimals."""
    cells = "".join("".join(column.take(slice(50)).distinct[0]) for column in columns[:2])
    return "," if "," in cells else "." if "." in cells else ""


def end_to_end(parts: Sequence[Readings]) -> Readings:
    """The readings of several files. Columns are matched by heading, in whatever order they stand."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if len({part.is_wide for part in parts}) > 1:
        raise InputError(f"{first.paths[0]}: the site's files must all be long tables, or all wide")
    by_heading = [{folded(field.heading): field for field in part.fields} for part in parts]
    for part, fields in zip(parts, by_heading, strict=True):
        for name in fields.keys() ^ by_heading[0].keys():
            odd = fields.get(name) or by_heading[0][name]
            if odd.meaning in ("position", "group"):
                raise InputError(f"{part.paths[0]}: only one of it and {first.paths[0]} has {odd.heading!r}")
    shared = [
        replace(field, column=joined([fields[name].column for fields in by_heading]))
        for name, field in by_heading[0].items()
        if all(name in fields for fields in by_heading)
    ]
    files = np.repeat(np.arange(len(parts), dtype=np.int32), [len(part.lines) for part in parts])
    if first.is_wide:
        patterns, power_dbm = _aligned(parts)
    else:
        patterns = joined([part.patterns for part in parts])
        power_dbm = np.concatenate([part.power_dbm for part in parts])
    lines, paths = np.concatenate([part.lines for part in parts]), [part.paths[0] for part in parts]
    return Readings(paths, lines, shared, patterns, power_dbm, first.decimal_mark, files)


def _aligned(parts: Sequence[Readings]) -> tuple[TextColumn, Floats]:
    """Wide tables one below the other, each pattern under its own heading."""
    slots: dict[tuple[str, int], int] = defaultdict(count().__next__)
    places = []
    for part in parts:
        seen: dict[str, count[int]] = defaultdict(count)  # A pattern may head two columns.
        names = (folded(part.patterns.cell(index)) for index in range(part.power_dbm.shape[1]))
        places.append([slots[name, next(seen[name])] for name in names])
    if len(slots) > 2 * min(map(len, places)):
        raise InputError(f"{described([part.paths[0] for part in parts])}: the files have other patterns")
    blocks = [np.full((len(part.lines), len(slots)), np.nan) for part in parts]
    for block, part, columns in zip(blocks, parts, places, strict=True):
        block[:, columns] = part.power_dbm
    return TextColumn(Spellings([name for name, _ in slots]), np.arange(len(slots))), np.vstack(blocks)
