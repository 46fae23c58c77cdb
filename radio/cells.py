"""The rows and cells of a text table, however a spreadsheet saved it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..support.errors import InputError
from ..support.files import read_text

MAX_TABLE_BYTES = 1_000_000_000
_SEPARATORS = "\t;,| "
_SAMPLE_CHARACTERS = 200_000

Row = tuple[int, list[str]]
"""A line number and that line's cells."""


def number(cell: str) -> float | None:
    """The finite number in a cell, which may have a decimal comma or a typographic minus."""
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return None
    return value if math.isfinite(value) and "_" not in cell else None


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


def read_rows(path: Path) -> Iterator[Row]:
    """Every row that has content, less the empty cells at its end."""
    text = read_text(path, MAX_TABLE_BYTES)
    sample = text[:_SAMPLE_CHARACTERS].splitlines()[:100]
    try:
        # Labels and decimal commas hold separators too; the true one sets the most numbers free.
        separator = max(_SEPARATORS, key=lambda each: (_count_numbers(sample, each), each in "".join(sample)))
        lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
        del text
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}); save it as CSV") from error


def _count_numbers(lines: list[str], separator: str) -> int:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=csv.QUOTE_NONE)
    cells = (cell.strip('" ') for row in rows for cell in row)
    return sum(number(cell) is not None for cell in islice(cells, 5000))
