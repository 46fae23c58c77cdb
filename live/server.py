"""The server of an operating fleet: it hears the sites, shows them, and trains when one asks."""

import gc
import json
import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..fleet.hosts.serve import Recorder
from ..fleet.scenario import Scenario
from ..ps.access import STATUS_USER, Authenticator
from ..ps.links import Throttle
from ..ps.roster import Roster
from ..ps.sockets import MAX_REPORTS_PER_S
from ..ps.status import Report, RunState
from ..ps.training import Observer
from ..ps.wire import ProtocolError, encode
from ..support.errors import RisfleetError
from ..support.system import Closable
from .messages import (
    EXCHANGE,
    HEALTH_EVERY_S,
    MAX_HEALTH_BYTES,
    OPERATING,
    Figures,
    Health,
    Look,
    decode_for_server,
)
from .retraining import Trainings
from .site_host import has_link
from .sockets import STATUS_QUERY, Message, OperatingSocket
from .supervisor import Event, Supervisor

_TICK_S = 0.1
_STALL_S = 1.0
_LAST_WORDS_S = 5.0
_MAX_HEALTH_PER_S = 100
_log = logging.getLogger("risfleet.server")


class _TimeIsUpError(Exception):
    """Ends a training that is under way, too."""


class LiveServer(Closable):
    """With `fast` the clock is simulated. It moves on once every site has reported, and not in a training.

    So the same seed gives the same result, however fast the machine is.
    """

    def __init__(
        self,
        scenario: Scenario,
        name: str,
        out: Path,
        url: str,
        authenticator: Authenticator,
        fast: bool = False,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> None:
        faults, names = scenario.faults, scenario.names
        steering = [site.name for site in scenario.sites() if has_link(site)] or names
        self._names = dict.fromkeys(names)
        self.supervisor = Supervisor(steering, scenario.live, faults.silence_s, faults.join_wait_s, on_event)
        self.socket = OperatingSocket(url, authenticator, len(names), self._take)
        self._scenario, self._name, self._fast = scenario, name, fast
        self._trainings = Trainings(scenario, out)
        self._run_state = RunState(0)
        self._lock = threading.RLock()
        self._reports, self._healths = Throttle(MAX_REPORTS_PER_S), Throttle(_MAX_HEALTH_PER_S)
        self._held: dict[str, tuple[bytes, Health]] = {}
        """On the simulated clock, the sites that wait for it to move on."""
        self._started_s, self._simulated_s = time.monotonic(), 0.0
        self._all_began_s: float | None = None
        self._ticked_s = self._trusted_from_s = 0.0
        self._is_finishing = False

    @property
    def now_s(self) -> float:
        return self._simulated_s if self._fast else time.monotonic() - self._started_s

    @property
    def all_have_begun(self) -> bool:
        return self._all_began_s is not None

    def close(self) -> None:
        self.socket.close()

    def run(self, duration_s: float | None, check: Callable[[], None] = lambda: None) -> None:
        """Operate until every site has steered for `duration_s`. `check` is called often, and may raise."""

        def tick() -> None:
            if self._tick(duration_s):
                raise _TimeIsUpError
            check()

        with suppress(_TimeIsUpError):
            while True:
                self.socket.receive()
                is_step = self._fast and len(self._held) == len(self.supervisor.sites)
                if is_step or time.monotonic() >= self._ticked_s + _TICK_S:
                    if is_step:
                        self._hear_all_held()
                    tick()
                    if (is_step or not self._fast) and self.supervisor.training_is_due(self.now_s):
                        self._train(tick)
                    if is_step:
                        self._release_held()

    def see_sites_off(self) -> None:
        """Tell the sites to finish, and wait a little for their last figures."""
        self._is_finishing, deadline_s = True, time.monotonic() + _LAST_WORDS_S
        self._release_held()
        views = [view for view in self.supervisor.sites.values() if self.supervisor.is_present(view)]
        while time.monotonic() < deadline_s and not all(view.health.finished for view in views):
            self.socket.receive()

    @contextmanager
    def supervising(self) -> Iterator[Supervisor]:
        with self._lock:
            yield self.supervisor

    def figures(self) -> dict[str, Any]:
        """Those of `status` for any server, and the supervisor's."""
        with self._lock:
            report, figures = self._report(), self.supervisor.figures(self.now_s)
        in_training = {site.name: site.model_dump() for site in report.sites}
        sites = [in_training[site["name"]] | site for site in figures["sites"]]
        head = {
            "name": self._name,
            "simulated_clock": self._fast,
            "round": report.round,
            "rounds": report.rounds,
        }
        return {"format": 1} | head | figures | {"sites": sites}

    def _report(self) -> Report:
        supervisor, roster = self.supervisor, self.socket.roster
        report = self._run_state.report(Roster(list(self._names)) if roster is None else roster)
        sites = report.sites
        if not supervisor.is_training:
            present = {name for name, view in supervisor.sites.items() if supervisor.is_present(view)}
            states = ({"state": "ready" if site.name in present else "absent"} for site in sites)
            sites = tuple(site.model_copy(update=state) for site, state in zip(sites, states, strict=True))
        return report.model_copy(update={"phase": OPERATING + supervisor.phase, "sites": sites})

    def _tick(self, duration_s: float | None) -> bool:
        """Whether the time is up."""
        supervisor, wall_s = self.supervisor, time.monotonic()
        if (
            wall_s > self._ticked_s + _STALL_S
        ):  # The server was busy, and what the sites said is still queued.
            self._trusted_from_s = wall_s + _STALL_S
        self._ticked_s = wall_s
        waiting = [peer for peer, _ in self._held.values()]
        self.socket.keep_waiting(waiting, self._scenario.faults.heartbeat_interval_s)
        with self._lock:
            if not self._fast and wall_s >= self._trusted_from_s:
                supervisor.tick(self.now_s)
            if self._all_began_s is None and all(
                v.health.readings or v.alarms for v in supervisor.sites.values()
            ):
                self._all_began_s = 0.0 if self._fast else self.now_s
        if supervisor.rollout and supervisor.rollout.succeeded and not supervisor.is_training:
            self._trainings.build_on_latest()
        began_s = self._all_began_s
        return began_s is not None and duration_s is not None and self.now_s >= began_s + duration_s

    def _train(self, tick: Callable[[], None]) -> None:
        models: dict[str, str] | str
        with self._lock:
            self.supervisor.training_began(self.now_s)
        try:
            scenario = self._trainings.next_scenario()
            self._run_state = RunState(scenario.training.rounds)
            models = self._trainings.hold(scenario, self.socket, Recorder(self._run_state, Observer()), tick)
        except RisfleetError as error:
            models = str(error)
        gc.collect()  # A run leaves every model in a cycle, and steering seldom sets off the collector.
        with self._lock:
            self.supervisor.training_ended(models, self.now_s)

    def _take(self, message: Message) -> None:
        peer, user, payload = message
        may_look = user in (None, STATUS_USER)
        if payload == STATUS_QUERY:
            if may_look and self._reports.allows(None, time.monotonic()):
                self.socket.send([(peer, encode(0, self._report()))])
            return
        is_paced = self._fast and not may_look
        if len(payload) > MAX_HEALTH_BYTES or not (is_paced or self._healths.allows(peer, time.monotonic())):
            return
        try:
            _, heard = decode_for_server(payload)
        except ProtocolError as error:
            _log.debug("ignored a message from %s: %s", user, error)
            return
        if isinstance(heard, Look):
            if may_look and self._reports.allows(None, time.monotonic()):
                self.socket.send([(peer, encode(EXCHANGE, Figures(text=json.dumps(self.figures()))))])
        elif heard.site in self._names and user in (None, heard.site):
            if self._fast and not self._is_finishing:
                self._held[heard.site] = peer, heard
                return
            with self._lock:
                self.supervisor.hear(heard, self.now_s)
            self._answer(peer, heard.site)

    def _answer(self, peer: bytes, site: str) -> None:
        with self._lock:
            orders = self.supervisor.orders(site).model_copy(update={"finish": self._is_finishing})
        self.socket.send([(peer, encode(EXCHANGE, orders))])

    def _hear_all_held(self) -> None:
        with self._lock:
            self._simulated_s += HEALTH_EVERY_S
            for name in self.supervisor.sites:
                self.supervisor.hear(self._held[name][1], self._simulated_s)
            self.supervisor.tick(self._simulated_s)

    def _release_held(self) -> None:
        held, self._held = self._held, {}
        for name, (peer, _) in held.items():
            self._answer(peer, name)
