"""Files of patterns: our JSON, or any list of hex digits or states."""

import json
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from ..data.cells import labels
from ..data.pattern_lists import MAX_PATTERN_FILE_BYTES, Entry, digits_as_states, read_entries
from ..support.arrays import States, bits_for, states_from_hex, states_to_hex
from ..support.errors import InputError
from ..support.files import read_text, write_atomically
from ..support.probe import Probe
from .settings import MAX_PATTERNS

_FORMAT = 1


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
    probes: list[Any] = []
    if path.suffix.lower() == ".json":
        entries, probes = _json_entries(path, elements, state_count)
    else:
        entries = read_entries(path, elements, state_count)
    if not 1 <= len(entries) <= MAX_PATTERNS:
        raise InputError(f"{path}: holds {len(entries):,} patterns; it must hold 1 to {MAX_PATTERNS:,}")

    file = PatternFile({})
    names = labels([str(index) if entry.name is None else entry.name for index, entry in enumerate(entries)])
    for name, entry, probe in zip_longest(names, entries, probes):
        if name in file.patterns:
            raise InputError(f"{path}: two patterns have the ID {name!r}")
        try:
            file.patterns[name] = _states(entry.content, elements, state_count)
        except InputError as error:
            line = f", line {entry.line}" if entry.line else ""
            raise InputError(f"{path}{line}: pattern {name}: {error}") from error
        elements = len(file.patterns[name])
        if probe is not None:
            file.probes[name] = Probe.parse(probe, f"{path}: pattern {name}")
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


def _json_entries(path: Path, elements: int | None, state_count: int) -> tuple[list[Entry], list[Any]]:
    """The patterns, and what each says of being a probe."""
    try:
        document = json.loads(read_text(path, MAX_PATTERN_FILE_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON: {error}") from error
    fields = _lower_keys(document)
    if fields.get("format", _FORMAT) != _FORMAT:
        raise InputError(f"{path}: format {fields['format']!r} needs a newer risfleet")
    entries = fields.get("patterns", document)
    if not isinstance(entries, list):
        raise InputError(f'{path}: expected a list of patterns, or one under the key "PATTERNS"')
    if not any(isinstance(raw, dict) for raw in entries):
        return digits_as_states(path, [Entry(None, raw) for raw in entries], elements, state_count), []
    found, probes = [], []
    for raw in entries:
        own = _lower_keys(raw) or {"hex" if isinstance(raw, str) else "states": raw}
        content = own["hex"] if isinstance(own.get("hex"), str) else own.get("states", {})
        if isinstance(content, str) and "hex" not in own:
            content = list(content)
        found.append(Entry(str(own["id"]) if "id" in own else None, content))
        probes.append(own.get("probe"))
    return found, probes


def _states(content: Any, elements: int | None, state_count: int) -> States:
    if isinstance(content, str):
        bits = bits_for(state_count)
        states = states_from_hex(content.strip().removeprefix("!"), bits)
        if elements and 0 < (len(states) - elements) * bits < 4:
            states = states[:elements]
    else:
        try:
            states = np.asarray(content, float).ravel()
        except TypeError, ValueError:
            raise InputError("needs HEX, a string of hex digits, or STATES, a list of numbers") from None
    if elements is not None and len(states) != elements:
        raise InputError(f"has {len(states)} elements where {elements} are expected")
    if not np.isin(states, np.arange(state_count)).all():
        raise InputError(
            f"states must be whole numbers from 0 to {state_count - 1}, as the site's surface has"
        )
    return states.astype(np.uint8)
