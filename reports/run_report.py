"""report.html of a run: its figures, learning curves, duals, patterns, beams and settings."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean, median
from typing import Any

import tomli_w

from ..models.card import ModelCard
from ..radio.codebook import Drawing
from .beam_figures import beam_figures
from .charts import MAX_LINES, Chart, Line
from .pages import Bar, Bars, Figure, Listing, Section, Table, page_html
from .summary_text import (
    SITE_COLUMNS,
    Row,
    best_method_tables,
    closing_lines,
    methods_of,
    site_cells,
    worst_sites,
)

_SITES_LISTED = 100
_SITES_DRAWN = 16
_POINTS = 200
_BASELINES = (
    "Loss is how far the chosen pattern lies below the best one, on average. Baselines: exhaustive reads "
    "every pattern; best_probe keeps the strongest of a fixed subset; nearest asks the site's own most "
    "similar sweeps; alone is the same network, trained on the site's data only; bayes is an adaptive "
    "search from the site's drawing and sweeps, with no training."
)


def run_report(
    name: str,
    settings: Row,
    summary: Row,
    records: Iterable[Mapping[str, Any]],
    models: Mapping[str, bytes],
    drawing_of: Callable[[str], Drawing | None],
) -> bytes:
    """The page, from the scenario's tables, metrics.jsonl's lines, and each site's ONNX file and drawing."""
    headlines = [
        (f"{summary['worst_accuracy']:.1%}", "Worst site's accuracy"),
        (f"{summary['mean_accuracy']:.1%}", "Mean accuracy"),
    ]
    if summary["worst_loss_db"] is not None:
        headlines.append((f"{summary['worst_loss_db']:.3f} dB", "Worst site's loss"))
    headlines.append((f"{(summary['bytes_up'] + summary['bytes_down']) / 1e6:,.1f} MB", "Sent in the rounds"))
    sections = run_sections(settings, summary, records, models.__getitem__, drawing_of)
    sections.append(settings_section(settings, "Every value in force."))
    return page_html(f"risfleet run: {name}", " ".join(closing_lines(summary)[1:]), headlines, sections)


def run_sections(
    settings: Row,
    summary: Row,
    records: Iterable[Mapping[str, Any]],
    model_of: Callable[[str], bytes],
    drawing_of: Callable[[str], Drawing | None],
) -> list[Section]:
    """The report's tables and charts."""
    sections = [_results(summary), _learning([site["name"] for site in settings["site"]], summary, records)]
    for site in worst_sites(summary["sites"], _SITES_DRAWN):
        figures = beam_figures(drawing_of(site["name"]), _card_of(model_of(site["name"])))
        figures += _loss_bars([site], summary)
        samples = f"{site['train_samples']:,} training and {site['test_samples']:,} test samples"
        sections.append(
            Section(f"Site {site['name']}", ["; ".join([samples, *site["notes"]]) + "."], figures)
        )
    return sections


def _card_of(model: bytes) -> ModelCard:
    from onnx import load_model_from_string

    metadata = {entry.key: entry.value for entry in load_model_from_string(model).metadata_props}
    card = ModelCard.from_metadata(metadata, "a site's model")
    assert card, "the server has just written it"
    return card


def settings_section(tables: Row, text: str) -> Section:
    if len(tables["site"]) > _SITES_DRAWN:
        text += f" Only the first {_SITES_DRAWN} sites are listed."
    return Section(
        "Settings", [text], [Listing(tomli_w.dumps({**tables} | {"site": tables["site"][:_SITES_DRAWN]}))]
    )


def _results(summary: Row) -> Section:
    sites = summary["sites"]
    listed = worst_sites(sites, _SITES_LISTED)
    title = f"The worst {len(listed)} of {len(sites):,} sites" if len(listed) < len(sites) else "Each site"
    rows = [[site["name"], *site_cells(site, len(sites))] for site in listed]
    text = ["Each site ran its own ONNX model on its test samples."]
    if len(sites) > _SITES_DRAWN:
        text.append(f"The worst {_SITES_DRAWN} sites have a section below; summary.json has them all.")
    bars = _loss_bars(sites, summary)
    return Section(
        "Results",
        text + [_BASELINES] * len(bars),
        [Table(title, ["site", *SITE_COLUMNS], rows), *best_method_tables(summary, _SITES_LISTED), *bars],
    )


def _loss_bars(sites: Sequence[Row], summary: Row) -> list[Figure]:
    """The mean over the sites that have baselines."""
    scores: dict[str, list[Row]] = {}
    for site in sites:
        for name, score in methods_of(site, summary["fine_tuned"]).items() if site["baselines"] else ():
            if score["loss_db"] is not None:
                scores.setdefault(name, []).append(score)
    bars = [
        Bar(
            f"{name} ({fmean(score['readings'] for score in each):.4g})",
            fmean(score["loss_db"] for score in each),
            ours=name in ("fine-tuned", "global"),
        )
        for name, each in scores.items()
    ]
    return [Bars(f"{'Loss' if len(sites) == 1 else 'Mean loss'} in dB (readings)", bars)] if bars else []


def _learning(names: Sequence[str], summary: Row, records: Iterable[Mapping[str, Any]]) -> Section:
    rounds = summary["rounds"]
    tests: dict[int, Any] = {}
    duals: dict[int, Any] = {}
    for record in records:
        for key, points in (("tests", tests), ("duals", duals)):
            if key in record and record["round"] >= next(reversed(points), -rounds) + rounds / _POINTS:
                points[record["round"]] = record[key]
    tests[rounds] = {site["name"]: site["global"] for site in summary["sites"]}
    dual_points = {number: dict(zip(names, values, strict=True)) for number, values in duals.items()}
    dual_points[rounds] = {site["name"]: site["dual"] for site in summary["sites"]}

    def figure_of(key: str, scale: float) -> dict[int, dict[str, float]]:
        return {
            number: {name: scale * score[key] for name, score in scores.items() if score[key] is not None}
            for number, scores in tests.items()
        }

    charts = [
        Chart("Test accuracy", "Round", "%", _lines(names, figure_of("accuracy", 100))),
        Chart("Test loss", "Round", "dB below the best pattern", _lines(names, figure_of("loss_db", 1))),
        Chart("Duals", "Round", "λ", _lines(names, dual_points)),
    ]
    text = (
        "The global model, before any fine-tuning. A site with a larger dual λ has more say in the training."
    )
    return Section("Learning", [text], [chart for chart in charts if chart.lines])


def _lines(names: Sequence[str], points: Mapping[int, Mapping[str, float]]) -> list[Line]:
    """A line for each site, or in a large fleet for the extremes and the median."""
    points = {number: values for number, values in points.items() if values}
    if len(names) <= MAX_LINES:
        known = {name: [number for number in points if name in points[number]] for name in names}
        return [Line(name, at, [points[number][name] for number in at]) for name, at in known.items() if at]
    picks: dict[str, Callable[[Iterable[float]], float]] = {
        "highest site": max,
        "median": median,
        "lowest site": min,
    }
    return [
        Line(label, list(points), [pick(values.values()) for values in points.values()])
        for label, pick in picks.items()
        if points
    ]
