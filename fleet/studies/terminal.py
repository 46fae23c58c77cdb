"""A comparison's progress and tables on the terminal. Cells are `Text`, and so never read as markup."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import rich.table
from rich import box
from rich.console import Console, JustifyMethod
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from ..reports.pages import Section, Table

_LINES_IN_A_LOG = 10


@contextmanager
def trial_progress() -> Iterator[Callable[[int, int], None]]:
    """A terminal gets a bar, drawn without a thread so that workers can still be forked. A log gets lines."""
    console = Console(stderr=True)
    columns = ("runs", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as progress:
        task = progress.add_task("", total=None)

        def on_progress(done: int, total: int) -> None:
            progress.update(task, completed=done, total=total, refresh=True)
            if not console.is_terminal and done % max(total // _LINES_IN_A_LOG, 1) == 0:
                print(f"{done} of {total} runs done", file=sys.stderr, flush=True)

        yield on_progress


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
