"""A comparison's folder: each finished trial, and the CSV files, plots and report made from them."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from ...reports.case_results import CaseResult, Estimate, value_text
from ...reports.charts import Chart
from ...reports.pages import Section, chart_svg, page_html
from ...reports.run_report import settings_section
from ...support.errors import InputError
from ...support.files import make_folder, spreadsheet_text, write_atomically
from .comparison import Case, Comparison
from .trials import COSTS, FORMAT, QUALITIES, Figures

_FIGURES = (*COSTS, *QUALITIES, "mean_squared_gradient")
Row = dict[str, Any]


class ComparisonFolder:
    """A comparison may go on or grow in its own folder, but never overwrites other results."""

    def __init__(self, path: Path, keys: Collection[str]) -> None:
        self._path, self._trials = path, path / "trials"
        if self._trials.is_dir():
            if any(file.stem not in keys for file in self._trials.glob("*.json")):
                raise InputError(
                    f"{path} holds runs with other settings, data or code than these; give another --out"
                )
        elif path.exists() and (not path.is_dir() or any(path.glob("[!.]*"))):
            raise InputError(f"{path} is in use, and a comparison never overwrites; give another --out")
        make_folder(self._trials)

    def load(self, key: str) -> Figures | None:
        """None if the trial has yet to run, or its file is damaged."""
        try:
            figures: Figures = json.loads((self._trials / f"{key}.json").read_bytes())
            return figures if figures["format"] == FORMAT else None
        except OSError, ValueError, LookupError, TypeError:
            return None

    def save(self, key: str, figures: Figures) -> None:
        write_atomically(self._trials / f"{key}.json", json.dumps(figures).encode())

    def write_results(
        self,
        comparison: Comparison,
        results: Sequence[CaseResult[Case]],
        targets: Sequence[float],
        sections: Sequence[Section],
    ) -> None:
        varied = list({key: None for result in results for key in result.case.setting})
        tables: dict[str, list[Row]] = {
            name: [] for name in ("results", "runs", "sites", "methods", "curves", "targets")
        }
        for result in results:
            case = {"algorithm": result.case.algorithm} | {key: result.case.value_of(key) for key in varied}
            for name, row in _rows(result, targets):
                tables[name].append(case | row)
        for name, rows in tables.items():
            write_atomically(self._path / f"{name}.csv", _csv(rows))
        self._write_plots(sections)

        seeds = [trial.scenario.seed for trial in comparison.cases[0].trials]
        lead = f"One seed, {seeds[0]}, so there are no standard errors."
        if len(seeds) > 1:
            lead = f"Means over seeds {seeds[0]} to {seeds[-1]}. ± and shaded bands are one standard error."
        settings = settings_section(
            comparison.scenario.as_tables(), "Before the algorithm, seed and varied keys are set."
        )
        page = page_html(f"risfleet compare: {comparison.name}", lead, [], [*sections, settings])
        write_atomically(self._path / "report.html", page)
        whole = {"format": FORMAT, "scenario": comparison.scenario.as_tables(), "seeds": seeds}
        whole |= {"results": tables["results"], "targets": tables["targets"]}
        write_atomically(
            self._path / "comparison.json", json.dumps(whole, indent=2, default=str).encode() + b"\n"
        )

    def _write_plots(self, sections: Sequence[Section]) -> None:
        make_folder(plots := self._path / "plots")
        for earlier in plots.glob("[0-9][0-9][0-9]-*.svg"):
            earlier.unlink()
        charts = [figure for section in sections for figure in section.figures if isinstance(figure, Chart)]
        for number, chart in enumerate(charts, start=1):
            words = "-".join(re.findall("[a-z0-9]+", chart.title.lower().replace("'s", "")))[:60]
            write_atomically(plots / f"{number:03}-{words}.svg", chart_svg(chart))


def _rows(result: CaseResult[Case], targets: Sequence[float]) -> Iterator[tuple[str, Row]]:
    """A case's rows, each with the name of its file."""
    row: Row = {"seeds": len(result.case.trials), "failed": len(result.failures)}
    for key in _FIGURES:
        row |= _columns(key, result.estimate(key))
    yield "results", row
    for run in result.runs:
        yield "runs", {key: run[key] for key in ("seed", *_FIGURES)} | {"error": None}
        for site in run["sites"]:
            yield "sites", {"seed": run["seed"]} | site
        for method, figures in run["methods"].items():
            yield "methods", {"seed": run["seed"], "method": method} | figures
    for seed, error in result.failures.items():
        yield "runs", {"seed": seed} | dict.fromkeys(_FIGURES) | {"error": error}
    curves = {key: result.curve(key) for key in (*COSTS, *QUALITIES)}
    for estimates in zip(*curves.values(), strict=True):
        columns = map(_columns, curves, estimates, strict=False)
        yield "curves", {name: value for pair in columns for name, value in pair.items()}
    for target in targets if curves["rounds"] else ():
        counts = result.cost_to(target)
        reached: Row = {"worst_accuracy": target, "seeds_reached": sum(count is not None for count in counts)}
        for cost in COSTS[1:]:
            reached |= _columns(cost, Estimate.of(result.cost_to(target, cost)))
        yield "targets", reached


def _columns(key: str, estimate: Estimate | None) -> Row:
    columns = {key: estimate and estimate.mean, f"{key}_se": estimate and estimate.error}
    return {key: columns[key]} if key == "rounds" else columns


def _csv(rows: Sequence[Row]) -> bytes:
    lines = [list(rows[0]), *(list(row.values()) for row in rows)] if rows else []
    text = io.StringIO()
    csv.writer(text).writerows(map(_cell, line) for line in lines)
    return text.getvalue().encode(errors="replace")


def _cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    return spreadsheet_text(value_text(value))
