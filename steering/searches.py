"""Steering without a model, by the searches that labs use: a sweep, a part of one, or greedy changes."""

from collections.abc import Iterator
from functools import reduce
from typing import Literal

import numpy as np

from ..support.arrays import Floats, Indices
from .strategy import Patterns, SiteKnowledge, Steps, Strategy

type Groups = Literal["columns", "elements", "greedy"]
"""What is changed at each step: a column, an element, or every column and then every element."""

_SWAP_PASSES = 4
_VALUES_AT_ONCE = 100_000


class Sweep(Strategy):
    """Reads every pattern of the codebook, or of a `subset` of it, and keeps the strongest."""

    def __init__(self, site: SiteKnowledge, subset: Indices | None = None) -> None:
        super().__init__(site)
        self._patterns = np.arange(site.pattern_count) if subset is None else subset

    def run(self, receivers: int) -> Steps:
        reading = yield np.broadcast_to(self._patterns, (receivers, len(self._patterns)))
        return np.asarray(self._patterns[reading.power_dbm.argmax(axis=1)])


class Greedy(Strategy):
    """From all off, tries each other state for one group of elements at a time, and keeps the stronger."""

    def __init__(self, site: SiteKnowledge, groups: Groups = "greedy") -> None:
        super().__init__(site)
        self._groups = groups

    def run(self, receivers: int) -> Steps:
        assert self.site.shape, "a bench always knows its surface"
        elements = np.arange(self.site.shape[0] * self.site.shape[1]).reshape(self.site.shape)
        best = np.zeros((receivers, elements.size), np.uint8)
        best_dbm = (yield Patterns.of(best)).power_dbm
        for group in self._groups_of(elements):
            start = best
            for turn in range(1, self.site.state_count):
                trial = start.copy()
                trial[:, group] = (start[:, group].astype(int) + turn) % self.site.state_count
                trial_dbm = (yield Patterns.of(trial)).power_dbm
                best, best_dbm = (
                    np.where((trial_dbm > best_dbm)[:, None], trial, best),
                    np.maximum(trial_dbm, best_dbm),
                )
        return Patterns.of(best)

    def _groups_of(self, elements: Indices) -> Iterator[Indices]:
        if self._groups != "elements":
            yield from elements.T
        if self._groups != "columns":
            yield from elements.reshape(-1, 1)


def best_subset(drop_db: Floats, size: int) -> Indices:
    """The `size` patterns whose strongest loses least over the sweeps (n, C): greedily, then by swaps."""
    subset: list[int] = []
    without_db = np.full(len(drop_db), np.inf, drop_db.dtype)
    losses_db = drop_db.sum(axis=0, dtype=float)  # With each pattern added to the subset.
    columns: dict[int, Floats] = {}
    for _ in range(1 + _SWAP_PASSES):
        before = set(subset)
        for _ in range(size):
            subset = subset[1:] if len(subset) == size else subset
            now_db = reduce(
                np.minimum, (columns[pattern] for pattern in subset), np.full_like(without_db, np.inf)
            )
            _update_losses(losses_db, drop_db, without_db, now_db)
            without_db, free_db = now_db, losses_db.copy()
            free_db[subset] = np.inf
            subset.append(best := int(free_db.argmin()))
            columns[best] = drop_db[:, best].copy()
        if set(subset) == before:
            break
    return np.array(subset)


def _update_losses(losses_db: Floats, drop_db: Floats, before_db: Floats, now_db: Floats) -> None:
    """Follow a change in what the subset loses at each sweep. Only the few that changed are summed."""
    changed = np.flatnonzero(now_db != before_db)
    for rows in np.array_split(changed, 1 + changed.size * len(losses_db) // _VALUES_AT_ONCE):
        piece_db = drop_db[rows]
        change_db = np.minimum(piece_db, now_db[rows, None]) - np.minimum(piece_db, before_db[rows, None])
        losses_db += change_db.sum(axis=0)
