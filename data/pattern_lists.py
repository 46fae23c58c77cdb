"""Lists of patterns in text, workbooks and matrices, as each pattern's name and its digits or states."""

import math
import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.errors import InputError
from ..support.files import read_text
from .array_files import ARRAY_SUFFIXES, check_numbers, read_arrays
from .cells import number
from .grid import Row
from .headings import meaning_of
from .sheets import WORKBOOK_SUFFIXES, read_rows

MAX_PATTERN_FILE_BYTES = 200_000_000
_TELLING_PATTERNS = 4
"""Fewer hex patterns might hold only the digits 0 and 1 by design."""
_HEX = re.compile(r"(?i)(!?0x|0b)?[\da-f]+")


@dataclass(frozen=True)
class Entry:
    name: str | None
    content: Any
    """Hex digits, or else numbers."""
    line: int | None = None


def read_entries(path: Path, elements: int | None, state_count: int) -> list[Entry]:
    """The patterns of any file but JSON. The surface's number of `elements` settles what it can."""
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return [Entry(None, states) for states in _matrix(path, elements)]
    rows = list(read_rows(path)) if path.suffix.lower() in WORKBOOK_SUFFIXES else _text_rows(path)
    rows = _below_titles(rows)
    if not rows:
        return []
    last = rows[-1][1]
    if all(_is_spaced_hex(cells) for _, cells in rows) and not _is_counted(rows):
        return [Entry(None, re.sub("(?i)0x", "", "".join(cells)), line) for line, cells in rows]
    if len(last) > 2 and all(len(cell) < 3 or "." in cell for cell in last[1:]):
        return _rows_of_states(rows, elements, state_count)
    entries, is_counted = [], _is_counted(rows)
    for line, cells in rows:
        if len(cells) == 2 and (is_counted or len(cells[0]) != len(cells[1]) or not _HEX.fullmatch(cells[0])):
            name, digits = cells[::-1] if "0x" in cells[0].lower() else cells
            entries.append(Entry(name, digits, line))
        elif len(cells) == 1 or len(rows) == 1:
            entries += [Entry(None, cell, line) for cell in cells]
        else:
            raise InputError(f"{path}, line {line}: expected one pattern, perhaps after its ID")
    return digits_as_states(path, entries, elements, state_count)


def _text_rows(path: Path) -> list[Row]:
    rows = []
    for line, text in enumerate(read_text(path, MAX_PATTERN_FILE_BYTES).splitlines(), 1):
        bare = re.sub(r"[\"'\[\]{}()]", " ", re.split(r"(?:^|\s)(?:#(?![A-Z])|%|//)", text)[0])
        # A name may have spaces in it, if something else parts it from its pattern.
        cells = re.split(
            r"[,;:=|\t]" if re.search(r"[g-wyz].*[,;:=|\t]", bare.lower()) else r"[,;:=|\s]", bare
        )
        if cells := list(filter(None, map(str.strip, cells))):
            rows.append((line, cells))
    return rows


def _below_titles(rows: list[Row]) -> list[Row]:
    """A title or a header has words. A mistyped pattern has none, and must not pass as one."""
    for index, (_, cells) in enumerate(rows):
        last = rows[-1][1]
        is_like_last = (
            len(cells) == len(last) and len(cells[-1]) == len(last[-1]) and _HEX.fullmatch(cells[-1])
        )
        has_words = re.search(r"(?i)\b(?!0x)[a-z]*[g-z][a-z]*\b", " ".join(cells).replace("_", " "))
        numbers = [re.sub(r"^\D+", "", cell) for cell in cells]
        counts = len(cells) > 4 and any(
            numbers[skip:] == list(map(str, range(first, first + len(cells) - skip)))
            for first in (0, 1)
            for skip in (0, 1)
        )
        if not counts and (is_like_last or not has_words or re.search(r"(?i)0x[\da-f]", "".join(cells))):
            return rows[index:]
    return rows


def _is_spaced_hex(cells: list[str]) -> bool:
    """As in `4A 6B 2B A9`, or `0x4A, 0x6B`."""
    return len(cells) > 1 and all(re.fullmatch(r"(?i)(0x)?[\da-f]{2}", cell) for cell in cells)


def _is_counted(rows: list[Row]) -> bool:
    """Whether each row is a rising number and one more cell."""
    counts = [int(cells[0]) for _, cells in rows if len(cells) == 2 and re.fullmatch("[0-9]{1,6}", cells[0])]
    return len(counts) == len(rows) > 1 and counts == sorted(set(counts))


def _rows_of_states(rows: list[Row], elements: int | None, state_count: int) -> list[Entry]:
    """A line for each pattern, perhaps after its name; or a block of lines, drawn as the surface is."""
    firsts, width = [cells[0] for _, cells in rows], len(rows[-1][1])
    states = list(map(float, range(state_count)))
    names_differ = len(set(firsts)) == len(rows) and any(number(cell) not in states for cell in firsts)
    if width - 1 == elements or (width != elements and names_differ):
        return [Entry(cells[0], cells[1:], line) for line, cells in rows]
    return _stacked([Entry(None, cells, line) for line, cells in rows], elements)


def _stacked(entries: list[Entry], elements: int | None) -> list[Entry]:
    """Lines that are rows of the surface, with a gap after each pattern, as whole patterns."""
    width = len(entries[0].content)
    runs = groupby(enumerate(entries), lambda pair: (pair[1].line or 0) - pair[0])
    blocks = [[entry for _, entry in run] for _, run in runs]
    height = elements // width if elements else width
    if height > 1 and all(len(block) == height for block in blocks) and (elements or len(blocks) > 1):
        return [Entry(None, [s for entry in block for s in entry.content], block[0].line) for block in blocks]
    return entries


def digits_as_states(path: Path, entries: list[Entry], elements: int | None, state_count: int) -> list[Entry]:
    """`entries`, with digits as states where each is one element's and not four bits of hex."""
    texts = [entry.content for entry in entries]
    if not texts or not all(isinstance(text, str) for text in texts):
        return entries
    digits = [text.strip().removeprefix("0b") for text in texts]
    # By most of them, so that one slip of the finger does not turn the rest into hex.
    if sum(bool(re.fullmatch(f"[0-{min(state_count, 10) - 1}]+", each)) for each in digits) < 0.8 * len(
        digits
    ):
        return entries
    pairs = zip(entries, digits, strict=True)
    as_states = _stacked([Entry(entry.name, list(each), entry.line) for entry, each in pairs], elements)
    if elements:
        return as_states if len(as_states[-1].content) == elements else entries
    if len(set(digits)) < _TELLING_PATTERNS and not texts[0].startswith("0b"):
        raise InputError(
            f"{path}: a pattern of {len(digits[0])} zeros and ones could be binary or hex; "
            "start each with 0b or 0x, or give the site a `surface`"
        )
    return as_states


def _matrix(path: Path, elements: int | None) -> NDArray[Any]:
    """(patterns, ...)"""
    arrays = {
        name: a
        for name, a in read_arrays(path).items()
        if (a.ndim > 1 and a.size > max(a.shape) > 1) or not name
    }
    arrays = {name: a for name, a in arrays.items() if meaning_of(name) == "pattern"} or arrays
    if len(arrays) != 1:
        found = f"{' and '.join(arrays):.200} could each be" if arrays else "found no matrix of"
        raise InputError(f"{path}: {found} the patterns; save one matrix of states in the file")
    array = check_numbers(next(iter(arrays.values())), str(path))
    if array.ndim not in (2, 3) or array.dtype.kind == "c":
        raise InputError(f"{path}: must be states, as patterns × elements or patterns × rows × columns")
    # MATLAB's habit is to put the pattern's index last.
    if elements:
        first, last = (math.prod(shape) == elements for shape in (array.shape[1:], array.shape[:-1]))
    else:
        last = array.ndim == 3 and array.shape[0] == array.shape[1]
        first = not last or array.shape[1] == array.shape[2]
    if first and last and array.ndim == 3 and path.suffix.lower() == ".mat":
        raise InputError(
            f"{path}: the pattern's index could be first or last; save it as patterns × elements"
        )
    return np.moveaxis(array, -1, 0) if last and not first else array
