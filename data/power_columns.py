"""Which columns of a wide table are powers, by their headings and their values.

One stray column that is taken for a pattern would always be the best, so a model would seem perfect.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..support.arrays import Floats
from .cells import TEXT, number
from .grid import Column
from .headings import Meaning, Role, ask, family, is_derived, is_not_received, meaning_of, names_a_pattern
from .readings import POWER_RANGE_DBM

_ROWS_JUDGED = 2000
_TELLING_ROWS = 8
"""Fewer values can be evenly spaced, constant or equal to the best index by chance."""
_EDGE_COLUMNS = 4
"""Where headings say nothing, only so many columns at each end might be something else."""
_BELOW_DB, _ABOVE_DB = 15.0, 10.0


def is_evenly_spaced(values: Floats) -> bool:
    steps = np.diff(values)
    return bool(len(steps) and steps[0] and np.allclose(steps, steps[0], rtol=0.01, atol=0))


class PowerColumns:
    """`headed` is false if the headings are made up. If `labelled`, the first column may name the rows."""

    def __init__(
        self,
        where: str,
        headings: Sequence[str],
        columns: Sequence[Column],
        declared: dict[int, Role],
        *,
        headed: bool = True,
        labelled: bool = True,
    ) -> None:
        self._where, self._headings, self._columns, self._declared = where, headings, columns, declared
        self._headed, self._labelled = headed, labelled
        self._free = [index for index in range(len(headings)) if index not in declared]
        self._families = [family(heading) if headed else None for heading in headings]
        sizes = Counter(filter(None, (self._families[index] for index in self._free)))
        unnumbered = sum(not self._families[i] and meaning_of(headings[i]) == "unknown" for i in self._free)
        # The patterns are the largest family, such as beam_0 to beam_11, unless most have plain names.
        ranked = sorted(sizes, key=lambda name: (not _is_no_power(name), sizes[name]), reverse=True)
        if ranked and 2 * sizes[largest := sizes.most_common(1)[0][0]] > len(self._free):
            ranked = [largest]
        self._family = next((name for name in ranked[:1] if sizes[name] >= max(unnumbered, 2)), None)

    def meanings(self) -> list[Meaning]:
        """Each column's; "power_dbm" for those that hold a pattern's readings."""
        return [self._declared.get(index) or self._meaning(index) for index in range(len(self._headings))]

    def _meaning(self, index: int) -> Meaning:
        if not self._headed:
            return self._meaning_by_values(index)
        if self._family and self._families[index] == self._family:
            # Bare numbers may only count the columns, as pandas does.
            return self._meaning_by_values(index) if self._family == "#" else "power_dbm"
        heading, numbered = self._headings[index], self._families[index] is not None
        said, values = meaning_of(heading), self._numbers(index)
        if is_derived(heading) or is_not_received(heading) or self._is_best_index(index):
            return "remark"
        filled = int((~np.isnan(self._sample(index))).sum())
        if len(values) <= filled / 2:
            return "remark" if said == "power_dbm" or not filled else said
        if said not in ("unknown", "pattern", "power_dbm"):
            # `angle -55` is a pattern where `position_2` is not.
            is_reading = numbered and said in ("position", "place") and self._is_like_power(index)
            return "power_dbm" if is_reading and not _is_coordinate(values) else said
        is_named = numbered or names_a_pattern(heading)
        if said == "pattern" and not is_named:
            return "pattern"
        is_first = index == 0 and self._labelled
        low_dbm, high_dbm = POWER_RANGE_DBM
        if not is_named and (_is_counter(values) or not low_dbm <= np.median(values) <= high_dbm):
            return "unknown"
        is_like = self._is_like_power(index)
        if is_first and not (is_named and is_like) and (self._family or not is_like or not heading.strip()):
            return "unknown"
        if not is_like:
            self._ask(index, "unlike the powers beside it")
        may_be_position = (
            is_first and "position" not in map(meaning_of, self._headings) and not (values < 0).all()
        )
        if not is_named and (self._family or may_be_position or _is_coordinate(values)):
            self._ask(index, "like the powers, but is not named like a pattern")
        return "power_dbm"

    def _meaning_by_values(self, index: int) -> Meaning:
        if _EDGE_COLUMNS <= index < len(self._headings) - _EDGE_COLUMNS:
            return "power_dbm"
        values = self._numbers(index)
        if self._is_best_index(index):
            return "remark"
        if not len(values):
            return "unknown" if (self._sample(index) == TEXT).any() else "power_dbm"
        is_like = self._is_like_power(index)
        counts = _is_counter(values) and not (self._headed and is_like and (values < 0).all())
        is_sorted = np.ptp(np.sign(np.diff(values))) < 2 if values[1:].size else True
        if index == 0 and self._labelled and (counts or (is_sorted and not is_like)):
            return "unknown"
        if not is_like or (counts and (values % 1 == 0).all()):
            self._ask(index, "unlike the powers beside it")
        return "power_dbm"

    def _ask(self, index: int, how: str) -> None:
        heading, values = self._headings[index], self._numbers(index)
        doubt = f"{heading.strip()!r:.60} runs from {values.min():g} to {values.max():g}, {how}"
        ask(self._where, doubt, heading, "ignore", "position", "power_dbm")

    def _sample(self, index: int) -> Floats:
        return self._columns[index].take(slice(None, None, self._stride)).values

    @cached_property
    def _stride(self) -> int:
        return -(-len(self._columns[0].values) // _ROWS_JUDGED)

    def _numbers(self, index: int) -> Floats:
        values = self._sample(index)
        return values[np.isfinite(values)]

    @cached_property
    def _likely(self) -> list[int]:
        """The columns that the headings make powers."""
        if self._family:
            return [index for index in self._free if self._families[index] == self._family]
        return [index for index in self._free if not _is_no_power(self._headings[index])]

    @cached_property
    def _usual_range_dbm(self) -> tuple[float, float]:
        """Of the more typical half of the likely columns, so that strays do not vouch for each other."""
        columns = list(filter(len, map(self._numbers, self._likely[:: len(self._likely) // 64 + 1])))
        if not columns:
            return POWER_RANGE_DBM
        medians = np.array(list(map(np.median, columns)))
        nearest = np.argsort(np.abs(medians - np.sort(medians)[(len(medians) - 1) // 2]))
        values = np.concatenate([columns[index] for index in nearest[: (len(columns) + 1) // 2]])
        return values.min(), values.max()

    def _is_like_power(self, index: int) -> bool:
        (low_dbm, high_dbm), values = self._usual_range_dbm, self._numbers(index)
        if high_dbm < 0 and (values < 0).all():
            return bool(values.min() > POWER_RANGE_DBM[0])
        return bool(low_dbm - _BELOW_DB <= np.median(values) <= high_dbm + _ABOVE_DB)

    def _is_best_index(self, index: int) -> bool:
        """Whether it gives each row's strongest pattern, by its number from 0 or 1, or by its heading."""
        values = self._sample(index)
        if len(values) < _TELLING_ROWS or not np.isfinite(values).all() or not np.ptp(values):
            return False
        headings = [number(self._headings[other]) for other in self._likely]
        if not set(values.tolist()) <= {*range(len(headings) + 1), *headings}:
            return False
        others = [i for i in self._likely if i != index and len(self._numbers(i)) and self._is_like_power(i)]
        if not others:
            return False
        power_dbm = np.array(list(map(self._sample, others)))
        best = np.where(np.isfinite(power_dbm), power_dbm, -np.inf).argmax(axis=0)
        names = np.array([number(self._headings[other]) for other in others], float)
        return any(np.mean(values == guess) > 0.9 for guess in (best, best + 1, names[best]))


def _is_no_power(heading: str) -> bool:
    other = meaning_of(heading) not in ("unknown", "pattern", "power_dbm")
    return other or is_derived(heading) or is_not_received(heading)


def _is_counter(values: Floats) -> bool:
    """Whether the values step evenly, in any order of the rows."""
    return len(values) >= _TELLING_ROWS and is_evenly_spaced(np.sort(values))


def _is_coordinate(values: Floats) -> bool:
    """Whether they were set and not measured: they count, or keep to a few steps."""
    return _is_counter(values) or (len(values) >= _TELLING_ROWS and len(np.unique(values)) <= 2)
