"""Steering without a model, by the searches that labs use: a full sweep, or greedy changes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..radio.interfaces import Meter, Surface
from ..support.arrays import Indices, States
from .bench_check import read_patterns_dbm

type Greedy = Literal["columns", "elements", "greedy"]
"""What is changed at each step: a column, an element, or every column and then every element."""


@dataclass(frozen=True, eq=False)
class Found:
    """The pattern that a search has left set."""

    states: States
    power_dbm: float
    readings: int
    index: int | None = None
    """Its place in the codebook, if it came from there."""


def full_sweep(surface: Surface, meter: Meter, codebook: States) -> Found:
    """Read every pattern of `codebook` (C, Q), and keep the strongest."""
    readings_dbm = read_patterns_dbm(surface, meter, codebook)
    best = int(readings_dbm.argmax())
    surface.set_pattern(codebook[best])
    return Found(codebook[best], float(readings_dbm[best]), len(codebook), best)


def greedy_search(
    surface: Surface, meter: Meter, shape: tuple[int, int], state_count: int, method: Greedy = "greedy"
) -> Found:
    """From all off, try each other state for one group of elements at a time, and keep what is stronger."""
    best = np.zeros(shape[0] * shape[1], np.uint8)
    surface.set_pattern(best)
    best_dbm, readings = meter.read_dbm(), 1
    for group in _groups(shape, method):
        trials = np.tile(best, (state_count - 1, 1))
        trials[:, group] = (best[group] + np.arange(1, state_count)[:, None]) % state_count
        trials_dbm = read_patterns_dbm(surface, meter, trials)
        readings += len(trials)
        if trials_dbm.max() > best_dbm:
            best, best_dbm = trials[trials_dbm.argmax()], float(trials_dbm.max())
    surface.set_pattern(best)
    return Found(best, best_dbm, readings)


def _groups(shape: tuple[int, int], method: Greedy) -> Iterable[Indices]:
    elements = np.arange(shape[0] * shape[1]).reshape(shape)
    if method != "elements":
        yield from elements.T
    if method != "columns":
        yield from elements.reshape(-1, 1)
