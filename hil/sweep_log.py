"""The table that sweeps are recorded in. A crash loses at most the sweep that was being taken."""

import codecs
import csv
import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np

from ..data.cells import MAX_TABLE_BYTES
from ..support.arrays import Floats
from ..support.errors import InputError, RisfleetError
from ..support.files import read_bytes, write_atomically

type Position = tuple[float, ...]
_TITLE = "# risfleet sweeps format 1"
_ROW_END = re.compile(rb",(drift_db|-?\d+\.\d{3},-?\d+\.\d{2})\s*$")


@dataclass(frozen=True, eq=False)
class Sweep:
    number: int
    """Counted from 1."""
    position: Position
    power_dbm: Floats
    """One reading for each pattern."""
    drift_db: float
    """How much a pattern that was read early had changed by the end."""
    drifted: bool
    """Whether that is too much, and more than noise."""


class SweepLog:
    """A long table: `sweep`, `position_1` and so on, `pattern`, `power_dbm`, `drift_db`.

    Making one reads what an earlier recording or a text editor left, and changes nothing.
    """

    def __init__(self, path: Path, pattern_names: list[str], coordinates: int | None = None) -> None:
        """Without a number of `coordinates`, the table's own counts."""
        if coordinates is None:
            with path.open("rb") as file:
                coordinates = (file.readline(256) + file.readline(4096)).count(b",position_")
        self.path = path
        self.positions: dict[int, Position] = {}
        """The finished sweeps, by number."""
        self._names = pattern_names
        self._file_bytes = self._whole_bytes = 0
        columns = [f"position_{number + 1}" for number in range(coordinates)]
        self._header = ",".join(["sweep", *columns, "pattern", "power_dbm", "drift_db"])
        self._read()

    def _read(self) -> None:
        content = read_bytes(self.path, MAX_TABLE_BYTES) if has_content(self.path) else b""
        self.positions.clear()
        self._file_bytes, self._whole_bytes = len(content), 0
        if not content:
            return
        # A crash cuts the last line anywhere. An editor may drop only its line ending.
        last_line_at = content.rfind(b"\n") + 1
        file = io.BytesIO(content if _ROW_END.search(content, last_line_at) else content[:last_line_at])
        title, header = (file.readline().removeprefix(codecs.BOM_UTF8).strip() for _ in range(2))
        if (title, header) != (_TITLE.encode(), self._header.encode()):
            ours = title == _TITLE.encode()
            cause = "was recorded with other --positions" if ours else "is not as `hil collect` writes it"
            raise InputError(f"{self.path} {cause}, so it cannot be added to; give the site another `data`")
        self._whole_bytes = file.tell()
        rows = ((line, number, file.tell()) for number, line in enumerate(file, 3) if line.strip())
        for _, sweep_rows in groupby(rows, lambda row: row[0].partition(b",")[0]):
            lines, line_numbers, ends = zip(*sweep_rows, strict=True)
            if len(lines) < len(self._names) and not content[ends[-1] : last_line_at].strip():
                break  # The last sweep was cut short.
            if not self._take_sweep(lines):
                raise InputError(
                    f"{self.path}, line {line_numbers[0]}: this sweep does not hold each pattern once; "
                    "delete its rows, and it will be recorded again"
                )
            self._whole_bytes = ends[-1]

    def _take_sweep(self, lines: tuple[bytes, ...]) -> bool:
        try:
            cells = list(csv.reader(line.decode() for line in lines))
            number, position = int(cells[0][0]), tuple(map(float, cells[0][1:-3]))
            if [row[-3] for row in cells] != self._names or number in self.positions:
                return False
        except ValueError, IndexError, csv.Error:
            return False
        self.positions[number] = position
        return True

    def readings(self) -> tuple[Floats, Floats]:
        """The finished sweeps' powers in dBm (n, C) and drifts in dB (n,), in the order of their numbers."""
        lines = read_bytes(self.path, MAX_TABLE_BYTES)[: self._whole_bytes].decode().splitlines()[2:]
        rows = [(row[0], *row[-2:]) for row in csv.reader(filter(str.strip, lines))]
        try:
            table = np.array(rows, float).reshape(-1, len(self._names), 3)
        except ValueError as error:
            raise InputError(f"{self.path}: a power or a drift is no number ({error})") from error
        table = table[table[:, 0, 0].argsort()]
        return table[..., 1], table[:, 0, 2]

    def append(self, sweep: Sweep) -> None:
        """Save a sweep, in place of any unfinished one. It is on the disk when this returns."""
        text = io.StringIO()
        start = [sweep.number, *(f"{coordinate:.15g}" for coordinate in sweep.position)]
        csv.writer(text, lineterminator="\n").writerows(
            [*start, name, f"{power_dbm:.3f}", f"{sweep.drift_db:.2f}"]
            for name, power_dbm in zip(self._names, sweep.power_dbm.tolist(), strict=True)
        )
        if not has_content(self.path):
            write_atomically(self.path, f"{_TITLE}\n{self._header}\n".encode())
            self._read()
        elif self.path.stat().st_size != self._file_bytes:  # Rows were deleted while we recorded.
            self._read()
        with written_to_disk(self.path, "r+b") as file:
            file.truncate(self._whole_bytes)
            file.seek(self._whole_bytes - 1)
            line_ending = b"" if file.read(1) == b"\n" else b"\n"
            written = file.write(line_ending + text.getvalue().encode())
        self._file_bytes = self._whole_bytes = self._whole_bytes + written
        self.positions[sweep.number] = sweep.position


@contextmanager
def written_to_disk(path: Path, mode: Literal["r+b", "a+b"]) -> Iterator[BinaryIO]:
    """One of a recording's files. What is written is on the disk when the block ends."""
    try:
        with path.open(mode) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise RisfleetError(
            f"cannot write {path}: {error.strerror}; earlier sweeps are safe, so run this again"
        ) from error


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


def patterns_beside(table: Path) -> Path:
    """Where the patterns of a recorded table are kept."""
    return table.with_suffix(".patterns.json")
