"""The numbers and names in a table's cells, however they are spelt."""

import math
import re
import unicodedata
from array import array
from collections.abc import Sequence

import numpy as np

from ..support.arrays import Floats

MAX_TABLE_BYTES = 1_000_000_000
TEXT = math.inf
"""The value of a cell that holds no number. An empty cell's is NaN."""
_NO_NUMBER = {"": math.nan, "nan": math.nan, "-nan": math.nan, "na": math.nan}
_NO_NUMBER |= dict.fromkeys(("-inf", "-infinity", "-∞"), -math.inf)
_CODE_LIKE_A_NUMBER = re.compile(r"\s*\d+[eE]\d+\s*")


def _respelt(text: str) -> str:
    """As `float` reads it, which would also take 1_000 for a number."""
    return text.replace(",", ".").replace("−", "-").replace("–", "-").replace("_", "?")


def number(cell: str) -> float | None:
    """The finite number in a cell, which may have a decimal comma or a typographic minus."""
    try:
        value = float(_respelt(cell))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def cell_values(cells: Sequence[str]) -> Floats:
    """Each cell's number, which "dBm" or "dB" may follow; NaN if it is empty, and `TEXT` for text."""
    texts = _respelt("\0".join(cells)).split("\0")[: len(cells)]
    values, rest = array("d"), iter(texts)
    while len(values) < len(texts):
        try:
            values.extend(map(float, rest))  # Runs of plain numbers need no step in Python.
        except ValueError:
            values.append(_odd_value(texts[len(values)].strip().casefold()))
    return np.asarray(values)


def _odd_value(text: str) -> float:
    try:
        return float(text.removesuffix("dbm").removesuffix("db"))
    except ValueError:
        return _NO_NUMBER.get(text, TEXT)


def folded(cell: str) -> str:
    """Text without its letter case and spare spaces."""
    return " ".join(unicodedata.normalize("NFC", cell).casefold().replace("−", "-").split())


def label(cell: str) -> str:
    """One spelling for a name: `7`, `07` and `7.0` are the same pattern, and so are `Beam` and `beam`."""
    value = number(cell)
    # Long runs of digits, and such as 0E10, are hex codes.
    if value is None or abs(value) >= 1e15 or _CODE_LIKE_A_NUMBER.fullmatch(cell):
        return folded(cell)
    return f"{value + 0.0:.15g}"


def are_hex_codes(cells: Sequence[str]) -> bool:
    """Whether names such as `00A1` and `0010` are all hex digits, equally many, and not all decimal."""
    codes = {cell.strip().casefold().removeprefix("0x") for cell in cells}
    digits = "".join(codes)
    return len(set(map(len, codes))) == 1 and bool(re.fullmatch(r"\d*[a-f][\da-f]*", digits))


def labels(cells: Sequence[str]) -> list[str]:
    """`label` for all the names of a codebook. Hex codes keep their zeros."""
    return list(map(folded if are_hex_codes(cells) else label, cells))


def natural_order(name: str) -> list[str | float]:
    """A sort key that puts `θ=-10` before `θ=-5`, and `beam-2` before `beam-10`."""
    parts = re.split(r"((?:(?<![^\W\d])[-−])?\d+(?:[.,]\d+)?(?:e[-+]\d+)?)", name)
    return [(number(part) or 0.0) if index % 2 else part for index, part in enumerate(parts)]


def in_order(names: Sequence[str]) -> list[str]:
    """The distinct `names`, as a person would sort them."""
    if are_hex_codes(names):
        return sorted(set(names))
    return sorted(set(names), key=lambda name: (natural_order(name), name))
