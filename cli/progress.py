"""Shows long work on stderr: live on a terminal, and as plain lines anywhere else."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from ..fleet.scenario import Scenario
from ..ps.messages import Description
from ..ps.training import Observer, RoundReport
from ..support.errors import printable
from ..support.system import Closable
from .tables import site_table

_REDRAW_S = 0.2
_LINES_IN_A_LOG = 10


class Display(Closable):
    """Lines, and below them a bar. It starts no thread, which would keep workers from forking."""

    def __init__(self) -> None:
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._next_redraw_s = 0.0
        self.is_terminal = self._console.is_terminal

    @property
    def is_due(self) -> bool:
        """Whether it is time to draw again."""
        return self.is_terminal and time.monotonic() >= self._next_redraw_s

    def say(self, line: str) -> None:
        # Other hosts write some of this text, and it must not steer the terminal.
        self._console.print(Text(printable(line)), soft_wrap=True)

    def draw(self, caption: str, done: float, total: float | None, *below: RenderableType) -> None:
        if self.is_terminal:
            self._live.start()
            bar = ProgressBar(total, done, width=50)
            self._live.update(Group(Text(printable(caption)), bar, *below), refresh=True)
            self._next_redraw_s = time.monotonic() + _REDRAW_S

    def close(self) -> None:
        """Take the bar away, until the next `draw`."""
        self._live.stop()


class RunProgress(Observer, logging.Handler):
    """Shows a run's rounds, its sites and whatever is logged."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self._rounds = scenario.training.rounds
        self._sites: list[dict[str, Any]] = [{"name": name} for name in scenario.names]
        self._display = Display()
        self._round = 0
        logging.getLogger("risfleet").addHandler(self)

    def close(self) -> None:
        logging.getLogger("risfleet").removeHandler(self)
        self._display.close()
        super().close()

    def emit(self, record: logging.LogRecord) -> None:
        self._display.say(record.getMessage())

    def sites_joined(self, descriptions: Sequence[Description]) -> None:
        for description in descriptions:
            if description.notes:
                self._display.say(f"{description.site}: {'; '.join(description.notes)}")

    def phase_began(self, phase: str) -> None:
        self._draw(phase)

    def round_ended(self, report: RoundReport) -> None:
        self._round = report.state.round
        for site, score in report.scores.items():
            self._sites[site] |= score.model_dump()
        if not self._display.is_terminal:
            if report.scores or self._round == 1:
                worst = min((score.accuracy for score in report.scores.values()), default=None)
                self._display.say(
                    f"round {self._round}/{self._rounds}"
                    + f": worst accuracy {worst or 0:.1%}" * (worst is not None)
                )
        elif self._display.is_due:
            for row, dual in zip(self._sites, report.duals, strict=True):
                row["dual"] = dual
            self._draw("training")

    def _draw(self, phase: str) -> None:
        caption = f"{phase}: round {self._round} of {self._rounds}"
        self._display.draw(caption, self._round, max(self._rounds, 1), site_table(self._sites))


@contextmanager
def progress_bar(things: str) -> Iterator[Callable[..., None]]:
    """Gives `show(done, total, detail="")`. A log gets about ten lines."""
    with Display() as display:

        def show(done: int, total: int, detail: str = "") -> None:
            caption = f"{done} of {total} {things} done" + f", {detail}" * bool(detail)
            display.draw(caption, done, total)
            if not display.is_terminal and done * _LINES_IN_A_LOG % total < _LINES_IN_A_LOG:
                display.say(caption)

        yield show
