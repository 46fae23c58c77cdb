"""When and with what a table's sweeps were taken, kept beside it as lines of JSON."""

import json
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..data.cells import MAX_TABLE_BYTES
from ..support.errors import InputError
from ..support.files import read_bytes
from .sweep_log import has_content, written_to_disk

type Conditions = dict[str, Any]

_FORMAT = 1
_MUST_STAY = ("frequency_hz", "mounting", "meter_setup")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


class ConditionsLog:
    """A line for each sitting, with its conditions, followed by one for each sweep, with its time.

    Older tables have none, and are added to as they are. Making one changes nothing.
    """

    def __init__(self, table: Path) -> None:
        self.path, self._table = table.with_suffix(".conditions.jsonl"), table
        self.sweeps: dict[int, Conditions] = {}
        """By number: the conditions of its sitting, with its own `time`."""
        self._unsaved: list[Conditions] = []
        content = read_bytes(self.path, MAX_TABLE_BYTES) if has_content(self.path) else b""
        sitting: Conditions = {}
        for line in content.splitlines():
            with suppress(ValueError, TypeError, KeyError):  # A crash can cut a line.
                if "sweep" in (entry := json.loads(line)):
                    self.sweeps[entry["sweep"]] = sitting | {"time": entry["time"]}
                elif entry["format"] == _FORMAT:
                    sitting = entry["conditions"]
                else:
                    raise InputError(f"{self.path} is from a newer risfleet; upgrade to use it")

    def begin(self, conditions: Conditions, kept_sweeps: list[int]) -> None:
        """Refuse `conditions` that differ from those of the table's `kept_sweeps`."""
        present = json.loads(json.dumps(conditions))
        known = [self.sweeps[number] for number in kept_sweeps if number in self.sweeps]
        if known and (change := _first_change(known[-1], present)):
            raise InputError(
                f"{self._table} was recorded with {change}, so it cannot be added to; "
                "undo the change, or give the site another `data`"
            )
        self._unsaved = [{"format": _FORMAT, "conditions": present}]

    def note_sweep(self, number: int) -> None:
        """Call it before the sweep is saved, so that no saved sweep lacks its line."""
        entries = [*self._unsaved, {"sweep": number, "time": now()}]
        with written_to_disk(self.path, "a+b") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            start = "" if file.read(1) in b"\n" else "\n"
            file.write((start + "".join(f"{json.dumps(entry)}\n" for entry in entries)).encode())
        self._unsaved = []


def _first_change(earlier: Conditions, present: Conditions) -> str | None:
    """An address, a port or a version may change, and the readings mean the same."""
    pairs = {key: (earlier.get(key), present.get(key)) for key in _MUST_STAY}
    if all(names := [conditions.get("meter") for conditions in (earlier, present)]):
        then, since = (",".join(str(name).split(",")[:3]) for name in names)  # The fourth is the firmware.
        pairs["meter"] = then, since
    for key, (old, new) in pairs.items():
        if isinstance(old, dict) and isinstance(new, dict) and old != new:
            key = next(name for name in old | new if old.get(name) != new.get(name))
            old, new = old.get(key), new.get(key)
        if old != new:
            return f"{key} = {json.dumps(old):.200}, not {json.dumps(new):.200}"
    return None
