"""Progress of the uplink commands, on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

_LINES_IN_A_LOG = 10


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def training_progress(title: str, episodes: int) -> Iterator[Callable[[float], None]]:
    """Gives the function to call with each episode's reward. A terminal gets a bar; a log gets ten lines."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[reward]}"),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        task = progress.add_task(title, total=episodes, reward="")

        def on_episode(reward: float) -> None:
            progress.update(task, advance=1, reward=f"reward {reward:.2f}")
            done = int(progress.tasks[0].completed)
            if not console.is_terminal and done % max(1, episodes // _LINES_IN_A_LOG) == 0:
                note(f"{title}: episode {done} of {episodes}, reward {reward:.2f}")

        yield on_episode
