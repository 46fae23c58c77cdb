"""A case's figures over its seeds: means and their standard errors."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from statistics import fmean, stdev
from typing import Any, Protocol

POOLED = "pooled"
"""The algorithm that trains on all sites' samples in one place."""


def value_text(value: Any) -> str:
    """A setting's value as tables show it."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


class Case(Protocol):
    """One algorithm at one setting of the varied keys."""

    @property
    def algorithm(self) -> str: ...
    @property
    def setting(self) -> Mapping[str, Any]: ...
    @property
    def setting_text(self) -> str: ...
    @property
    def name(self) -> str: ...


@dataclass(frozen=True)
class Estimate:
    """A mean over seeds."""

    mean: float
    error: float | None
    """The standard error of the mean. One seed gives none."""

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Estimate | None:
        """None unless every value is known: a mean over the lucky seeds alone would flatter."""
        values = list(values)
        known = [value for value in values if value is not None]
        if not known or len(known) < len(values):
            return None
        return cls(fmean(known), stdev(known) / math.sqrt(len(known)) if len(known) > 1 else None)

    def text(self, spec: str, scale: float = 1.0) -> str:
        mean = format(self.mean * scale, spec)
        return mean if self.error is None else f"{mean} ± {self.error * scale:{spec}}"


@dataclass(frozen=True)
class CaseResult[Planned: Case = Case]:
    """A case's runs."""

    case: Planned
    runs: Sequence[Mapping[str, Any]]
    """Those that finished, in the order of their seeds."""
    failures: Mapping[int, str]
    """Why each other seed failed."""

    def estimate(self, key: str) -> Estimate | None:
        """A figure at the end, such as "worst_accuracy". None if any seed failed."""
        return None if self.failures else Estimate.of(run[key] for run in self.runs)

    def curve(self, key: str) -> list[Estimate | None]:
        """The global model's figure each time that it was tested."""
        points = zip(*(run["curve"] for run in self.runs), strict=True) if not self.failures else ()
        return [Estimate.of(point[key] for point in seeds) for seeds in points]

    def method(self, name: str, key: str) -> Estimate | None:
        """A figure of the sites' own `model`, or of a steering baseline."""
        return None if self.failures else Estimate.of(run["methods"][name][key] for run in self.runs)

    def cost_to(self, worst_accuracy: float, cost: str = "exchanges") -> list[float | None]:
        """For each run, the `cost` up to the test from which on every site held this accuracy."""
        counts: list[float | None] = []
        for run in self.runs:
            held = list(takewhile(lambda at: at["worst_accuracy"] >= worst_accuracy, reversed(run["curve"])))
            counts.append(held[-1][cost] if held else None)
        return counts + [None] * len(self.failures)


def default_targets(results: Sequence[CaseResult]) -> list[float]:
    """Three multiples of 5%, from the highest that the best case ended above."""
    ends = [end.mean for result in results for end in result.curve("worst_accuracy")[-1:] if end]
    top = math.floor(20 * max(ends, default=0))
    return [twentieths / 20 for twentieths in (top - 2, top - 1, top) if twentieths > 0]
