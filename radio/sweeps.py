"""A table of power sweeps: every pattern, read once at each receiver position."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from ..data.cells import labels
from ..data.file_sets import Files
from ..data.headings import Columns, Layout
from ..data.ranks import ranked
from ..data.readings import Readings, check_frequency
from ..data.sweep_index import Groups, index_sweeps
from ..data.tables import read_readings
from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .settings import MAX_PATTERNS

_ZERO_GAP_DB = 20.0
"""A rare 0 so far above every other reading is a meter's word for a failure."""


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
    groups: Groups | None = None
    """Each sweep's day, drive, region or file, if the table tells them apart."""


def read_sweeps(
    path: Files, layout: Layout = "long", columns: Columns | None = None, group_by: str | None = None
) -> Sweeps:
    """Read a table, a list or a glob. Incomplete sweeps are dropped, repeats averaged in linear power."""
    notes: list[str] = []
    left_out: list[str] = []
    readings = read_readings(path, layout, columns, left_out)
    spellings, spelling_of = readings.patterns.distinct
    names, ranks = ranked(labels(spellings))
    check_frequency(readings)
    if not 2 <= len(names) <= MAX_PATTERNS:
        raise InputError(
            f"{readings.source}: found {len(names):,} patterns; a table needs 2 to {MAX_PATTERNS:,}"
        )
    if "" in names:
        raise InputError(f"{readings.source}: a column of powers has no heading")
    pattern_of = ranks[spelling_of]
    index = index_sweeps(readings, pattern_of, group_by, notes)
    shape = len(index.places), len(names)
    sweep_of = index.sweep_of[:, None] if readings.is_wide else index.sweep_of
    _check_spellings(readings, ranks, sweep_of, shape[0])

    def refuse_rarest(sweeps_with: Indices) -> NoReturn:
        rarest = sweeps_with.argmin()
        where = readings.source if readings.is_wide else readings.where((pattern_of == rarest).argmax())
        raise InputError(
            f"{where}: pattern {names[rarest]!r} is read at only {sweeps_with[rarest]} of {shape[0]} "
            "positions, so too few sweeps are complete"
        )

    slots = np.multiply(np.broadcast_to(sweep_of, readings.power_dbm.shape), len(names), dtype=np.intp)
    slots += pattern_of
    slots, power_dbm = slots.ravel(), readings.power_dbm.ravel()
    if (unread := np.isnan(power_dbm)).any():
        slots, power_dbm = slots[~unread], power_dbm[~unread]
    if math.prod(shape) >= 2 * len(slots):  # So sparse a grid might not even fit in memory.
        refuse_rarest(np.bincount(np.unique(slots) % len(names), minlength=len(names)))
    # Most tables hold each reading once and in order, and then nothing need be counted or moved.
    is_tidy = len(slots) == math.prod(shape) and bool((slots[1:] > slots[:-1]).all())
    repeats = (
        np.ones(len(slots), np.uint8) if is_tidy else np.bincount(slots, minlength=math.prod(shape))
    ).reshape(shape)
    complete, sweeps_with = repeats.all(axis=1), np.count_nonzero(repeats, axis=0)
    # One mistyped name must not pass as a table of incomplete sweeps.
    if 2 * sweeps_with.min() <= shape[0] or not complete.any():
        refuse_rarest(sweeps_with)
    power_dbm = _checked_powers(readings, power_dbm, shape[0], notes)

    kept = slice(None) if complete.all() else complete
    if dropped := int((~complete).sum()):
        notes.append(f"dropped {dropped} incomplete sweep{'s' * (dropped > 1)} of {shape[0]}")
    if repeated := len(slots) - int(sweeps_with.sum()):
        notes.append(f"averaged in {repeated} repeated reading{'s' * (repeated > 1)}")
    # In place, since fresh memory costs a large table more than the arithmetic does.
    power_mw = power_dbm / 10
    np.power(10, power_mw, out=power_mw)
    means = (power_mw if is_tidy else np.bincount(slots, power_mw, repeats.size)).reshape(shape)[kept]
    means /= repeats[kept]
    np.log10(means, out=means)
    means *= 10
    places = np.unique(index.places[kept], return_inverse=True)[1]
    groups = index.groups and Groups(index.groups.heading, index.groups.names[kept])
    return Sweeps(names, means, places, list(dict.fromkeys(notes + left_out)), groups)


def _check_spellings(readings: Readings, ranks: Indices, sweep_of: Indices, sweeps: int) -> None:
    """`1.1` and `1.10` are one name, so they must not be two patterns of most sweeps."""
    spellings, spelling_of = readings.patterns.distinct
    alike = defaultdict(list)
    for code, rank in enumerate(ranks.tolist()):
        alike[rank].append(code)
    for codes in alike.values():
        if codes[1:] and len({spellings[code].strip() for code in codes}) > 1:
            read = ~np.isnan(readings.power_dbm)
            sweeps_of = np.broadcast_to(sweep_of, read.shape)
            one, other = (sweeps_of[read & (spelling_of == code)] for code in codes[:2])
            if len(np.intersect1d(one, other)) > max(sweeps / 2, 1):
                pair = " and ".join(f"{spellings[code]!r:.40}" for code in codes[:2])
                raise InputError(
                    f"{readings.source}: the patterns {pair} would be taken for one; rename either"
                )


def _checked_powers(readings: Readings, power_dbm: Floats, sweeps: int, notes: list[str]) -> Floats:
    """`power_dbm`, with a finite floor, if it looks like dBm."""
    if (silent := np.isneginf(power_dbm)).any():
        if silent.all():
            raise InputError(f"{readings.source}: every power is -inf")
        floor_dbm, count = power_dbm[~silent].min(), int(silent.sum())
        notes.append(
            f"raised {count} reading{'s' * (count > 1)} of -inf to the lowest other, {floor_dbm:g} dBm"
        )
        power_dbm = np.maximum(power_dbm, floor_dbm)
    if 0 <= (highest_dbm := power_dbm.max()) <= 1 and power_dbm.min() >= 0:
        raise InputError(f"{readings.source}: every power is from 0 to 1, which looks linear; give it in dBm")
    zeros = power_dbm == 0 if highest_dbm == 0 else np.zeros(0, bool)
    if 0 < zeros.sum() < sweeps / 2 and power_dbm[~zeros].max() < -_ZERO_GAP_DB:
        raise InputError(
            f"{readings.where(np.argwhere(readings.power_dbm == 0)[0, 0])}: 0 dBm is far above every "
            "other power; leave the cell empty if the reading failed"
        )
    return power_dbm
