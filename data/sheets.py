"""The rows of a text table or a workbook, however a spreadsheet or a logger saved it."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, chain, islice
from pathlib import Path

import numpy as np

from ..support.errors import InputError
from ..support.files import check_file, read_text
from .cells import MAX_TABLE_BYTES, cell_values
from .grid import Block, Column, Grid, NumberColumn, Row, Spellings, TextColumn, grid_of, spelt, trimmed

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_MAX_WORKBOOK_BYTES = 200_000_000
_SEPARATORS = "\t;,| "
_SAMPLE_CHARACTERS = 200_000
_TOP_ROWS = 100
_ROWS_IN_A_BLOCK = 500
"""More would fall out of the cache, and set off the garbage collector."""
LARGE_CHARACTERS = 4_000_000
"""From here on polars repays the time that it takes to import."""


class Sheet:
    """A table that is read once. Its `top` rows tell where the header is, and how wide the rest."""

    def __init__(self, path: Path, blocks: Iterator[Block]) -> None:
        self.path, self._blocks = path, blocks
        self.top: list[Row] = []
        """The first rows that have content, less the empty cells at their ends."""
        for lines, rows in blocks:
            self.top += [(line, cells) for line, cells in zip(lines, rows, strict=True) if trimmed(cells)]
            if len(self.top) >= _TOP_ROWS:
                break

    def rows(self) -> Iterator[Row]:
        yield from self.top
        for lines, rows in self._blocks:
            yield from ((line, cells) for line, cells in zip(lines, rows, strict=True) if trimmed(cells))

    def grid(self, start: int, width: int) -> Grid:
        """The rows from `top[start]` on."""
        first = [line for line, _ in self.top[start:]], [cells for _, cells in self.top[start:]]
        return grid_of(self.path, chain([first], self._blocks), width)


def open_sheet(path: Path) -> Sheet:
    return Sheet(path, _workbook_blocks(path)) if path.suffix.lower() in WORKBOOK_SUFFIXES else _Text(path)


def read_rows(path: Path) -> Iterator[Row]:
    """The rows that have content, less the empty cells at their ends."""
    return open_sheet(path).rows()


def _workbook_blocks(path: Path) -> Iterator[Block]:
    from python_calamine import CalamineError, CalamineWorkbook

    check_file(path, _MAX_WORKBOOK_BYTES)
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False).to_python(skip_empty_area=False)
                for name in book.sheet_names
            }
    except (CalamineError, OSError) as error:
        raise InputError(f"{path}: not a workbook that can be read ({error})") from error
    counts = {name: sum(isinstance(cell, float) for cell in chain(*rows)) for name, rows in sheets.items()}
    # A sheet of notes beside the readings has few numbers, or none.
    names = [name for name, count in counts.items() if count > max(counts.values()) / 20]
    names = names or [name for name, rows in sheets.items() if rows]
    if len(names) > 1:
        raise InputError(
            f"{path}: the sheets {' and '.join(map(repr, names))} could each be the table; "
            "save each as a file of its own, and list those that you want in `data`"
        )
    for rows in map(sheets.__getitem__, names):
        yield range(1, len(rows) + 1), [list(map(spelt, cells)) for cells in rows]


class _Text(Sheet):
    def __init__(self, path: Path) -> None:
        self.path, text = path, read_text(path, MAX_TABLE_BYTES)
        sample = text[:_SAMPLE_CHARACTERS].splitlines()[:_TOP_ROWS]
        with self._as_table():
            # Labels and decimal commas hold separators too; the true one sets the most numbers free.
            present = [each for each in _SEPARATORS if any(each in line for line in sample)] or ["\t"]
            self._separator = max(
                present, key=lambda each: _count_numbers(sample, each) if present[1:] else 0
            )
        self._content = text.encode()
        super().__init__(path, self._read_blocks())

    def _read_blocks(self) -> Iterator[Block]:
        text = io.TextIOWrapper(io.BytesIO(self._content), "utf-8", newline="")
        reader, before = csv.reader(text, delimiter=self._separator, skipinitialspace=True), 0
        with self._as_table():
            while rows := list(islice(reader, _ROWS_IN_A_BLOCK if before else _TOP_ROWS)):
                if reader.line_num - before == len(rows):
                    yield range(before + 1, reader.line_num + 1), rows
                else:  # A quoted cell runs over several lines.
                    spans = (len(re.split("\r\n?|\n", " ".join(cells))) for cells in rows)
                    yield [before + span for span in accumulate(spans)], rows
                before = reader.line_num

    @contextmanager
    def _as_table(self) -> Iterator[None]:
        try:
            yield
        except csv.Error as error:
            raise InputError(f"{self.path}: not a table ({error}); save it as CSV") from error

    def grid(self, start: int, width: int) -> Grid:
        large = len(self._content) >= LARGE_CHARACTERS
        return (self._grid_by_polars(start, width) if large else None) or super().grid(start, width)

    def _grid_by_polars(self, start: int, width: int) -> Grid | None:
        """The same grid, faster; or None for what needs `csv`, such as aligned or overfull rows."""
        content, separator = self._content, self._separator.encode()
        if separator + b' "' in content[:_SAMPLE_CHARACTERS] or (
            separator == b" " and re.search(b"[\n ] ", content)
        ):
            return None
        if b"\r" in content and content.count(b"\r") != content.count(b"\r\n"):
            return None
        import polars as pl

        skipped = self.top[start - 1][0] if start else 0
        line_count = content.count(b"\n") + (not content.endswith(b"\n")) - skipped
        sample = [cells + [""] * (width - len(cells)) for _, cells in self.top[start:]]
        measured = [_holds_measurements([cells[index] for cells in sample]) for index in range(width)]
        for as_numbers in (measured, [False] * width):  # Text further down spoils the first try.
            schema = {str(index): pl.Float64 if each else pl.String for index, each in enumerate(as_numbers)}
            try:
                frame = pl.read_csv(
                    content, has_header=False, separator=self._separator, skip_lines=skipped, schema=schema
                )
            except pl.exceptions.PolarsError:
                continue
            if frame.height != line_count:
                return None
            columns: list[Column] = []
            for series in frame.iter_columns():
                if series.dtype == pl.Float64:
                    columns.append(NumberColumn(series.to_numpy()))
                else:
                    names = pl.Categories.random()
                    coded = series.fill_null("").cast(pl.Categorical(names))
                    codes = coded.to_physical().to_numpy().view(np.int32)
                    columns.append(TextColumn(Spellings(names.to_series().to_list()), codes))
            return Grid(np.arange(skipped + 1, skipped + 1 + line_count, dtype=np.int32), columns)
        return None


def _holds_measurements(cells: list[str]) -> bool:
    """Whether cells are decimals whose spelling says nothing, as that of `1.050` or `0E10` might."""
    decimal = all(re.fullmatch(r"\s*(-?\d+(\.\d+([eE][-+]\d+)?)?)?", cell) for cell in cells)
    telling = any(re.fullmatch(r"\s*(-\d+\.\d.*|\d+\.(\d\d?|\d{4,}.*))", cell) for cell in cells)
    return decimal and telling and len(set(cells)) > len(cells) / 4


def _count_numbers(lines: list[str], separator: str) -> int:
    rows = csv.reader(lines, delimiter=separator, skipinitialspace=True, quoting=csv.QUOTE_NONE)
    cells = (cell.strip('" ') for row in rows for cell in row)
    return int(np.isfinite(cell_values(list(islice(cells, 5000)))).sum())
