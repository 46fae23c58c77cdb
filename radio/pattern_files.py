"""Patterns as hex digits, and files of patterns: JSON, one hex pattern a line, or an `.npy` of states."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..support.array_files import read_array
from ..support.arrays import States
from ..support.errors import InputError
from ..support.files import read_text, write_atomically
from ..support.probe import Probe
from .cells import label
from .settings import MAX_PATTERNS

_FORMAT = 1
_MAX_FILE_BYTES = 200_000_000


def states_from_hex(text: str, bits: int = 1) -> States:
    """The states in hex digits, `bits` for each element, the most significant first."""
    digits = "".join(text.split()).lower().removeprefix("0x")
    if not re.fullmatch("[0-9a-f]+", digits):
        raise InputError(f"{text!r:.80} is not a pattern of hex digits")
    flat = np.unpackbits(np.frombuffer(bytes.fromhex(digits + "0"[: len(digits) % 2]), np.uint8))
    groups = flat[: 4 * len(digits) // bits * bits].reshape(-1, bits)
    return (np.packbits(groups, axis=1)[:, 0] >> (8 - bits)).astype(np.uint8)


def states_to_hex(states: States, bits: int = 1) -> str:
    """The inverse of `states_from_hex`, in upper case, padded with zeros to a whole digit."""
    flat = np.unpackbits(states.reshape(-1, 1), axis=1)[:, 8 - bits :].ravel()
    return np.packbits(flat).tobytes().hex().upper()[: -(-len(flat) // 4)]


def bits_for(state_count: int) -> int:
    return (state_count - 1).bit_length()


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
        except (KeyError, TypeError, ValueError):
            raise InputError("needs HEX, a string of hex digits, or STATES, a list of numbers") from None
    if elements is not None and len(states) != elements:
        raise InputError(f"has {len(states)} elements where {elements} are expected")
    if not np.isin(states, np.arange(state_count)).all():
        raise InputError(
            f"states must be whole numbers from 0 to {state_count - 1}, as the site's surface has"
        )
    return states.astype(np.uint8)
