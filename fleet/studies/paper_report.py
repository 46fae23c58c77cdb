"""The results of `plan_paper_study`, laid out as the paper lays out its own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...reports.case_results import POOLED, CaseResult
from ...reports.charts import Chart, Line
from ...reports.comparison import Named, curve_charts, estimate_line, final_table, reach_table
from ...reports.pages import Figure, Section, Table
from .comparison import Case
from .paper_study import PAPER_ALGORITHMS, PAPER_TABLES, PaperTable
from .trials import COSTS

_SOURCE = (
    "Published figures are from Ben Issaid, Samarakoon, Bennis and Poor, Federated Distributionally Robust "
    "Optimization for Phase Configuration of RISs, after 800 rounds. That paper gives no geometry or "
    "data, so compare rankings and trends rather than levels."
)


def paper_sections(results: Sequence[CaseResult[Case]], targets: Sequence[float]) -> list[Section]:
    def find(algorithm: str, setting: Mapping[str, Any]) -> CaseResult[Case]:
        return next(
            each for each in results if (each.case.algorithm, each.case.setting) == (algorithm, setting)
        )

    published = {name: find(name, {}) for name in (*PAPER_ALGORITHMS, POOLED)}
    scenario = published["fgdra"].case.trials[0].scenario
    step, count = scenario.training.step, len(scenario.site)
    large = {f"fgdra, α × {count}": find("fgdra", {"training.step": step * count})}
    large |= {name: find(name, {}) for name in (*PAPER_ALGORITHMS[1:], POOLED, "fgdra-smooth")}
    small = {"fgdra": published["fgdra"]} | {
        f"{name}, α / {count}": find(name, {"training.step": step / count}) for name in PAPER_ALGORITHMS[1:]
    }
    tuned = {name: find(name, {"training.recipe": "tuned"}) for name in ("fgdra-smooth", POOLED)}

    def beside_the_paper(table: PaperTable) -> Table:
        rows = [
            [
                str(value),
                name,
                *_accuracies(find(name, {table.key: value})),
                *map("{:.2f}".format, theirs),
            ]
            for value, figures in table.published.items()
            for name, theirs in zip(PAPER_ALGORITHMS, figures, strict=True)
        ]
        headings = [table.symbol, "algorithm", "mean, %", "worst, %", "paper's mean", "paper's worst"]
        return Table(table.name, headings, rows, 2)

    as_published: list[Figure] = [final_table("As published", published), reach_table(published, targets)]
    return [
        Section(
            "Figure 2",
            ["A round of DRFA takes two exchanges. Pooled trains on all samples in one place."],
            [*as_published, *curve_charts(published, COSTS)[:9]],
        ),
        Section("Tables II to IV", [_SOURCE], [beside_the_paper(table) for table in PAPER_TABLES]),
        Section(
            "At equal steps",
            [f"FGDRA multiplies its step α by a site's dual, about 1/{count}. Here that is evened out."],
            _at_step(step, large, targets) + _at_step(step / count, small, targets),
        ),
        Section(
            "The tuned recipe",
            ["The same network and data, with risfleet's default features, steps and momentum."],
            [final_table("Tuned", tuned), reach_table(tuned, targets)],
        ),
        _theorem([result for result in results if result.case.trials[0].gradients]),
    ]


def _at_step(step: float, results: Named, targets: Sequence[float]) -> list[Figure]:
    charts = curve_charts(results, ["exchanges"])[:3]
    return [
        final_table(f"Steps of about {step:g}", results),
        reach_table(results, targets),
        *(replace(chart, title=chart.title.replace("by exchanges", f"at step {step:g}")) for chart in charts),
    ]


def _accuracies(result: CaseResult) -> list[str]:
    estimates = map(result.estimate, ("mean_accuracy", "worst_accuracy"))
    return [estimate.text(".1f", 100) if estimate else "failed" for estimate in estimates]


def _theorem(results: Sequence[CaseResult[Case]]) -> Section:
    trainings = [result.case.trials[0].scenario.training for result in results]
    steps = [training.rounds * training.local_steps for training in trainings]
    means = [result.estimate("mean_squared_gradient") for result in results]
    rows = [
        [
            f"{count:,}",
            str(each.local_steps),
            f"{each.step:.3g}",
            f"{each.dual_step:.3g}",
            mean.text(".3f") if mean else "failed",
        ]
        for count, each, mean in zip(steps, trainings, means, strict=True)
    ]
    measured = estimate_line("measured", steps, means, 1)
    figures: list[Figure] = [
        Table("FGDRA at the theorem's settings", ["T", "τ", "α", "γ", "mean ‖∇F‖²"], rows, 0)
    ]
    text = ["With τ = T^¼, α = 1/(L√T) and γ = 1/√(NT), the mean of ‖∇F‖² over T steps is bounded by C/√T."]
    if len(measured.x) > 1:
        slope = np.polyfit(np.log(measured.x), np.log(measured.y), 1)[0]
        text.append(f"Measured, it goes as T to the power {slope:.2f}; the bound's power is -0.5.")
        trend = Line(
            "slope of 1/√T", measured.x, [measured.y[0] * (measured.x[0] / x) ** 0.5 for x in measured.x]
        )
        figures.append(Chart("Mean squared gradient", "Steps T", "‖∇F‖²", [measured, trend], True, True))
    return Section("Theorem 1", text, figures)
