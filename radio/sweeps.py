"""A table of power sweeps: every pattern, read once at each receiver position."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import numpy as np

from ..data.cells import label, natural_order, number
from ..data.readings import ReadingArrays, gather_readings
from ..data.table_layouts import Layout, Role, table_readings
from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .settings import MAX_PATTERNS


@dataclass(frozen=True, eq=False)
class Sweeps:
    """n complete sweeps of C patterns. Both are sorted, so the order of the file's rows does not matter."""

    patterns: list[str]
    power_dbm: Floats
    """(n, C)"""
    places: Indices
    """(n,): the rank of each sweep along the coordinate that takes the most values."""
    notes: list[str]
    """What was dropped, averaged or ignored."""


def read_sweeps(path: Path, layout: Layout = "long", columns: Sequence[Role] | None = None) -> Sweeps:
    """Read a table. Incomplete sweeps are dropped, repeats are averaged in linear power."""
    notes: list[str] = []
    left_out: list[str] = []
    readings = gather_readings(path, table_readings(path, layout, columns, notes), left_out)
    if not len(readings.lines):
        raise InputError(f"{path}: the table holds no readings")
    positions, sweep_of = _merge(_position_keys(path, readings), readings.positions.codes)
    pattern_keys = [(natural_order(name), name) for name in map(label, readings.patterns.spellings)]
    patterns, pattern_of = _merge(pattern_keys, readings.patterns.codes)
    names = [name for _, name in patterns]
    if not 2 <= len(names) <= MAX_PATTERNS:
        raise InputError(f"{path}: found {len(names):,} patterns; a table needs 2 to {MAX_PATTERNS:,}")

    def refuse_rarest(sweeps_with: Indices) -> NoReturn:
        rarest = sweeps_with.argmin()
        raise InputError(
            f"{path}, line {readings.lines[(pattern_of == rarest).argmax()]}: pattern {names[rarest]!r} is "
            f"read at only {sweeps_with[rarest]} of {len(positions)} positions, "
            "so too few sweeps are complete"
        )

    read, shape = ~np.isnan(readings.power_dbm), (len(positions), len(names))
    power_dbm, slots = (
        readings.power_dbm[read],
        np.ravel_multi_index((sweep_of[read], pattern_of[read]), shape),
    )
    if math.prod(shape) >= 2 * len(slots):  # So sparse a grid might not even fit in memory.
        refuse_rarest(np.bincount(np.unique(slots) % len(names), minlength=len(names)))
    repeats = np.bincount(slots, minlength=math.prod(shape)).reshape(shape)
    complete, sweeps_with = repeats.all(axis=1), np.count_nonzero(repeats, axis=0)
    # One mistyped name must not pass as a table of incomplete sweeps.
    if 2 * sweeps_with.min() <= len(positions) or not complete.any():
        refuse_rarest(sweeps_with)
    if 0 <= power_dbm.min() <= power_dbm.max() <= 1:
        raise InputError(f"{path}: every power is from 0 to 1, which looks linear; give it in dBm")
    total_mw = np.bincount(slots, 10 ** (power_dbm / 10), repeats.size).reshape(shape)
    kept_dbm = 10 * np.log10(total_mw[complete] / repeats[complete])

    if dropped := int((~complete).sum()):
        notes.append(f"dropped {dropped} incomplete sweep{'s' * (dropped > 1)} of {len(positions)}")
    if repeated := len(slots) - int(sweeps_with.sum()):
        notes.append(f"averaged in {repeated} repeated reading{'s' * (repeated > 1)}")
    moved = [a[0] != b[0] for a, b in zip(positions, positions[:1] + positions[:-1], strict=True)]
    places = np.unique(np.cumsum(moved)[complete], return_inverse=True)[1]
    return Sweeps(names, kept_dbm, places, notes + left_out)


def _position_keys(path: Path, readings: ReadingArrays) -> list[tuple[object, ...]]:
    """A sort key for each spelling of a position, with the coordinate that takes the most values first."""
    coordinates = []
    for column in zip(*readings.positions.spellings, strict=True):
        words = [cell for cell in column if number(cell) is None]
        if 0 < len(words) <= len(column) / 2:
            line = readings.lines[(readings.positions.codes == column.index(words[0])).argmax()]
            raise InputError(
                f"{path}, line {line}: position {words[0]!r:.40} is not a number, as the others are"
            )
        names = {cell: label(cell) for cell in set(column)}
        keys = {cell: (natural_order(name), name) for cell, name in names.items()}
        coordinates.append((-len(set(names.values())), [keys[cell] for cell in column]))
    coordinates.sort(key=lambda coordinate: coordinate[0])
    return list(zip(*(keys for _, keys in coordinates), strict=True))


def _merge[Key](keys: list[Key], codes: Indices) -> tuple[list[Key], Indices]:
    """The distinct `keys` in order, and `codes` as indices into them."""
    distinct: list[Key] = []
    rank = np.empty(len(keys), np.int32)
    for code in sorted(range(len(keys)), key=keys.__getitem__):  # type: ignore[arg-type]
        if not distinct or keys[code] != distinct[-1]:
            distinct.append(keys[code])
        rank[code] = len(distinct) - 1
    return distinct, rank[codes]
