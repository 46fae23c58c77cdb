"""A table's cells as compact columns, in which no loop need visit each cell."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .cells import cell_values

_CELLS_JUDGED = 2000

type Row = tuple[int, list[str]]
"""A line number and that line's cells."""
type Block = tuple[Sequence[int], list[list[str]]]
"""The line numbers and the cells of several rows."""


@dataclass(eq=False)
class Spellings:
    """Cells that many rows and columns may share, so that each is parsed once."""

    texts: list[str]

    @cached_property
    def values(self) -> Floats:
        return cell_values(self.texts)


@dataclass(frozen=True, eq=False)
class TextColumn:
    """For each row, an index into `spellings`."""

    spellings: Spellings
    codes: Indices

    @property
    def values(self) -> Floats:
        """As `cell_values` gives them."""
        return self.spellings.values[self.codes]

    @cached_property
    def distinct(self) -> tuple[list[str], Indices]:
        """The cells that occur, and each row's index into them."""
        used = np.zeros(len(self.spellings.texts), bool)
        used[self.codes] = True
        if used.all() and len(set(self.spellings.texts)) == len(used):
            return self.spellings.texts, self.codes
        known: dict[str, int] = defaultdict(count().__next__)
        recoded = np.zeros(len(used), np.int32)
        recoded[used] = [known[self.spellings.texts[code]] for code in np.flatnonzero(used).tolist()]
        return list(known), recoded[self.codes]

    def cell(self, row: int) -> str:
        return self.spellings.texts[int(self.codes[row])]

    def take(self, rows: NDArray[Any] | slice) -> TextColumn:
        return TextColumn(self.spellings, self.codes[rows])


@dataclass(frozen=True, eq=False)
class NumberColumn:
    values: Floats

    @cached_property
    def distinct(self) -> tuple[list[str], Indices]:
        values, codes = np.unique(self.values, return_inverse=True)
        return list(map(spelt, values.tolist())), codes

    def cell(self, row: int) -> str:
        return spelt(float(self.values[row]))

    def take(self, rows: NDArray[Any] | slice) -> NumberColumn:
        return NumberColumn(self.values[rows])


type Column = TextColumn | NumberColumn


def spelt(value: object) -> str:
    """A stored value as a cell shows it."""
    if isinstance(value, float):
        return "" if value != value else repr(value).removesuffix(".0")
    return str(value)


def column_of(values: NDArray[Any] | Sequence[str]) -> Column:
    """A vector of numbers or of names."""
    vector = np.asarray(values)
    if vector.dtype.kind in "biuf":
        return NumberColumn(vector.astype(float, copy=False))
    texts, codes = np.unique(vector.astype(str), return_inverse=True)
    return TextColumn(Spellings(texts.tolist()), codes)


def joined(columns: Sequence[Column]) -> TextColumn:
    """Columns end to end."""
    known: dict[str, int] = defaultdict(count().__next__)
    parts = (column.distinct for column in columns)
    codes = [np.array([known[text] for text in texts], np.int32)[codes] for texts, codes in parts]
    return TextColumn(Spellings(list(known)), np.concatenate(codes))


def side_by_side(columns: Sequence[Column]) -> Column:
    """Columns that name something together, as one. It is empty where any of them is."""
    if len(columns) == 1:
        return columns[0]
    key = np.zeros(len(columns[0].distinct[1]), np.int64)
    for texts, codes in (column.distinct for column in columns):
        _, firsts, key = np.unique(key * len(texts) + codes, return_index=True, return_inverse=True)
    parts = ([column.cell(row).strip() for column in columns] for row in firsts.tolist())
    return TextColumn(Spellings([" ".join(cells) * all(cells) for cells in parts]), key)


@dataclass(frozen=True, eq=False)
class Grid:
    """Rows of equal width."""

    lines: Indices
    columns: list[Column]
    overfull: dict[int, int] = field(default_factory=dict)
    """By line, the number of cells in each row that had more."""

    def cells(self, row: int) -> list[str]:
        return trimmed([column.cell(row).strip() for column in self.columns])

    def take(self, rows: NDArray[Any] | slice) -> Grid:
        return Grid(self.lines[rows], [column.take(rows) for column in self.columns], self.overfull)


def trimmed(cells: list[str]) -> list[str]:
    """`cells`, from whose end the empty ones are removed."""
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def grid_of(path: Path, blocks: Iterable[Block], width: int) -> Grid:
    """Rows of text, padded or cut to `width` cells."""
    known: dict[str, int] = defaultdict(count(1).__next__, {"": 0})
    lines, codes, padding = array("i"), array("i"), 0
    overfull: dict[int, int] = {}
    unshared: list[str] = []
    for block_lines, rows in blocks:
        if set(map(len, rows)) != {width}:
            kept = [(line, cells) for line, cells in zip(block_lines, rows, strict=True) if trimmed(cells)]
            overfull |= {line: len(cells) for line, cells in kept if len(cells) > width}
            padding += sum(max(width - len(cells), 0) for _, cells in kept)
            if padding > 10_000_000 + 0.9 * (len(codes) + width * len(kept)):
                raise InputError(f"{path}, line {kept[-1][0]}: most rows have far fewer than {width:,} cells")
            block_lines = [line for line, _ in kept]
            rows = [cells[:width] + [""] * (width - len(cells)) for _, cells in kept]
        lines.fromlist(list(block_lines))
        if len(known) > 0.8 * (len(codes) - len(unshared)) > _CELLS_JUDGED:
            # Numbers in full precision never come again, so looking them up only costs time.
            start = len(known) + len(unshared)
            unshared += chain.from_iterable(rows)
            codes.frombytes(np.arange(start, len(known) + len(unshared), dtype=np.intc).tobytes())
        else:
            codes.fromlist(list(map(known.__getitem__, chain.from_iterable(rows))))
    spellings, matrix = Spellings([*known, *unshared]), np.asarray(codes).reshape(-1, width)
    return Grid(np.asarray(lines), [TextColumn(spellings, column) for column in matrix.T], overfull)
