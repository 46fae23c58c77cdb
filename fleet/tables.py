"""A run's figures as tables for the terminal. Cells are `Text`, so a site's name is never read as markup."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from .summary import Summary
from .uplink_summary import uplink_lines

_ROWS_SHOWN = 20
Row = Mapping[str, Any]


def _table(title: str | None, headings: Sequence[str]) -> Table:
    table = Table(title=title, title_justify="left", title_style="", box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("site", overflow="fold")
    for heading in headings:
        table.add_column(heading, justify="right")
    return table


def _figure(value: float | None, spec: str, scale: float = 1.0) -> str:
    return "-" if value is None else format(value * scale, spec)


def _worst(sites: Sequence[Row]) -> Sequence[Row]:
    if len(sites) <= _ROWS_SHOWN:
        return sites
    return sorted(sites, key=lambda site: (-(site.get("loss_db") or 0), site.get("accuracy", 0)))[
        :_ROWS_SHOWN
    ]


def site_table(sites: Sequence[Row]) -> Table:
    """Rows have the keys of a site in summary.json; figures that are not known yet may be missing."""
    shown = _worst(sites)
    title = f"The worst {len(shown)} of {len(sites):,} sites" if len(shown) < len(sites) else None
    table = _table(title, ["accuracy", "loss, dB", "rate, Mbit/s", "dual"])
    for site in shown:
        table.add_row(
            Text(site["name"]),
            _figure(site.get("accuracy"), ".1%"),
            _figure(site.get("loss_db"), ".3f"),
            _figure(site.get("rate_bit_per_s"), ".1f", 1e-6),
            _figure(site.get("dual"), ".3f" if len(sites) <= 100 else ".5f"),
        )
    return table


def _baseline_table(summary: Summary) -> list[RenderableType]:
    def methods(site: Row) -> dict[str, Row]:
        own = {"fine-tuned": site} if summary["fine_tuned"] else {}
        return own | {"global": site["global"]} | dict(site["baselines"])

    sites = [site for site in summary["sites"] if site["baselines"]]
    if not sites:
        return []
    first = methods(sites[0])
    rivals = [name for name in sites[0]["baselines"] if name != "exhaustive"]
    table = _table("Loss in dB; * marks a baseline that wins with as many readings", list(first))
    table.add_row("readings", *(str(score["readings"]) for score in first.values()), style="dim")

    def add_row(title: str, group: Sequence[Row]) -> None:
        losses_db = {name: fmean(methods(site)[name]["loss_db"] for site in group) for name in first}
        ours_db = next(iter(losses_db.values()))
        cells = (f"{'*' * (name in rivals and db < ours_db)}{db:.3f}" for name, db in losses_db.items())
        table.add_row(Text(title), *cells)

    for site in _worst(sites):
        add_row(site["name"], [site])
    if len(sites) > 1:
        add_row("mean", sites)
    return [table]


def closing_tables(summary: Summary) -> list[RenderableType]:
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
    return [site_table(summary["sites"]), *_baseline_table(summary), Text("\n".join(lines))]
