"""The rows and cells of a text table, however a spreadsheet saved it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate, islice
from pathlib import Path

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import read_text

MAX_TABLE_BYTES = 1_000_000_000
_SEPARATORS = "\t;,| "
_SAMPLE_CHARACTERS = 200_000
_ROWS_IN_A_BLOCK = 500
"""More would fall out of the cache, and set off the garbage collector."""

Row = tuple[int, list[str]]
"""A line number and that line's cells."""
Block = tuple[Sequence[int], list[list[str]]]
"""The line numbers and the cells of several rows."""


def _respelt(text: str) -> str:
    """As `float` reads it, which would also take 1_000 for a number."""
    return text.replace(",", ".").replace("−", "-").replace("_", "?")


def number(cell: str) -> float | None:
    """The finite number in a cell, which may have a decimal comma or a typographic minus."""
    try:
        value = float(_respelt(cell))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def numbers(cells: Sequence[str]) -> Floats:
    """`number` for many cells. Where one holds none, the result is not finite."""
    try:
        return np.array(_respelt("\0".join(cells)).split("\0"), float)
    except ValueError:
        return np.array(list(map(number, cells)), float)


def label(cell: str) -> str:
    """One spelling for a name: `7`, `07` and `7.0` are the same pattern, and so are `Beam` and `beam`."""
    value = number(cell)
    if value is None or abs(value) >= 1e15:  # Longer runs of digits are hex patterns, not numbers.
        return " ".join(unicodedata.normalize("NFC", cell).casefold().split())
    return f"{value + 0.0:.15g}"


def natural_order(name: str) -> list[str | float]:
    """A sort key that puts `θ=-10` before `θ=-5`, and `beam-2` before `beam-10`."""
    parts = re.split(r"((?:(?<![^\W\d])[-−])?\d+(?:[.,]\d+)?(?:e[-+]\d+)?)", name)
    return [(number(part) or 0.0) if index % 2 else part for index, part in enumerate(parts)]


class Table:
    """A text table, read once from the top: row by row, or in blocks, which is several times faster."""

    def __init__(self, path: Path) -> None:
        self._path = path
        text = read_text(path, MAX_TABLE_BYTES)
        sample = text[:_SAMPLE_CHARACTERS].splitlines()[:100]
        with self._as_table():
            # Labels and decimal commas hold separators too; the true one sets the most numbers free.
            separator = max(
                _SEPARATORS, key=lambda each: (_count_numbers(sample, each), each in "".join(sample))
            )
        lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
        self._reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)

    def rows(self) -> Iterator[Row]:
        """The further rows that have content, less the empty cells at their ends."""
        with self._as_table():
            for cells in self._reader:
                if trimmed(cells):
                    yield self._reader.line_num, cells

    def blocks(self) -> Iterator[Block]:
        """The further rows as they are, empty ones too."""
        with self._as_table():
            before = self._reader.line_num
            while rows := list(islice(self._reader, _ROWS_IN_A_BLOCK)):
                lines: Sequence[int] = range(before + 1, self._reader.line_num + 1)
                if len(lines) > len(rows):  # A quoted cell runs over several lines.
                    spans = (len(re.split("\r\n?|\n", " ".join(cells))) for cells in rows)
                    lines = [before + span for span in accumulate(spans)]
                before = self._reader.line_num
                yield lines, rows

    @contextmanager
    def _as_table(self) -> Iterator[None]:
        try:
            yield
        except csv.Error as error:
            raise InputError(f"{self._path}: not a table ({error}); save it as CSV") from error


def read_rows(path: Path) -> Iterator[Row]:
    return Table(path).rows()


def trimmed(cells: list[str]) -> list[str]:
    """`cells`, from whose end the empty ones are removed."""
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _count_numbers(lines: list[str], separator: str) -> int:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=csv.QUOTE_NONE)
    cells = (cell.strip('" ') for row in rows for cell in row)
    return sum(number(cell) is not None for cell in islice(cells, 5000))
