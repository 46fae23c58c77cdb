"""Counts finished work on stderr: a bar on a terminal, and about ten lines in a log."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

_LINES_IN_A_LOG = 10


@contextmanager
def progress_bar(things: str) -> Iterator[Callable[..., None]]:
    """Gives `show(done, total, detail="")`. It draws without a thread, so workers can still be forked."""
    console = Console(stderr=True)
    columns = things, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns,
        TextColumn("{task.description}", markup=False),
        console=console,
        auto_refresh=False,
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        task = progress.add_task("", total=None)

        def show(done: int, total: int, detail: str = "") -> None:
            progress.update(task, completed=done, total=total, description=detail, refresh=True)
            if not console.is_terminal and done * _LINES_IN_A_LOG % total < _LINES_IN_A_LOG:
                line = f"{done} of {total} {things} done" + f", {detail}" * bool(detail)
                print(line, file=sys.stderr, flush=True)

        yield show
