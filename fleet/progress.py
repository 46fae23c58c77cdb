"""Shows a run as it goes: a live table on a terminal, plain lines anywhere else."""

import logging
import time
from collections.abc import Sequence
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from ..ps.messages import Description
from ..ps.training import Observer, RoundReport
from ..support.text import printable
from .scenario import Scenario
from .tables import site_table

_REDRAW_S = 0.2


class Progress(Observer, logging.Handler):
    """Draws from the server's own thread, since a second thread would keep the launcher from forking."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self._rounds = scenario.training.rounds
        self._sites: list[dict[str, Any]] = [{"name": name} for name in scenario.names]
        self._console = Console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._round = 0
        self._next_redraw_s = 0.0
        logging.getLogger("risfleet").addHandler(self)

    def close(self) -> None:
        logging.getLogger("risfleet").removeHandler(self)
        self._live.stop()
        super().close()

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())

    def sites_joined(self, descriptions: Sequence[Description]) -> None:
        for description in descriptions:
            if description.notes:
                self._say(f"{description.site}: {'; '.join(description.notes)}")
        if self._console.is_terminal:
            self._live.start()

    def phase_began(self, phase: str) -> None:
        self._draw(phase)

    def round_ended(self, report: RoundReport) -> None:
        self._round = report.state.round
        for site, score in report.scores.items():
            self._sites[site] |= score.model_dump()
        if not self._live.is_started:
            if report.scores or self._round == 1:
                worst = min((score.accuracy for score in report.scores.values()), default=None)
                self._say(
                    f"round {self._round}/{self._rounds}"
                    + f": worst accuracy {worst or 0:.1%}" * (worst is not None)
                )
        elif time.monotonic() >= self._next_redraw_s:
            for row, dual in zip(self._sites, report.duals, strict=True):
                row["dual"] = dual
            self._draw("training")
            self._next_redraw_s = time.monotonic() + _REDRAW_S

    def _say(self, line: str) -> None:
        # Controllers write some of this text, and it must not steer the terminal.
        self._console.print(Text(printable(line)), soft_wrap=True)

    def _draw(self, phase: str) -> None:
        if self._live.is_started:
            heading = Text(f"{phase}: round {self._round} of {self._rounds}")
            bar = ProgressBar(max(self._rounds, 1), self._round, width=50)
            self._live.update(Group(heading, bar, site_table(self._sites)), refresh=True)
