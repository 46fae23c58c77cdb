"""Files of patterns: JSON, one hex pattern a line, or an `.npy` of states."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..data.array_files import read_array
from ..data.cells import label
from ..support.arrays import States, bits_for, states_from_hex, states_to_hex
from ..support.errors import InputError
from ..support.files import read_text, write_atomically
from ..support.probe import Probe
from .settings import MAX_PATTERNS

_FORMAT = 1
_MAX_FILE_BYTES = 200_000_000


@dataclass(frozen=True, eq=False)
class PatternFile:
    """Named patterns. Those in `probes` are read as probes only; the others, in order, are the codebook."""

    patterns: dict[str, States]
    probes: dict[str, Probe] = field(default_factory=dict)

    @property
    def codebook_names(self) -> list[str]:
        return [name for name in self.patterns if name not in self.probes]

    @property
    def codebook(self) -> States:
        """(C, Q)"""
        return np.array([self.patterns[name] for name in self.codebook_names])


def read_patterns(path: Path, elements: int | None = None, state_count: int = 2) -> PatternFile:
    """The patterns of a file, checked against a surface of `elements` elements if that is known."""
    if path.suffix.lower() == ".npy":
        array = read_array(path)
        if array.ndim not in (2, 3):
            raise InputError(f"{path}: must be patterns × elements or patterns × rows × columns")
        entries: list[Any] = [{"states": states} for states in array]
    elif path.suffix.lower() == ".json":
        entries = _json_entries(path)
    else:
        entries = read_text(path, _MAX_FILE_BYTES).split()
    if not 1 <= len(entries) <= MAX_PATTERNS:
        raise InputError(f"{path}: holds {len(entries):,} patterns; it must hold 1 to {MAX_PATTERNS:,}")

    file = PatternFile({})
    for index, raw in enumerate(entries):
        entry = _lower_keys(raw) or {"hex" if isinstance(raw, str) else "states": raw}
        name = label(str(entry.get("id", index)))
        if name in file.patterns:
            raise InputError(f"{path}: two patterns have the ID {name!r}")
        try:
            file.patterns[name] = _entry_states(entry, elements, state_count)
        except InputError as error:
            raise InputError(f"{path}: pattern {name}: {error}") from error
        elements = len(file.patterns[name])
        if "probe" in entry:
            file.probes[name] = Probe.parse(entry["probe"], f"{path}: pattern {name}")
    return file


def write_patterns(path: Path, file: PatternFile, state_count: int = 2) -> None:
    """Save patterns as JSON that `read_patterns` reads."""
    entries = [
        {"ID": name, "HEX": "0x" + states_to_hex(states, bits_for(state_count))}
        | ({"PROBE": file.probes[name].model_dump()} if name in file.probes else {})
        for name, states in file.patterns.items()
    ]
    lines = ",\n".join(map(json.dumps, entries))
    write_atomically(path, f'{{"FORMAT": {_FORMAT}, "PATTERNS": [\n{lines}\n]}}\n'.encode())


def _lower_keys(value: Any) -> dict[str, Any]:
    return {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}


def _json_entries(path: Path) -> list[Any]:
    try:
        document = json.loads(read_text(path, _MAX_FILE_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    fields = _lower_keys(document)
    if fields.get("format", _FORMAT) != _FORMAT:
        raise InputError(f"{path}: format {fields['format']!r} needs a newer risfleet")
    entries = fields.get("patterns", document)
    if not isinstance(entries, list):
        raise InputError(f'{path}: expected a list of patterns, or one under the key "PATTERNS"')
    return entries


def _entry_states(entry: dict[str, Any], elements: int | None, state_count: int) -> States:
    if isinstance(entry.get("hex"), str):
        bits = bits_for(state_count)
        states = states_from_hex(entry["hex"], bits)
        if elements and 0 < (len(states) - elements) * bits < 4:
            states = states[:elements]
    else:
        try:
            states = np.asarray(entry["states"], float).ravel()
        except KeyError, TypeError, ValueError:
            raise InputError("needs HEX, a string of hex digits, or STATES, a list of numbers") from None
    if elements is not None and len(states) != elements:
        raise InputError(f"has {len(states)} elements where {elements} are expected")
    if not np.isin(states, np.arange(state_count)).all():
        raise InputError(
            f"states must be whole numbers from 0 to {state_count - 1}, as the site's surface has"
        )
    return states.astype(np.uint8)
