"""`serve`: a parameter server for controllers on other hosts."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ...ps.access import Gate
from ...ps.keys import read_gate
from ...ps.messages import Description
from ...ps.sockets import ServerSocket
from ...ps.status import Standing
from ...ps.training import Observer, RoundReport
from ...support.errors import RisfleetError
from ..descriptors import allow_sockets
from ..run_folder import RunFolder
from ..run_lock import only_writer
from ..scenario import Scenario
from ..server import train_fleet
from ..summary import Summary

_log = logging.getLogger("risfleet.server")


def serve(
    scenario: Scenario,
    url: str,
    out: Path | str,
    *,
    keys: Path | str | None,
    resume: bool = False,
    observer: Observer | None = None,
) -> Summary:
    """Train the controllers that connect to `url`, write the run folder `out`, and return the summary.

    `keys` is a folder from `make_keys`. With None the server is open, and `url` must stay on this machine.
    It reads no site's data. Rounds go on while a quorum answers; `[faults]` sets that and the deadlines.
    """
    names = scenario.names
    gate = Gate() if keys is None else read_gate(Path(keys), names)
    allow_sockets(len(names))
    standing = Standing(scenario.training.rounds)
    with ServerSocket(url, gate, len(names), standing) as socket, only_writer(Path(out)):
        folder = RunFolder(Path(out), scenario, resume, _Recorder(standing, observer or Observer()))
        standing.round = folder.checkpoint.round if folder.checkpoint else 0
        _log.info("listening on %s for %d sites", socket.url, len(names))
        try:
            summary = train_fleet(scenario, folder, socket, False, lambda: None)
        except RisfleetError:
            socket.see_off()
            raise
        socket.see_off()
        return summary


class _Recorder(Observer):
    """Notes a run's standing, and passes its progress on."""

    def __init__(self, standing: Standing, observer: Observer) -> None:
        self._standing = standing
        self._observer = observer

    def sites_joined(self, descriptions: Sequence[Description]) -> None:
        self._observer.sites_joined(descriptions)

    def phase_began(self, phase: str) -> None:
        self._standing.phase = phase
        self._observer.phase_began(phase)

    def round_ended(self, report: RoundReport) -> None:
        standing = self._standing
        standing.round, standing.last_turns = report.state.round, report.state.last_turns
        standing.duals = report.duals.tolist()
        standing.accuracies |= {site: score.accuracy for site, score in report.scores.items()}
        self._observer.round_ended(report)
