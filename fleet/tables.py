"""A run's figures as tables for the terminal. Cells are `Text`, so a site's name is never read as markup."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ..support.text import printable
from .secure_uplink.summary import uplink_lines
from .summary import Summary

_ROWS_SHOWN = 20
SITE_COLUMNS = ("accuracy", "loss, dB", "rate, Mbit/s", "dual")
Row = Mapping[str, Any]


def _table(title: str | None, headings: Sequence[str]) -> Table:
    table = Table(title=title, title_justify="left", title_style="", box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("site", overflow="fold")
    for heading in headings:
        table.add_column(Text(printable(heading)), justify="right")
    return table


def _figure(value: float | None, spec: str, scale: float = 1.0) -> str:
    return "-" if value is None else format(value * scale, spec)


def worst_sites(sites: Sequence[Row], count: int = _ROWS_SHOWN) -> Sequence[Row]:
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


def site_table(sites: Sequence[Row]) -> Table:
    """Rows have the keys of a site in summary.json; figures that are not known yet may be missing."""
    shown = worst_sites(sites)
    title = f"The worst {len(shown)} of {len(sites):,} sites" if len(shown) < len(sites) else None
    table = _table(title, SITE_COLUMNS)
    for site in shown:
        table.add_row(Text(site["name"]), *site_cells(site, len(sites)))
    return table


def _baseline_table(summary: Summary) -> list[RenderableType]:
    def methods(site: Row) -> dict[str, Row]:
        return methods_of(site, summary["fine_tuned"])

    sites = [site for site in summary["sites"] if site["baselines"]]
    if not sites:
        return []
    # Someone else's controller may report other baselines than its neighbours do.
    first = {
        name: score
        for name, score in methods(sites[0]).items()
        if all(methods(site).get(name, {}).get("loss_db") is not None for site in sites)
    }
    rivals = [name for name in sites[0]["baselines"] if name != "exhaustive"]
    table = _table("Loss in dB; * marks a baseline that wins with as many readings", list(first))
    table.add_row("readings", *(str(score["readings"]) for score in first.values()), style="dim")

    def add_row(title: str, group: Sequence[Row]) -> None:
        losses_db = {name: fmean(methods(site)[name]["loss_db"] for site in group) for name in first}
        ours_db = next(iter(losses_db.values()), 0.0)
        cells = (f"{'*' * (name in rivals and db < ours_db)}{db:.3f}" for name, db in losses_db.items())
        table.add_row(Text(title), *cells)

    for site in worst_sites(sites):
        add_row(site["name"], [site])
    if len(sites) > 1:
        add_row("mean", sites)
    return [table]


def closing_lines(summary: Summary) -> list[str]:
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
    if "uplink" in summary:
        lines += uplink_lines(summary)
    if summary["missing_sites"]:
        lines.append(f"Absent at the end, and so not tested: {', '.join(summary['missing_sites'])}.")
    return lines


def closing_tables(summary: Summary) -> list[RenderableType]:
    return [site_table(summary["sites"]), *_baseline_table(summary), Text("\n".join(closing_lines(summary)))]
