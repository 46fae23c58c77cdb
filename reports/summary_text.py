"""A run's summary in words and table cells, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from typing import Any

from .pages import Section, Table

_ROWS_SHOWN = 20
_NAMES_SHOWN = 4
_UNFIT_DB = 3.0
_HOW_TO_USE = {
    "model": "the site's model (hil steer --model)",
    "bayes": "bayes, which needs no training (hil steer --search bayes)",
    "exhaustive": "a full sweep (hil steer --search sweep)",
}
SITE_COLUMNS = ("accuracy", "loss, dB", "rate, Mbit/s", "dual")
Row = Mapping[str, Any]
"""A summary, or a site or a score in it."""


def _figure(value: float | None, spec: str, scale: float = 1.0) -> str:
    return "-" if value is None else format(value * scale, spec)


def worst_sites(sites: Sequence[Row], count: int = _ROWS_SHOWN) -> Sequence[Row]:
    """All `sites` in their order if they are few, or else the `count` that lose most."""
    if len(sites) <= count:
        return sites
    return sorted(sites, key=lambda site: (-(site.get("loss_db") or 0), site.get("accuracy", 0)))[:count]


def site_cells(site: Row, site_count: int) -> list[str]:
    """The figures under `SITE_COLUMNS`."""
    return [
        _figure(site.get("accuracy"), ".1%"),
        _figure(site.get("loss_db"), ".3f"),
        _figure(site.get("rate_bit_per_s"), ".1f", 1e-6),
        _figure(site.get("dual"), ".3f" if site_count <= 100 else ".5f"),
    ]


def methods_of(site: Row, fine_tuned: bool) -> dict[str, Row]:
    """The scores of each way of choosing, the site's own model first."""
    return ({"fine-tuned": site} if fine_tuned else {}) | {"global": site["global"]} | dict(site["baselines"])


def best_method_tables(summary: Row, most_sites: int = _ROWS_SHOWN) -> list[Table]:
    """A table of each site's model beside `bayes`, and which method it had best use; if there are probes."""
    rows = [
        [
            site["name"],
            site["best_method"],
            *(
                _figure(score.get(key), spec)
                for score in (site, site["baselines"].get("bayes", {}))
                for key, spec in (("readings", ".1f"), ("loss_db", ".3f"))
            ),
        ]
        for site in worst_sites([site for site in summary["sites"] if site.get("best_method")], most_sites)
    ]
    headings = ["site", "best use", "model: readings", "loss, dB", "bayes: readings", "loss, dB"]
    return [Table("Mean readings and loss", headings, rows, text_columns=2)] if rows else []


def _best_method_lines(summary: Row) -> list[str]:
    names_by_method: dict[str, list[str]] = {}
    for site in summary["sites"]:
        if method := site.get("best_method"):
            names_by_method.setdefault(method, []).append(site["name"])
    lines = []
    for method, names in sorted(names_by_method.items(), key=lambda pair: -len(pair[1])):
        where = ", ".join(names) if len(names) <= _NAMES_SHOWN else f"{len(names):,} sites"
        lines.append(f"Best for {where}: {_HOW_TO_USE.get(method, f'the search {method}')}.")
    if lines:
        lines.append(f"That counts a reading as {summary['reading_cost_db']:g} dB of loss.")
    return lines


def _global_model_lines(summary: Row) -> list[str]:
    def gap_db(site: Row) -> float:
        return float((site["global"]["loss_db"] or 0) - (site["loss_db"] or 0))

    worst = max(summary["sites"], key=gap_db, default=None)
    if worst is None or gap_db(worst) < _UNFIT_DB:
        return []
    return [
        f"Use the models in sites/: the fleet's model.onnx is only their starting point, and loses "
        f"{worst['global']['loss_db']:.1f} dB at {worst['name']}."
    ]


def closing_lines(summary: Row) -> list[str]:
    worst = f"Worst site: {summary['worst_accuracy']:.1%} accuracy"
    if summary["worst_loss_db"] is not None:
        worst += f", {summary['worst_loss_db']:.3f} dB lost"
    lines = [
        f"{worst}. Mean accuracy: {summary['mean_accuracy']:.1%}.",
        f"{summary['algorithm']}, {summary['recipe']} recipe, seed {summary['seed']}: "
        f"{summary['rounds']} rounds in {summary['train_seconds']:.2f} s.",
    ]
    if summary["split"]:
        how = "whole ranges of positions" if summary["split"] == "ranges" else "a random share of positions"
        lines.append(f'Own data was tested on {how} (split = "{summary["split"]}").')
    lines += _global_model_lines(summary)
    if "uplink" in summary:
        lines += _uplink_lines(summary)
    if summary["missing_sites"]:
        lines.append(f"Absent at the end, and so not tested: {', '.join(summary['missing_sites'])}.")
    return lines + _best_method_lines(summary)


def _uplink_lines(summary: Row) -> list[str]:
    """Plain text for the end of a run."""
    uplink, rounds = summary["uplink"], summary["rounds"]
    lines = []
    if uplink["upload_bits"]:
        turns = ", ".join(f"{name} {count}" for name, count in uplink["turns"].items())
        lines += [
            f"Simulated uplink: {uplink['air_time_s']:.2f} s on the air; each upload is "
            f"{uplink['upload_bits'] / 1e6:.2f} Mbit, and {uplink['least_secret_fraction']:.1%} of it "
            f"{'is' if uplink['strict'] else 'or more is'} secret.",
            f"Turns in {rounds} rounds: {turns}.",
        ]
    if uplink["rounds_without_plan"]:
        lines.append(
            f"{uplink['rounds_without_plan']} of {rounds} rounds had no secure plan, and uploaded nothing "
            f"(failed: {', '.join(uplink['failed'])})."
        )
    if unheard := uplink.get("without_eavesdropper"):
        lines.append(
            f"Worst site: {summary['worst_accuracy']:.1%} with the eavesdropper; "
            f"{unheard['worst_accuracy']:.1%} without, in {unheard['air_time_s']:.2f} s on the air."
        )
    return lines


def score_section(site: Row) -> Section:
    """One model's figures on a site, with its baselines below."""
    rows = [
        [
            name,
            f"{score['accuracy']:.1%}",
            _figure(score["loss_db"], ".3f"),
            f"{score['readings']:.4g}",
            str(score["most_readings"]),
        ]
        for name, score in ({"model": site} | site["baselines"]).items()
    ]
    title = f"Site {site['name']}, {site['test_samples']:,} test samples"
    return Section(title, [], [Table(title, ["method", "accuracy", "loss, dB", "readings", "most"], rows)])
