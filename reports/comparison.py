"""A comparison's tables and charts."""

from collections.abc import Mapping, Sequence
from typing import Any

from .case_results import POOLED, CaseResult, Estimate, value_text
from .charts import MAX_LINES, Chart, Line
from .pages import Section, Table

_QUALITIES = {
    "mean_accuracy": ("Mean accuracy", "%", 100),
    "worst_accuracy": ("Worst site's accuracy", "%", 100),
    "accuracy_sd": ("Spread over sites", "Standard deviation, points", 100),
    "worst_loss_db": ("Worst site's loss", "dB", 1),
}
_COSTS = {
    "rounds": ("Rounds", 1.0),
    "exchanges": ("Exchanges", 1.0),
    "bytes": ("MB, up and down", 1e-6),
    "air_time_s": ("Seconds on the air", 1.0),
}
_REACHED = {"exchanges": ",.0f", "bytes": ",.2f", "air_time_s": ",.2f"}
_COLUMNS = {
    "mean_accuracy": ("mean, %", ".1f", 100),
    "worst_accuracy": ("worst, %", ".1f", 100),
    "accuracy_sd": ("spread", ".1f", 100),
    "worst_loss_db": ("worst, dB", ".3f", 1),
}
_SETTINGS_DRAWN = 12

Named = Mapping[str, CaseResult]
"""Results by the names that a table or a legend gives them."""


def comparison_sections(results: Sequence[CaseResult], targets: Sequence[float]) -> list[Section]:
    named = {result.case.name: result for result in results}
    text = [
        "Each site's own model at the end, on its test samples. Spread is the standard deviation over sites."
    ]
    if any(result.case.algorithm == POOLED for result in results):
        text.append("Pooled trains on all sites' samples in one place, with the same step size and count.")
    costs = [cost for cost in _COSTS if any(result.estimate(cost) for result in results)]
    reached = [reach_table(named, targets, cost) for cost in costs if cost in _REACHED]
    sections = [
        Section("Results", text, [final_table("At the end", named), *_steering_tables(results), *reached])
    ]
    if charts := _sweep_charts(results):
        sections.append(Section("By setting", [], charts))
    settings: dict[str, dict[str, CaseResult]] = {}
    for result in results:
        settings.setdefault(result.case.setting_text, {})[result.case.algorithm] = result
    if len(settings) > 1 and len(results) <= MAX_LINES:
        sections.append(Section("Every setting", [], curve_charts(named, costs[2:])))
    for setting, by_algorithm in list(settings.items())[:_SETTINGS_DRAWN]:
        charts = curve_charts(by_algorithm, costs if len(settings) == 1 else ["exchanges"])
        title = f"Learning at {setting}" if setting else "Learning"
        sections.append(Section(title, ["The global model, before any fine-tuning."], charts))
    return sections


def final_table(title: str, results: Named) -> Table:
    costs_shown = {"exchanges": "exchanges", "bytes": "MB"}
    if any(result.estimate("air_time_s") for result in results.values()):
        costs_shown["air_time_s"] = "air time, s"

    def cells(result: CaseResult) -> list[str]:
        if result.failures:
            return [
                f"{len(result.failures)} of {len(result.failures) + len(result.runs)} failed",
                *["-"] * (len(_COLUMNS) + len(costs_shown) - 1),
            ]
        figures = [(result.estimate(key), spec, scale) for key, (_, spec, scale) in _COLUMNS.items()]
        costs = [(result.estimate(key), _COSTS[key][1], _REACHED[key]) for key in costs_shown]
        return [figure.text(spec, scale) if figure else "-" for figure, spec, scale in figures] + [
            format(cost.mean * scale, spec) if cost else "-" for cost, scale, spec in costs
        ]

    headings = ["algorithm", *(heading for heading, _, _ in _COLUMNS.values()), *costs_shown.values()]
    return Table(title, headings, [[name, *cells(result)] for name, result in results.items()])


def _steering_tables(results: Sequence[CaseResult]) -> list[Table]:
    """Each algorithm's models, and below them the baselines at that setting, which no algorithm changes."""
    rows: dict[str, list[str]] = {}
    for is_model in (True, False):
        for result in results:
            for method in result.runs[0]["methods"] if result.runs else ():
                figures = [
                    result.method(method, key) for key in ("readings", "mean_loss_db", "worst_loss_db")
                ]
                if (method == "model") == is_model and all(figures):
                    name = (
                        result.case.name
                        if is_model
                        else ", ".join(filter(None, (method, result.case.setting_text)))
                    )
                    rows.setdefault(
                        name,
                        [
                            figure.text(spec)
                            for figure, spec in zip(figures, (".1f", ".3f", ".3f"), strict=True)
                            if figure
                        ],
                    )
    headings = ["method", "readings", "mean loss, dB", "worst site, dB"]
    return (
        [Table("Beside the baselines", headings, [[name, *cells] for name, cells in rows.items()])]
        if rows
        else []
    )


def reach_table(results: Named, targets: Sequence[float], cost: str = "exchanges") -> Table:
    def cell(counts: Sequence[float | None]) -> str:
        if estimate := Estimate.of(counts):
            return estimate.text(_REACHED[cost], _COSTS[cost][1])
        reached = sum(count is not None for count in counts)
        return f"{reached} of {len(counts)} seeds" if reached else "not reached"

    rows = [
        [name, *(cell(result.cost_to(target, cost)) for target in targets)]
        for name, result in results.items()
        if result.case.algorithm != POOLED
    ]
    headings = ["algorithm", *(f"{100 * target:g}%" for target in targets)]
    return Table(f"{_COSTS[cost][0]} until the worst site holds", headings, rows)


def curve_charts(results: Named, costs: Sequence[str]) -> list[Chart]:
    """Each quality against each of `costs`. Pooled training sends nothing, and is a level line."""
    pairs = [(quality, cost) for cost in costs for quality in list(_QUALITIES)[:3]]
    charts = []
    for quality, cost in [*pairs, ("worst_loss_db", "exchanges")]:
        (title, unit, scale), (x_label, x_scale) = _QUALITIES[quality], _COSTS[cost]
        places = {
            name: [x_scale * at.mean for at in each.curve(cost) if at] for name, each in results.items()
        }
        every = [x for xs in places.values() for x in xs] or [0, 1]
        lines = [
            estimate_line(name, places[name], result.curve(quality)[: len(places[name])], scale)
            if result.case.algorithm != POOLED
            else estimate_line(name, [min(every), max(every)], [result.estimate(quality)] * 2, scale)
            for name, result in results.items()
        ]
        if any(line.x for line in lines):
            charts.append(Chart(f"{title} by {cost.replace('_time_s', ' time')}", x_label, unit, lines))
    return charts


def estimate_line(label: str, xs: Sequence[float], ys: Sequence[Estimate | None], scale: float) -> Line:
    points = [(x, y) for x, y in zip(xs, ys, strict=True) if y]
    errors = [scale * (y.error or 0) for _, y in points]
    return Line(label, [x for x, _ in points], [scale * y.mean for _, y in points], errors)


def _sweep_charts(results: Sequence[CaseResult]) -> list[Chart]:
    """The final figures against each varied number, with any other varied key at its first value."""
    first, charts = results[0].case.setting, []
    for key in first:
        rest = {other: value for other, value in first.items() if other != key}
        sweep = [result for result in results if all(result.case.setting[k] == v for k, v in rest.items())]
        values: list[Any] = [result.case.setting[key] for result in sweep]
        if any(type(value) not in (int, float) for value in values) or len(set(values)) < 2:
            continue
        by_algorithm: dict[str, dict[float, CaseResult]] = {}
        for value, result in sorted(zip(values, sweep, strict=True), key=lambda pair: pair[0]):
            by_algorithm.setdefault(result.case.algorithm, {})[value] = result
        held = ", ".join(f"{other.rpartition('.')[2]} {value_text(value)}" for other, value in rest.items())
        for quality, (title, unit, scale) in list(_QUALITIES.items())[:3]:
            lines = [
                estimate_line(name, list(points), [each.estimate(quality) for each in points.values()], scale)
                for name, points in by_algorithm.items()
            ]
            log_x = min(values) > 0 and max(values) > 30 * min(values)
            charts.append(Chart(title + f", {held}" * bool(held), key, unit, lines, log_x))
    return charts
