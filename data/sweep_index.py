"""Which sweep each row of a table belongs to, where that sweep was taken, and on which day or drive."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Indices
from ..support.errors import InputError, suggestion
from .cells import folded, label
from .file_sets import file_names
from .grid import Column, Spellings, TextColumn
from .headings import ask, meaning_of, words
from .ranks import name_ranks, position_ranks
from .readings import Field, Readings

FILE = "file"
"""As `group_by`, makes each file a group."""
_FULL = 0.75
"""The share of their patterns that true sweeps hold, at the least."""
_MANY_REPEATS = 0.4
_QUIET = {"", "drift_db"}
"""`hil collect` writes the drift for people to read."""


@dataclass(frozen=True, eq=False)
class Groups:
    """The day, drive or region of each of n samples."""

    heading: str
    names: NDArray[np.str_]
    """(n,)"""

    @classmethod
    def of(cls, heading: str, column: Column) -> Groups:
        texts, codes = column.distinct
        return cls(heading, np.array(list(map(label, texts)))[codes])

    @classmethod
    def of_files(cls, paths: Sequence[Path], counts: Sequence[int]) -> Groups:
        return cls(FILE, np.repeat(list(map(label, file_names(paths))), counts))


@dataclass(frozen=True, eq=False)
class SweepIndex:
    """n sweeps, in the order of their positions."""

    sweep_of: Indices
    """(r,)"""
    places: Indices
    """(n,): each one's rank along the coordinate that takes the most values."""
    groups: Groups | None


def index_sweeps(
    readings: Readings, pattern_of: Indices, group_by: str | None, notes: list[str]
) -> SweepIndex:
    """`pattern_of` numbers the patterns of `readings` from 0."""
    return _Indexer(readings, pattern_of, notes).index(group_by)


def _combined(*keys: Indices) -> Indices:
    """Each row's rank from 0, by the first key, then the next."""
    rank = keys[0]
    for key in keys[1:]:
        rank = rank.astype(np.int64) * _count(key) + key
        if _count(rank) > 4 * len(rank):
            rank = np.unique(rank, return_inverse=True)[1]
        else:
            used = np.zeros(_count(rank), bool)
            used[rank] = True
            rank = (used.cumsum(dtype=np.int32) - 1)[rank]
    return rank


def _count(rank: Indices) -> int:
    return int(rank.max()) + 1


def _last_rows(rank: Indices) -> Indices:
    rows = np.empty(_count(rank), np.int32)
    rows[rank] = np.arange(len(rank), dtype=np.int32)
    return rows


class _Indexer:
    def __init__(self, readings: Readings, pattern_of: Indices, notes: list[str]) -> None:
        self._readings, self._notes, self._rows = readings, notes, len(readings.lines)
        # A wide table's row is whole, so it is as a long table's of one pattern.
        self._pattern_of = np.zeros(self._rows, np.int32) if readings.is_wide else pattern_of
        self._spare = [field for field in readings.fields if field.meaning != "frequency"]

    def index(self, group_by: str | None) -> SweepIndex:
        chosen = self._chosen_group(group_by)
        coordinates = self._coordinates()
        key, group = self._split_by_groups(_combined(*coordinates), chosen)
        coordinates += self._further_coordinates(key)
        along = max(coordinates, key=_count)
        key = _combined(
            along, *sorted(coordinates, key=_count, reverse=True)[1:], *([key] * (key is not along))
        )
        if ignored := [f.heading for f in self._spare if not f.declared and f.heading not in _QUIET]:
            self._notes.append(f"ignored the columns {', '.join(ignored)}")
        rows = _last_rows(key)
        return SweepIndex(
            key, along[rows], Groups.of(group.heading, group.column.take(rows)) if group else None
        )

    def _spare_fields(self, *meanings: str) -> list[Field]:
        return [field for field in self._spare if field.meaning in meanings]

    def _use(self, fields: list[Field]) -> None:
        self._spare = [field for field in self._spare if field not in fields]

    def _slots(self, key: Indices) -> int:
        return _count(_combined(key, self._pattern_of))

    def _is_full(self, key: Indices) -> bool:
        """Whether the rows of each `key` make a sweep."""
        return self._slots(key) >= _FULL * _count(key) * _count(self._pattern_of)

    def _chosen_group(self, group_by: str | None) -> Field | None:
        if group_by is None:
            return next((field for field in self._spare_fields("group") if field.declared), None)
        by_heading = {folded(field.heading): field for field in (self._file_field(), *self._spare)}
        if folded(group_by) not in by_heading:
            raise InputError(
                f"{self._readings.source}: no column {group_by!r} to group by; "
                f"{suggestion(group_by, by_heading)}"
            )
        return by_heading[folded(group_by)]

    def _file_field(self) -> Field:
        paths, files = self._readings.paths, self._readings.files
        codes = np.zeros(self._rows, np.int32) if files is None else files
        return Field(FILE, "group", TextColumn(Spellings(file_names(paths)), codes))

    def _coordinates(self) -> list[Indices]:
        """The ranks along each coordinate of the position."""
        fields = self._spare_fields("position")
        ranks = [position_ranks(self._readings, field) for field in fields]
        if not all(f.declared for f in fields) and not self._readings.is_wide and len(fields) > 1:
            # A beam's own angle, or the time of a reading, is headed like a coordinate but is none.
            for field, rank in list(zip(fields, ranks, strict=True)):
                if not field.declared and self._changes_within_sweeps(field, rank) and len(fields) > 1:
                    del ranks[fields.index(field)]
                    fields.remove(field)
        if not fields:
            fields = self._unheaded_position()
            ranks = [position_ranks(self._readings, field) for field in fields]
            if fields:
                self._notes.append(f"took {' and '.join(field.heading for field in fields)} for the position")
        self._use(fields)
        return ranks or [np.arange(self._rows) if self._readings.is_wide else self._turns()]

    def _changes_within_sweeps(self, field: Field, rank: Indices) -> bool:
        if "time" in words(field.heading):
            return not self._is_full(rank)
        return 1 < _count(rank) <= _count(self._pattern_of) == self._slots(rank)

    def _unheaded_position(self) -> list[Field]:
        """The columns that divide the rows into sweeps, though no heading says "position"."""
        places = self._spare_fields("place")
        if self._readings.is_wide:  # Rows that share a satellite fix are still sweeps of their own.
            return places if places and _count(_combined(*map(name_ranks, places))) == self._rows else []
        unknown = self._spare_fields("unknown")
        for fields in (
            ([places] if places else []) + [[field] for field in unknown] + [unknown] * bool(unknown)
        ):
            key = _combined(*map(name_ranks, fields))
            if _count(key) > 1 and self._is_full(key):
                if fields is places or self._slots(key) > (1 - _MANY_REPEATS) * self._rows:
                    return fields
                if fields is unknown or len(unknown) == 1:
                    doubt = f"no column is headed as the position, though {fields[0].heading!r} could be it"
                    ask(self._readings.source, doubt, fields[0].heading, "position", "ignore")
        return []

    def _turns(self) -> Indices:
        """With no position, a new sweep starts with each file, and when a pattern comes again."""
        patterns, count = self._pattern_of, _count(self._pattern_of)
        files = self._file_field().column.distinct[1]
        starts = np.diff(files, prepend=files[0]) != 0
        turn = np.argsort(np.argsort(np.unique(patterns, return_index=True)[1]))
        if patterns[0] and not starts.any() and ((turn - turn[0]) % count == np.arange(count)).all():
            if patterns[-1] == count - 1:  # The log began in the middle of a sweep.
                turn = np.arange(count)
            elif self._rows % count:
                raise InputError(
                    f"{self._readings.where(0)}: with no position, a sweep could start with this pattern or "
                    "with the lowest; delete the rows of the unfinished first or last sweep"
                )
        again = starts | (np.diff(turn[patterns], prepend=-1) <= 0)
        # In a fixed order, one lost reading spoils one sweep and does not shift all those after it.
        if again.sum() <= 1.25 * self._rows / count + 1:
            return np.cumsum(again)
        seen = set[int]()
        for row, pattern in enumerate(patterns.tolist()):
            if starts[row] or pattern in seen:
                starts[row], seen = True, set()
            seen.add(pattern)
        return np.cumsum(starts)

    def _split_by_groups(self, key: Indices, chosen: Field | None) -> tuple[Indices, Field | None]:
        """A position that comes again on another day, or throughout another file, is another sweep."""
        groups = [chosen] if chosen else []
        if chosen:
            key = _combined(key, name_ranks(chosen))
        for field in self._spare_fields("group", "ignore"):
            if field is chosen or (field.meaning == "ignore" and meaning_of(field.heading) != "group"):
                continue
            rank = name_ranks(field)
            finer = _combined(key, rank)
            may_split = field.meaning == "group" and self._is_full(finer)
            if _count(rank) <= _count(finer) / 2 and (may_split or _count(finer) == _count(key)):
                key = finer
                groups.append(field)
        self._use(groups)
        if (files := self._readings.files) is not None:
            finer = _combined(key, files)
            rows = _last_rows(finer)
            is_shared = np.bincount(key[rows])[key[rows]] > 1
            shares = np.bincount(files[rows], is_shared) / np.bincount(files[rows])
            if shares.max() > 0.5 and self._slots(finer) > self._slots(key) and self._is_full(finer):
                key = finer
                self._notes.append("kept apart the sweeps that several files have at one position")
            if _count(finer) == _count(key):
                groups.append(self._file_field())
        return key, next(iter(groups), None)

    def _further_coordinates(self, key: Indices) -> list[Indices]:
        """Many repeats are no repeats if a column that was left out tells them apart."""
        found = []
        for field in self._spare_fields("place") + self._spare_fields("unknown"):
            if (slots := self._slots(key)) > (1 - _MANY_REPEATS) * self._rows:
                break
            finer = _combined(key, rank := name_ranks(field))
            if self._slots(finer) < 1.5 * slots or not self._is_full(finer):
                continue
            if field.meaning == "place":
                found.append(position_ranks(self._readings, field))
                self._use([field])
                key = finer
            elif _count(rank) <= _count(finer) / 2:
                doubt = f"{field.heading!r} tells apart readings that would be averaged as repeats"
                ask(self._readings.source, doubt, field.heading, "position", "group", "ignore")
        return found
