"""A table with a row for each sweep, or one for each pattern."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..support.errors import InputError
from .cells import cell_values, number
from .grid import Column, Grid, NumberColumn, Row, column_of, side_by_side
from .headings import Columns, Layout, Meaning, ask, check_declared, declared_roles, family, is_linear
from .long_tables import numbered
from .power_columns import PowerColumns, is_evenly_spaced
from .readings import Field, Readings, decimal_mark, powers_of, without_clutter
from .sheets import Sheet

_ALIKE_DB = 6.0
"""Neighbouring sweeps mostly differ by less."""
_MANY_REPEATS = 10


def read_wide(sheet: Sheet, layout: Layout, columns: Columns | None, notes: list[str]) -> Readings:
    path, top = sheet.path, sheet.top
    headings, start, width = _header(path, top)
    while start < len(top) - 1 and headings and not _numbers_in(top[start][1]):  # A row of units.
        if any(map(is_linear, top[start][1])):
            raise InputError(f"{path}, line {top[start][0]}: power must be in dBm, not in linear units")
        start += 1
    grid = without_clutter(path, sheet.grid(start, width), top[:start], notes)
    return wide_readings(path, headings, grid, layout, columns, notes)


def _numbers_in(cells: list[str]) -> int:
    return int((cell_values([cell or "text" for cell in cells]) < np.inf).sum())


def _header(path: Path, top: list[Row]) -> tuple[list[str] | None, int, int]:
    """The headings if there are any, the index of the row below them, and the table's width."""
    width = Counter(len(cells) for _, cells in reversed(top)).most_common(1)[0][0]
    index = next(index for index, (_, cells) in enumerate(top) if len(cells) >= width)
    # A title may be as wide as the header, but headings differ from each other where units do not.
    while index + 2 < len(top) and not _numbers_in(below := top[index + 1][1]) and len(set(below)) >= width:
        index += 1
    cells = top[index][1]
    if not _is_header(path, top[index], [cells for _, cells in top[index + 1 : index + 6]]):
        if not index or len(top[index - 1][1]) != width - 1:
            return None, index, width
        index, cells = index - 1, ["", *top[index - 1][1]]  # R writes no heading over the rows' names.
    elif cells[0].strip() == "#" and len(cells) == width + 1:  # NumPy writes its header as a comment.
        cells = cells[1:]
    return [cells[0].lstrip("# "), *cells[1:]], index + 1, len(cells)


def _is_header(path: Path, row: Row, below: list[list[str]]) -> bool:
    """Headings may be numbers too, such as angles."""
    line, cells = row
    if not below or _numbers_in(cells) < len(cells) / 2:
        return True
    corner, under = cells[0], below[0][0]
    if number(corner) is None and (number(under) is not None or not family(corner)):
        return True
    values, later = cell_values(cells[1:]), cell_values([cell for cells in below for cell in cells[1:]])
    values, later = values[np.isfinite(values)], later[np.isfinite(later)]
    if len(values) < 2 or not len(later):
        return number(corner) is None
    is_whole = (values % 1 == 0).all() and np.mean(later % 1 != 0) > 0.5
    is_apart = np.mean(values >= 0) >= 0.4 and (later < 0).all()
    if len(set(values)) == len(values) and (
        is_whole or is_apart or (len(values) > 3 and is_evenly_spaced(values))
    ):
        return True
    is_sorted = len(values) > 2 and abs(np.sign(np.diff(values)).sum()) == len(values) - 1
    if is_sorted and np.median(np.abs(values - np.resize(later, len(values)))) > _ALIKE_DB:
        raise InputError(
            f"{path}, line {line}: these numbers could be headings or readings; add a header that has words"
        )
    return False


def wide_readings(
    path: Path,
    headings: list[str] | None,
    grid: Grid,
    layout: Layout,
    columns: Columns | None,
    notes: list[str],
) -> Readings:
    names = headings or numbered(len(grid.columns))
    declared = declared_roles(columns, names)
    if layout == "pattern_columns":
        check_declared(str(path), columns, names)
        declared = {index: "power_dbm" if role == "pattern" else role for index, role in declared.items()}
    meanings = PowerColumns(str(path), names, grid.columns, declared, headed=bool(headings)).meanings()
    powers = [index for index, meaning in enumerate(meanings) if meaning == "power_dbm"]
    if not powers:
        raise InputError(f'{path}: no column holds powers; is `layout = "{layout}"` right?')
    if headings and all(is_linear(headings[index]) for index in powers):
        raise InputError(f"{path}: {headings[powers[0]].strip()} must be in dBm, not in linear units")
    over = column_of([headings[index] for index in powers] if headings else np.arange(len(powers)))
    readings = [grid.columns[index] for index in powers]
    fields = [
        Field(names[index].strip(), meaning, grid.columns[index], index in declared)
        for index, meaning in enumerate(meanings)
        if meaning != "power_dbm"
    ]
    if layout == "pattern_rows":
        return _turned(path, grid, fields, over, readings, columns, names, notes)
    if meanings[0] == "unknown" and "position" not in meanings:
        if len(grid.lines) > _MANY_REPEATS * len(fields[0].column.distinct[0]):
            doubt = f"{names[0]!r:.60} comes first, but has few values for a position"
            ask(str(path), doubt, names[0], "position", "group", "ignore")
        fields[0] = replace(fields[0], meaning="position")
    is_given = any(field.declared and field.meaning == "position" for field in fields)
    demoted: dict[Meaning, Meaning] = {"pattern": "remark", "position": "place" if is_given else "position"}
    fields = [f if f.declared else replace(f, meaning=demoted.get(f.meaning, f.meaning)) for f in fields]
    return Readings(
        [path], grid.lines, fields, over, powers_of(path, grid.lines, readings), decimal_mark(readings)
    )


def _turned(
    path: Path,
    grid: Grid,
    fields: list[Field],
    positions: Column,
    readings: list[Column],
    columns: Columns | None,
    headings: list[str],
    notes: list[str],
) -> Readings:
    """A table of a pattern in each row, as one of a sweep in each. Its rows may be strays too."""
    naming = [field for field in fields if field.declared and field.meaning == "pattern"]
    if not naming:
        free = [
            f for f in fields if not f.declared and f.meaning in ("pattern", "position", "place", "unknown")
        ]
        naming = sorted(free, key=lambda field: field.meaning != "pattern")[:1]
        if naming and len(naming[0].column.distinct[0]) < len(grid.lines):  # Such as azimuth and elevation.
            naming = [field for field in free if field.meaning != "unknown" or field in naming]
    if ignored := [f.heading for f in fields if f not in naming and not f.declared and f.heading]:
        notes.append(f"ignored the columns {', '.join(ignored)}")
    patterns = side_by_side([f.column for f in naming]) if naming else column_of(np.arange(len(grid.lines)))
    names = [patterns.cell(row).strip() for row in range(len(grid.lines))]
    check_declared(str(path), columns, headings + names)
    if "" in names:
        raise InputError(f"{path}, line {grid.lines[names.index('')]}: a position or pattern is empty")

    rows = [NumberColumn(values) for values in np.array([column.values for column in readings]).T]
    declared = declared_roles(columns if isinstance(columns, dict) else None, names)
    declared = {index: "power_dbm" if role == "pattern" else role for index, role in declared.items()}
    meanings = PowerColumns(str(path), names, rows, declared, labelled=False).meanings()
    kept = np.array([meaning == "power_dbm" for meaning in meanings])
    if not kept.any():
        raise InputError(f'{path}: no row holds powers; is `layout = "pattern_rows"` right?')
    power_dbm = powers_of(path, grid.lines[kept], [column.take(kept) for column in readings]).T
    strays = [
        Field(names[row], "group" if meanings[row] == "group" else "remark", rows[row], row in declared)
        for row in np.flatnonzero(~kept).tolist()
    ]
    lines = np.full(len(readings), max(grid.lines[0] - 1, 1))
    place = Field("the header", "position", positions, declared=True)
    return Readings([path], lines, [place, *strays], patterns.take(kept), power_dbm, decimal_mark(readings))
