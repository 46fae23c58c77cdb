"""A table with a row for each reading: where its header is, and which column is which."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..support.errors import InputError
from .cells import folded, number
from .grid import Column, Grid, Row, Spellings, TextColumn, side_by_side
from .headings import (
    SUMMARIES,
    Columns,
    Meaning,
    Role,
    ask,
    check_declared,
    declared_roles,
    is_derived,
    is_linear,
    is_not_received,
    is_plain,
    meaning_of,
    words,
)
from .readings import Field, Readings, decimal_mark, powers_of, without_clutter
from .sheets import Sheet

_ROWS_JUDGED = 5000


def read_long(sheet: Sheet, columns: Columns | None, notes: list[str], *, one_of_many: bool) -> Readings:
    path, top = sheet.path, sheet.top
    if columns and not isinstance(columns, Mapping):
        start = _first_data_row(path, top, columns)
        headers = [cells for _, cells in top[:start] if len(cells) == len(columns)]
        headings = max(reversed(headers), key=_role_count, default=numbered(len(columns)))
    else:
        start = _header_row(path, top, columns) + 1
        headings = top[start - 1][1]
        if start < len(top) and _is_units(top[start][1]):
            units = top[start][1] + [""] * len(headings)
            headings = [f"{h} ({u})" if is_linear(u) else h for h, u in zip(headings, units, strict=False)]
            start += 1
    grid = without_clutter(path, sheet.grid(start, len(headings)), top[:start], notes)
    return long_readings(path, headings, grid, columns, notes, one_of_many=one_of_many)


def numbered(width: int) -> list[str]:
    """Headings for a table that has none."""
    return [f"column {index + 1}" for index in range(width)]


def _role_count(cells: list[str]) -> int:
    return len({"position", "pattern", "power_dbm"}.intersection(map(meaning_of, cells)))


def _is_units(cells: list[str]) -> bool:
    has_unit = any(is_linear(cell) or words(cell) in ({"db"}, {"dbm"}) for cell in cells)
    has_digit = any(map(str.isdigit, "".join(cells)))
    return (has_unit or not has_digit) and all(number(cell) is None for cell in cells)


def _header_row(path: Path, top: list[Row], columns: Columns | None) -> int:
    """Titles may use a header's words, but the header has more of them, and the width of the rows."""
    usual_width = Counter(len(cells) for _, cells in reversed(top)).most_common(1)[0][0]
    scores = {
        index: (_role_count(cells) + len(declared_roles(columns, cells)), len(cells) == usual_width)
        for index, (_, cells) in enumerate(top)
        if len(cells) >= max(usual_width, 2) and all(number(cell) is None for cell in cells)
    }
    best = max(scores, key=scores.__getitem__, default=None)
    if best is None or not scores[best][0]:
        raise InputError(
            f"{path}: found no header that names a pattern and a power column; "
            'set `columns`, or for a wide table `layout = "pattern_rows"` or `"pattern_columns"`'
        )
    return best


def _first_data_row(path: Path, top: list[Row], columns: Sequence[Role]) -> int:
    """Titles and headers have no number where the power or the position belongs; a damaged row has one."""
    for index, (_, cells) in enumerate(top):
        numeric = [role for role, cell in zip(columns, cells, strict=False) if number(cell) is not None]
        if "power_dbm" in numeric or len(numeric) - numeric.count("ignore") >= 2:
            return index
    raise InputError(f"{path}: none of the first rows has numbers where `columns` expects them")


def long_readings(
    path: Path,
    headings: list[str],
    grid: Grid,
    columns: Columns | None,
    notes: list[str],
    *,
    one_of_many: bool,
) -> Readings:
    """Of one file among many, the name may stand for a pattern that no column gives."""
    check_declared(str(path), columns, headings)
    declared = declared_roles(columns, headings)
    meanings: list[Meaning] = [declared.get(index) or meaning_of(each) for index, each in enumerate(headings)]
    power = _power_index(path, headings, meanings, declared, grid.take(slice(_ROWS_JUDGED)), notes)
    naming = _pattern_indices(path, headings, meanings, declared)
    if naming:
        patterns = side_by_side([grid.columns[index] for index in naming])
    elif one_of_many and "position" in meanings and not {"unknown", "place"} & set(meanings):
        patterns = TextColumn(Spellings([path.stem]), np.zeros(len(grid.lines), np.int32))
    else:
        others = [each for index, each in enumerate(headings) if index != power]
        doubt = f"none of {', '.join(others):.200} is headed as the pattern"
        unknown = (each for each in others if meaning_of(each) == "unknown")
        ask(str(path), doubt, next(unknown, others[-1] if others else "HEADING"), "pattern")

    labelling = [
        patterns,
        *(c for c, meaning in zip(grid.columns, meanings, strict=True) if meaning == "position"),
    ]
    if (kept := _labelled_rows(path, grid, labelling, power, notes)) is not None:
        grid, patterns = grid.take(kept), patterns.take(kept)
    fields = [
        Field(
            heading.strip(),
            "remark" if meaning in ("pattern", "power_dbm") else meaning,
            column,
            i in declared,
        )
        for i, (heading, meaning, column) in enumerate(zip(headings, meanings, grid.columns, strict=True))
        if i != power and i not in naming
    ]
    powers = [grid.columns[power]]
    return Readings(
        [path], grid.lines, fields, patterns, powers_of(path, grid.lines, powers)[:, 0], decimal_mark(powers)
    )


def _narrowed(indices: list[int], *tests: Callable[[int], bool]) -> list[int]:
    """Those that pass each test in turn, if any does."""
    for test in tests:
        indices = list(filter(test, indices)) or indices
    return indices


def _power_index(
    path: Path,
    headings: list[str],
    meanings: list[Meaning],
    declared: dict[int, Role],
    sample: Grid,
    notes: list[str],
) -> int:
    """A reading is a number that changes from row to row, and is not the transmitter's or the noise's."""

    def numbers(index: int) -> np.ndarray:
        values = sample.columns[index].values
        return np.asarray(values[np.isfinite(values)])

    def varies(index: int) -> bool:
        values = numbers(index)
        return len(values) > len(sample.lines) / 2 and bool((np.diff(values) != 0).sum() > len(values) / 4)

    given = [index for index, role in declared.items() if role == "power_dbm"]
    headed = [i for i, meaning in enumerate(meanings) if meaning == "power_dbm"]
    rivals = given or [index for index in headed if not is_not_received(headings[index])]
    if len(rivals) > 1 and not given:
        rivals = _narrowed(
            rivals,
            varies,
            lambda index: not is_linear(headings[index]),
            lambda index: is_plain(headings[index]),
            lambda index: not is_derived(headings[index]),
        )
    if len(rivals) > 1:
        doubt = f"{' and '.join(headings[index].strip() for index in rivals):.200} could each be the power"
        if given:
            raise InputError(f'{path}: {doubt}; give only one the role "power_dbm" in `columns`')
        ask(
            str(path),
            doubt + ', unless the table needs layout = "pattern_columns"' * (len(rivals) > 3),
            headings[rivals[0]],
            "power_dbm",
        )
    unknown = [index for index, meaning in enumerate(meanings) if meaning == "unknown" and varies(index)]
    negative = [index for index in unknown if (numbers(index) < 0).all()]
    if not rivals and not headed and len(negative) == 1 and "pattern" in meanings:
        notes.append(f"took {headings[negative[0]].strip()} for the power")
        rivals = negative
    elif not rivals or (unknown and not given and not varies(rivals[0])):
        if len(unknown) + meanings.count("pattern") > 4:
            raise InputError(
                f'{path}: no column is the power; for a wide table set `layout = "pattern_columns"`'
            )
        names = " and ".join(headings[index].strip() for index in headed)
        doubt = f"{names} cannot be the power received" if headed else "no column is headed as the power"
        ask(str(path), doubt, headings[[*negative, *unknown, *headed, -1][0]], "power_dbm")
    if is_linear(headings[rivals[0]]):
        raise InputError(f"{path}: {headings[rivals[0]].strip()} must be in dBm, not in linear units")
    return rivals[0]


def _pattern_indices(
    path: Path, headings: list[str], meanings: list[Meaning], declared: dict[int, Role]
) -> list[int]:
    if given := [index for index, role in declared.items() if role == "pattern"]:
        return sorted(given)
    rivals = [i for i, meaning in enumerate(meanings) if meaning == "pattern" and not is_derived(headings[i])]
    if len(rivals := _narrowed(rivals, lambda index: is_plain(headings[index]))) > 1:
        names = [headings[index].strip() for index in rivals]
        together = ", ".join(f'"{name}" = "pattern"' for name in names)
        raise InputError(
            f"{path}: {' and '.join(names):.200} could each be the pattern; set `columns` to "
            f'{{ "{names[0]}" = "pattern" }}, or if they name it together to {{ {together:.200} }}'
        )
    return rivals


def _labelled_rows(
    path: Path, grid: Grid, labelling: list[Column], power: int, notes: list[str]
) -> np.ndarray | None:
    """Which rows are readings, if not all: a sweep's mean is none, nor is a last row that is cut off."""
    empty, summary = np.zeros((2, len(grid.lines)), bool)
    for texts, codes in (column.distinct for column in labelling):
        names = [text if text.isdigit() else folded(text) for text in texts]
        if "" in names:
            empty |= np.array([not name for name in names])[codes]
        if found := SUMMARIES.intersection(names):
            summary |= np.array([name in found for name in names])[codes]
            notes.append(f"left out the {' and '.join(sorted(found))}")
    for row in np.flatnonzero(empty & ~summary)[:1].tolist():
        if row < len(empty) - 1 or grid.columns[power].cell(row).strip():
            raise InputError(f"{path}, line {grid.lines[row]}: a position or pattern is empty")
        notes.append(f"left out line {grid.lines[row]}, which is cut off")
    if (dropped := empty | summary).all():
        raise InputError(f"{path}: the table holds no readings")
    return ~dropped if dropped.any() else None
