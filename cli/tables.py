"""Figures as tables for the terminal. Cells are `Text`, so a site's name is never read as markup."""

import math
import sys
from collections.abc import Sequence
from statistics import fmean

from rich import box
from rich.console import Console, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from ..fleet.summary import Summary
from ..reports import pages
from ..reports.summary_text import (
    SITE_COLUMNS,
    Row,
    best_method_tables,
    closing_lines,
    methods_of,
    site_cells,
    worst_sites,
)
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
    names = [
        name
        for name in methods(sites[0])
        if all(methods(site).get(name, {}).get("loss_db") is not None for site in sites)
    ]

    def means(key: str, group: Sequence[Row]) -> dict[str, float]:
        return {name: fmean(methods(site)[name][key] for site in group) for name in names}

    table = _table("Loss in dB; * marks a baseline that wins with no more readings", names)
    table.add_row(
        "readings", *(f"{round(mean, 1):g}" for mean in means("readings", sites).values()), style="dim"
    )

    def add_row(title: str, group: Sequence[Row]) -> None:
        losses_db, readings = means("loss_db", group), means("readings", group)
        winners = [
            name
            for name in names
            if name in sites[0]["baselines"]
            and losses_db[name] < losses_db[names[0]]
            and readings[name] <= math.ceil(readings[names[0]])
        ]
        cells = (f"{'*' * (name in winners)}{loss_db:.3f}" for name, loss_db in losses_db.items())
        table.add_row(Text(title), *cells)

    for site in worst_sites(sites):
        add_row(site["name"], [site])
    if len(sites) > 1:
        add_row("mean", sites)
    return [table]


def _best_method_table(figures: pages.Table) -> Table:
    table = _table(figures.title, figures.headings[1:])
    for row in figures.rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def closing_tables(summary: Summary) -> list[RenderableType]:
    return [
        site_table(summary["sites"]),
        *_baseline_table(summary),
        *map(_best_method_table, best_method_tables(summary)),
        Text("\n".join(map(printable, closing_lines(summary)))),
    ]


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
