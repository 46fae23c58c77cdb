"""Figures as tables for the terminal. Cells are `Text`, so a site's name is never read as markup."""

import sys
from collections.abc import Sequence
from statistics import fmean

from rich import box
from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from ..fleet.summary import Summary
from ..reports import pages
from ..reports.summary_text import SITE_COLUMNS, Row, closing_lines, methods_of, site_cells, worst_sites
from ..support.errors import printable


def _table(title: str | None, headings: Sequence[str]) -> Table:
    table = Table(title=title, title_justify="left", title_style="", box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("site", overflow="fold")
    for heading in headings:
        table.add_column(Text(printable(heading)), justify="right")
    return table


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
    table.add_row("readings", *(f"{score['readings']:.4g}" for score in first.values()), style="dim")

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


def closing_tables(summary: Summary) -> list[RenderableType]:
    return [site_table(summary["sites"]), *_baseline_table(summary), Text("\n".join(closing_lines(summary)))]


def print_tables(sections: Sequence[pages.Section]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 200)
    for table in (
        figure for section in sections for figure in section.figures if isinstance(figure, pages.Table)
    ):
        shown = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0), show_edge=False)
        for index, heading in enumerate(table.headings):
            side: JustifyMethod = "left" if index < table.text_columns else "right"
            shown.add_column(Text(heading), justify=side, overflow="fold")
        for row in table.rows:
            shown.add_row(*map(Text, row))
        console.print(Text(table.title), shown, "")
