"""The tables and charts of the study of where a fleet pays, and where robustness does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from .case_results import CaseResult, Estimate
from .charts import Chart
from .comparison import estimate_line
from .pages import Figure, Section, Table

ALONE = "alone"
"""The case that trains no fleet. Its runs hold every baseline."""
_BASELINES = (ALONE, "bayes")
_LOSSES = {"mean_loss_db": "Mean loss", "worst_loss_db": "Worst site's loss"}

type Rows = Mapping[str, Sequence[Sequence[Estimate | None]]]
"""For each method and each value of the axis, the mean and the worst site's loss."""


@dataclass(frozen=True)
class Axis:
    """What a design varies. A value of None stands for all of a site's samples."""

    question: str
    key: str
    label: str
    values: tuple[int | None, ...]


def losses_db(result: CaseResult, method: str) -> list[Estimate | None]:
    """Over the sites' own models, or over a baseline: the mean, and the worst site."""
    return [result.method(method, key) if method in _BASELINES else result.estimate(key) for key in _LOSSES]


def fleet_sections(
    axis: Axis, chosen: Mapping[str, Mapping[str, Any]], results: Sequence[CaseResult]
) -> list[Section]:
    """`results` hold each method of `chosen` at each value of the axis, in order."""
    fleets = {method: [each for each in results if each.case.algorithm == method] for method in chosen}
    alone = fleets.pop(ALONE)
    own = {
        method: [losses_db(result, method) for result in row]
        for method, row in (dict.fromkeys(_BASELINES, alone) | fleets).items()
    }
    shared = {
        method: [
            [result.curve(key)[-1] if not result.failures else None for key in _LOSSES] for result in row
        ]
        for method, row in fleets.items()
    }
    places = [
        value or fmean([run["train_samples"] for run in result.runs] or [0])
        for value, result in zip(axis.values, alone, strict=True)
    ]
    figures: list[Figure] = [*_tables("", axis, own)]
    if any(shared[method] != own[method] for method in shared):
        figures += _tables(" before fine-tuning", axis, shared)
    for index, name in enumerate(_LOSSES.values()):
        lines = [estimate_line(method, places, [at[index] for at in row], 1) for method, row in own.items()]
        figures.append(Chart(f"{name} by {axis.label.lower()}", axis.label, "dB", lines, True, True))
    readings = [
        [method, *(_text(result.method(method, "readings"), ".1f") for result in alone)]
        for method in _BASELINES
    ]
    figures.append(Table("Readings; a fleet's model takes as many as `alone`", _headings(axis), readings))
    settings = [
        [method, ", ".join(f"{key} = {value:g}" for key, value in setting.items())]
        for method, setting in chosen.items()
    ]
    figures.append(
        Table("Chosen by tuning; FGDRA's step is multiplied by N", ["method", "settings"], settings, 2)
    )
    return [Section(axis.question, [], figures)]


def tuning_sections(results: Sequence[CaseResult]) -> list[Section]:
    rows = [
        [result.case.name, *(_text(loss, ".3f") for loss in losses_db(result, result.case.algorithm))]
        for result in results
    ]
    return [Section("Tuning", [], [Table("Every setting tried, in dB", ["method", *_LOSSES.values()], rows)])]


def _tables(stage: str, axis: Axis, rows: Rows) -> list[Table]:
    return [
        Table(
            f"{name}{stage}, dB",
            _headings(axis),
            [[method, *(_text(at[index], ".3f") for at in row)] for method, row in rows.items()],
        )
        for index, name in enumerate(_LOSSES.values())
    ]


def _headings(axis: Axis) -> list[str]:
    return [axis.label.lower(), *(str(value or "all") for value in axis.values)]


def _text(estimate: Estimate | None, spec: str) -> str:
    return estimate.text(spec) if estimate else "failed"
