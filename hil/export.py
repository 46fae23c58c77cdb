"""A recording with its patterns and conditions in one file, for other programs and for publishing."""

import csv
import io
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.array_files import ARCHIVE_SUFFIXES, holds_arrays, write_arrays
from ..data.cells import MAX_TABLE_BYTES
from ..radio.pattern_files import read_patterns
from ..support.arrays import Floats, States, bits_for, states_to_hex
from ..support.errors import InputError
from ..support.files import check_file, check_output, spreadsheet_text, write_atomically
from .conditions import Conditions, ConditionsLog
from .sweep_log import SweepLog, patterns_beside

_FIRST_COLUMNS = ("sweep", "time", "pattern", "pattern_hex", "power_dbm", "drift_db")


@dataclass(frozen=True, eq=False)
class Recorded:
    """n sweeps of C patterns, as `hil collect` took them."""

    numbers: list[int]
    positions: Floats
    """(n, coordinates)"""
    patterns: dict[str, States]
    state_count: int
    power_dbm: Floats
    """(n, C)"""
    drift_db: Floats
    conditions: list[Conditions]
    """For each sweep; empty for one from before conditions were recorded."""


def read_recording(table: Path, state_count: int = 2) -> Recorded:
    """The finished sweeps of a table, with what lies beside it. Only old tables need `state_count`."""
    check_file(table, MAX_TABLE_BYTES)
    if not (beside := patterns_beside(table)).is_file():
        raise InputError(f"{table} is no recording of `hil collect`: {beside.name} is missing")
    noted = ConditionsLog(table).sweeps
    state_count = next(iter(noted.values()), {}).get("state_count", state_count)
    file = read_patterns(beside, None, state_count)
    patterns = {name: file.patterns[name] for name in [*file.probes, *file.codebook_names]}
    log = SweepLog(table, list(patterns))
    if not (numbers := sorted(log.positions)):
        raise InputError(f"{table} holds no finished sweep")
    positions = np.array([log.positions[number] for number in numbers])
    conditions = [noted.get(number, {}) for number in numbers]
    return Recorded(numbers, positions, patterns, state_count, *log.readings(), conditions)


def export_recording(recorded: Recorded, out: Path) -> None:
    """Write it in the format that the name's ending stands for."""
    if out.suffix.lower() == ".csv":
        check_output(out, "an exported recording", ",".join(_FIRST_COLUMNS).encode())
        write_atomically(out, _as_csv(recorded))
    elif out.suffix.lower() in ARCHIVE_SUFFIXES:
        check_output(out, "an exported recording", lambda: holds_arrays(out, "conditions_index", "drift_db"))
        write_arrays(out, _as_arrays(recorded))
    else:
        raise InputError(f"{out}: the name must end in .csv or {' or '.join(ARCHIVE_SUFFIXES)}")


def _as_arrays(recorded: Recorded) -> dict[str, NDArray[Any]]:
    sittings = [json.dumps({k: v for k, v in each.items() if k != "time"}) for each in recorded.conditions]
    distinct = {text: index for index, text in enumerate(dict.fromkeys(sittings))}
    return {
        "format": np.array(1),
        "sweep": np.array(recorded.numbers),
        "time": np.array([each.get("time", "unknown") for each in recorded.conditions]),
        "frequency_hz": np.array([each.get("frequency_hz", np.nan) for each in recorded.conditions]),
        "position": recorded.positions,
        "pattern": np.array(list(recorded.patterns)),
        "states": np.array(list(recorded.patterns.values())),
        "power_dbm": recorded.power_dbm,
        "drift_db": recorded.drift_db,
        "conditions": np.array(list(distinct)),
        "conditions_index": np.array([distinct[text] for text in sittings]),
    }


def _as_csv(recorded: Recorded) -> bytes:
    """A row for each reading. A sweep's conditions stand in its first row."""
    keys = list(dict.fromkeys(key for each in recorded.conditions for key in each if key != "time"))
    coordinates = [f"position_{number + 1}" for number in range(recorded.positions.shape[1])]
    bits = bits_for(recorded.state_count)
    patterns = [(_cell(name), f"0x{states_to_hex(each, bits)}") for name, each in recorded.patterns.items()]
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*_FIRST_COLUMNS, *coordinates, *keys])
    for row, (number, conditions) in enumerate(zip(recorded.numbers, recorded.conditions, strict=True)):
        noted = [_cell(conditions.get(key)) for key in keys]
        for pattern, power_dbm in zip(patterns, recorded.power_dbm[row], strict=True):
            reading = [*pattern, power_dbm, recorded.drift_db[row]]
            writer.writerow([number, conditions.get("time"), *reading, *recorded.positions[row], *noted])
            noted = [None] * len(keys)
    return text.getvalue().encode()


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        return json.dumps(value)
    return spreadsheet_text(value) if isinstance(value, str) else value
