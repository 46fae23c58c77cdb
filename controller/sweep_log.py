"""The table that sweeps are recorded in. A crash loses at most the sweep that was being taken."""

import csv
import io
import os
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

from ..radio.cells import MAX_TABLE_BYTES
from ..support.arrays import Floats
from ..support.errors import InputError, RisfleetError
from ..support.files import read_bytes, write_atomically

Position: TypeAlias = tuple[float, ...]
_TITLE = "# risfleet sweeps format 1"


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

    Making one reads what an earlier recording left, and changes nothing.
    """

    def __init__(self, path: Path, pattern_names: list[str], coordinates: int) -> None:
        self.path = path
        self.positions: dict[int, Position] = {}
        """The finished sweeps, by number."""
        self._names = pattern_names
        columns = [f"position_{number + 1}" for number in range(coordinates)]
        self._head = (
            f"{_TITLE}\n{','.join(['sweep', *columns, 'pattern', 'power_dbm', 'drift_db'])}\n".encode()
        )
        self._whole_bytes = 0
        if has_content(path):
            self._read(read_bytes(path, MAX_TABLE_BYTES))

    def _read(self, content: bytes) -> None:
        if not content.startswith(self._head):
            ours = content.startswith(f"{_TITLE}\n".encode())
            cause = "was recorded with other --positions" if ours else "is not as `hil collect` writes it"
            raise InputError(f"{self.path} {cause}, so it cannot be added to; give the site another `data`")
        *lines, _unfinished = content[len(self._head) :].split(b"\n")
        sweeps = [list(rows) for _, rows in groupby(lines, lambda line: line.partition(b",")[0])]
        if sweeps and len(sweeps[-1]) < len(self._names):
            sweeps.pop()
        self._whole_bytes, line_number = len(self._head), 3
        for rows in sweeps:
            try:
                cells = list(csv.reader(row.decode() for row in rows))
                number, position = int(cells[0][0]), tuple(map(float, cells[0][1:-3]))
                whole = [row[-3] for row in cells] == self._names and number not in self.positions
            except (ValueError, IndexError, csv.Error):
                whole = False
            if not whole:
                raise InputError(
                    f"{self.path}, line {line_number}: this sweep does not hold each pattern once; "
                    "delete its rows, and it will be recorded again"
                )
            self.positions[number] = position
            self._whole_bytes += sum(map(len, rows)) + len(rows)
            line_number += len(rows)

    def append(self, sweep: Sweep) -> None:
        """Save a sweep, in place of any unfinished one. It is on the disk when this returns."""
        text = io.StringIO()
        start = [sweep.number, *(f"{coordinate:.15g}" for coordinate in sweep.position)]
        csv.writer(text, lineterminator="\n").writerows(
            [*start, name, f"{power_dbm:.3f}", f"{sweep.drift_db:.2f}"]
            for name, power_dbm in zip(self._names, sweep.power_dbm.tolist(), strict=True)
        )
        if not self._whole_bytes:
            write_atomically(self.path, self._head)
            self._whole_bytes = len(self._head)
        try:
            with self.path.open("r+b") as file:
                file.truncate(self._whole_bytes)
                file.seek(self._whole_bytes)
                written = file.write(text.getvalue().encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise RisfleetError(
                f"cannot write {self.path}: {error.strerror}; earlier sweeps are safe, so run this again"
            ) from error
        self._whole_bytes += written
        self.positions[sweep.number] = sweep.position


def has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0
