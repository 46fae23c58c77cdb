"""Finds the readings in a sweep table, whether it is long or wide."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Literal, NamedTuple

from ..support.errors import InputError
from .cells import Block, Row, Table, label, number, trimmed

type Layout = Literal["long", "pattern_rows", "pattern_columns"]
type Role = Literal["position", "pattern", "power_dbm", "frequency", "ignore"]

_DRIFT = "drift_db"
"""`hil collect` writes this column for people to read."""
_ROWS_SEARCHED = 50
_LINEAR_UNITS = {"w", "mw", "uw", "watt", "watts", "linear"}
_WORDS: dict[Role, str] = {
    "power_dbm": "power pwr dbm rssi rsrp s21",
    "pattern": "pattern beam codeword configuration config conf",
    "position": "position pos sweep location azimuth az elevation el angle theta phi distance height x y z",
    "frequency": "frequency freq",
}


class Readings(NamedTuple):
    """Some readings as they are written, with an entry for each. An empty power was never read."""

    lines: Sequence[int]
    positions: Iterable[tuple[str, ...]]
    patterns: Sequence[str]
    powers: Sequence[str]


def table_readings(
    path: Path, layout: Layout, columns: Sequence[Role] | None, notes: list[str]
) -> Iterator[Readings]:
    """The readings of a table. What the user should know of how it was read is added to `notes`."""
    table = Table(path)
    top = list(islice(table.rows(), _ROWS_SEARCHED))
    if not top:
        raise InputError(f"{path}: the table is empty")
    if layout != "long":
        return _wide_readings(path, top, table.rows(), layout, columns)
    if columns:
        roles, start = list(columns), _first_data_row(path, top, columns)
    else:
        roles, start = _roles_from_header(path, top, notes)
    first_blocks = (([line], [cells]) for line, cells in top[start:])
    return _long_readings(
        path, chain(first_blocks, table.blocks()), roles, top[start - 1][1] if start else []
    )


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
        power = roles.index("power_dbm")
        units = [
            word for _, cells in top[index + 1 : index + 2] for word in _words("".join(cells[power:][:1]))
        ]
        if _LINEAR_UNITS.intersection(_words(headings[power]) + units):
            raise InputError(f"{path}, line {line}: power must be in dBm, not in linear units")
        if ignored := [
            h.strip()
            for h, r in zip(headings, roles, strict=True)
            if r == "ignore" and h.strip() not in ("", _DRIFT)
        ]:
            notes.append(f"ignored the columns {', '.join(ignored)}")
        if units in (["dbm"], ["db"]):  # A row of units below the header.
            del top[index + 1]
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


def _long_readings(
    path: Path, blocks: Iterable[Block], roles: list[Role], header: list[str]
) -> Iterator[Readings]:
    width, frequency = len(roles), ""
    for lines, rows in blocks:
        if header and header in rows:  # Files were joined end to end.
            rows = [[] if cells == header else cells for cells in rows]
        columns = list(zip_longest(*rows, fillvalue=""))
        if "".join(chain(*columns[width:])).strip():
            line, cells = next(row for row in zip(lines, rows, strict=True) if len(trimmed(row[1])) > width)
            raise InputError(f"{path}, line {line}: {len(cells)} cells where {width} are expected")
        columns += [("",) * len(rows)] * (width - len(columns))
        frequencies = columns[roles.index("frequency")] if "frequency" in roles else ()
        for cell in filter(str.strip, dict.fromkeys(frequencies)):
            frequency = frequency or label(cell)
            if label(cell) != frequency:
                raise InputError(
                    f"{path}, line {lines[frequencies.index(cell)]}: a second frequency, {cell!r:.40} "
                    f"after {frequency!r:.40}; keep one frequency in a table"
                )
        positions = zip(
            *(columns[index] for index, role in enumerate(roles) if role == "position"), strict=True
        )
        yield Readings(lines, positions, columns[roles.index("pattern")], columns[roles.index("power_dbm")])


def _wide_readings(
    path: Path, top: list[Row], rest: Iterator[Row], layout: Layout, columns: Sequence[Role] | None
) -> Iterator[Readings]:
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
    if not (names := headings[len(labels) :]):
        return
    for line, cells in chain(top[start + 1 :], rest):
        if len(cells) > len(headings):
            raise InputError(f"{path}, line {line}: {len(cells)} cells under {len(headings)} headings")
        cells += [""] * (len(headings) - len(cells))
        row_label = tuple(cells[index] for index in kept)
        lines, powers = [line] * len(names), cells[len(labels) :]
        if layout == "pattern_columns":
            yield Readings(lines, [row_label] * len(names), names, powers)
        else:
            yield Readings(lines, zip(names), [" ".join(row_label)] * len(names), powers)
