"""A comparison's tables on the terminal. Cells are `Text`, and so never read as markup."""

import sys
from collections.abc import Sequence

import rich.table
from rich import box
from rich.console import Console, JustifyMethod
from rich.text import Text

from ..reports.pages import Section, Table


def print_tables(sections: Sequence[Section]) -> None:
    console = Console(width=None if sys.stdout.isatty() else 200)
    for table in (figure for section in sections for figure in section.figures if isinstance(figure, Table)):
        shown = rich.table.Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=(0, 1, 0, 0), show_edge=False)
        for index, heading in enumerate(table.headings):
            side: JustifyMethod = "left" if index < table.text_columns else "right"
            shown.add_column(Text(heading), justify=side, overflow="fold")
        for row in table.rows:
            shown.add_row(*map(Text, row))
        console.print(Text(table.title), shown, "")
