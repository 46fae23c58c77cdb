"""`serve`: a parameter server for controllers on other hosts."""

import logging
from collections.abc import Sequence
from pathlib import Path

from ...ps.access import Authenticator
from ...ps.keys import read_authenticator
from ...ps.messages import Description
from ...ps.sockets import ServerSocket
from ...ps.status import RunState
from ...ps.training import Observer, RoundReport
from ...support.errors import RisfleetError
from ...support.files import only_writer
from ...support.system import allow_sockets
from ..run_folder import RunFolder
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
    authenticator = Authenticator() if keys is None else read_authenticator(Path(keys), names)
    allow_sockets(len(names))
    run_state = RunState(scenario.training.rounds)
    with ServerSocket(url, authenticator, len(names), run_state) as socket, only_writer(Path(out)):
        folder = RunFolder(Path(out), scenario, resume, Recorder(run_state, observer or Observer()))
        run_state.round = folder.checkpoint.round if folder.checkpoint else 0
        _log.info("listening on %s for %d sites", socket.url, len(names))
        try:
            summary = train_fleet(scenario, folder, socket, False, lambda: None)
        except RisfleetError:
            socket.see_off()
            raise
        socket.see_off()
        return summary


class Recorder(Observer):
    """Notes a run's state, and passes its progress on."""

    def __init__(self, run_state: RunState, observer: Observer) -> None:
        self._run_state = run_state
        self._observer = observer

    def sites_joined(self, descriptions: Sequence[Description]) -> None:
        self._observer.sites_joined(descriptions)

    def phase_began(self, phase: str) -> None:
        self._run_state.phase = phase
        self._observer.phase_began(phase)

    def round_ended(self, report: RoundReport) -> None:
        run_state = self._run_state
        run_state.round, run_state.last_turns = report.state.round, report.state.last_turns
        run_state.duals = report.duals.tolist()
        run_state.accuracies |= {site: score.accuracy for site, score in report.scores.items()}
        self._observer.round_ended(report)
