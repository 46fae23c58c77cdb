"""Finds the readings in a sweep table, whether it is long or wide."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Literal, TypeAlias

from ..support.errors import InputError
from .cells import Row, number, read_rows

Layout: TypeAlias = Literal["long", "pattern_rows", "pattern_columns"]
Role: TypeAlias = Literal["position", "pattern", "power_dbm", "frequency", "ignore"]
Reading: TypeAlias = tuple[int, tuple[str, ...], str, str]
"""A line number, then the position, pattern and power as they are written. An empty power was never read."""

_DRIFT = "drift_db"
"""`hil collect` writes this column for people to read."""
_ROWS_SEARCHED = 50
_WORDS: dict[Role, str] = {
    "power_dbm": "power pwr dbm rssi rsrp s21",
    "pattern": "pattern beam codeword configuration config conf",
    "position": "position pos sweep location azimuth az elevation el angle theta phi distance height x y z",
    "frequency": "frequency freq",
}


def table_readings(
    path: Path, layout: Layout, columns: Sequence[Role] | None, notes: list[str]
) -> Iterator[Reading]:
    """Each reading of a table. What the user should know of how it was read is added to `notes`."""
    rows = read_rows(path)
    top = list(islice(rows, _ROWS_SEARCHED))
    if not top:
        raise InputError(f"{path}: the table is empty")
    if layout != "long":
        return _wide_readings(path, top, rows, layout, columns)
    if columns:
        roles, start = list(columns), _first_data_row(path, top, columns)
    else:
        roles, start = _roles_from_header(path, top, notes)
    return _long_readings(path, chain(top[start:], rows), roles)


def _words(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])", " ", heading).casefold())


def _role(heading: str) -> Role:
    words = set(_words(heading))
    return next((role for role, known in _WORDS.items() if words & set(known.split())), "ignore")


def _roles_from_header(path: Path, top: list[Row], notes: list[str]) -> tuple[list[Role], int]:
    for index, (line, headings) in enumerate(top):
        roles = [_role(heading) for heading in headings]
        if not {"position", "pattern", "power_dbm"} <= set(roles):
            continue
        for role in ("pattern", "power_dbm"):
            if len(rivals := [h.strip() for h, r in zip(headings, roles, strict=True) if r == role]) > 1:
                raise InputError(
                    f"{path}, line {line}: {' and '.join(rivals)} could each be the {role}; set `columns`"
                )
        if {"w", "mw", "uw", "watt", "watts", "linear"} & set(_words(headings[roles.index("power_dbm")])):
            raise InputError(f"{path}, line {line}: power must be in dBm, not in linear units")
        if ignored := [
            h.strip()
            for h, r in zip(headings, roles, strict=True)
            if r == "ignore" and h.strip() not in ("", _DRIFT)
        ]:
            notes.append(f"ignored the columns {', '.join(ignored)}")
        return roles, index + 1
    raise InputError(
        f"{path}: found no header that names a position, a pattern and a power column; "
        'set `columns`, or for a wide table `layout = "pattern_rows"` or `"pattern_columns"`'
    )


def _first_data_row(path: Path, top: list[Row], columns: Sequence[Role]) -> int:
    """Titles and headers have no number where the power or the position belongs; a damaged row has one."""
    numeric = [index for index, role in enumerate(columns) if role != "ignore"]
    for index, (_, cells) in enumerate(top):
        numbers = sum(number(cells[column]) is not None for column in numeric if column < len(cells))
        power_column = columns.index("power_dbm")
        if numbers >= 2 or (power_column < len(cells) and number(cells[power_column]) is not None):
            return index
    raise InputError(f"{path}: none of the first rows has numbers where `columns` expects them")


def _long_readings(path: Path, rows: Iterator[Row], roles: list[Role]) -> Iterator[Reading]:
    position_columns = [index for index, role in enumerate(roles) if role == "position"]
    # Naming the first column twice makes `itemgetter` return a tuple even where there is only one.
    position_of = itemgetter(*position_columns, position_columns[0])
    pattern_column, power_column = roles.index("pattern"), roles.index("power_dbm")
    frequency_column = roles.index("frequency") if "frequency" in roles else None
    width, frequency = len(roles), ""
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) > width:
                raise InputError(f"{path}, line {line}: {len(cells)} cells where {width} are expected")
            cells += [""] * (width - len(cells))
        if frequency_column is not None and cells[frequency_column] not in (frequency, ""):
            if frequency and number(cells[frequency_column]) != number(frequency):
                raise InputError(f"{path}, line {line}: a second frequency; keep one frequency in a table")
            frequency = cells[frequency_column]
        yield line, position_of(cells), cells[pattern_column], cells[power_column]


def _wide_readings(
    path: Path, top: list[Row], rest: Iterator[Row], layout: Layout, columns: Sequence[Role] | None
) -> Iterator[Reading]:
    usual_width = Counter(len(cells) for _, cells in reversed(top)).most_common(1)[0][0]
    start = next(index for index, (_, cells) in enumerate(top) if len(cells) >= usual_width)
    header_line, headings = top[start]
    if number(headings[0]) is not None:
        raise InputError(
            f"{path}, line {header_line}: a wide table needs a header row and a column of labels"
        )
    labels: list[Role] = ["position"]
    if columns:
        labels = list(columns)
    elif layout == "pattern_columns":
        # Further columns of the position, such as an elevation, must not be taken for patterns.
        while len(labels) < len(headings) and (role := _role(headings[len(labels)])) in (
            "position",
            "frequency",
        ):
            labels.append(role)
    kept = [index for index, role in enumerate(labels) if role in ("position", "pattern")]
    names = headings[len(labels) :]
    for line, cells in chain(top[start + 1 :], rest):
        if len(cells) > len(headings):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under {len(headings)} headings")
        cells += [""] * (len(headings) - len(cells))
        row_label = tuple(cells[index] for index in kept)
        pattern = " ".join(row_label)
        for name, power in zip(names, cells[len(labels) :], strict=True):
            yield (
                (line, row_label, name, power)
                if layout == "pattern_columns"
                else (line, (name,), pattern, power)
            )
