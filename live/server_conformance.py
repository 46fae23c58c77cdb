"""Tests an operating server against "Operating" in docs/protocol.md, by playing each site of its scenario."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import zmq

from ..fleet.conformance.controller import JUNK
from ..fleet.hosts.status import fleet_status
from ..fleet.scenario import Scenario
from ..fleet.workers import host_sites
from ..ps.keys import read_credentials
from ..ps.wire import ProtocolError, encode
from ..support.checks import CheckResult, Lost, NotApplicable, by_name, expect, run_checks
from ..support.errors import RisfleetError
from ..support.system import allow_sockets
from .messages import EXCHANGE, HEALTH_EVERY_S, OPERATING, PREFIX, Alarm, Health, Orders, Trial, decode_orders
from .site_host import ServerLink, connections, has_link
from .status import live_figures

_BEATS = 3


def check_live_server(
    scenario: Scenario,
    url: str,
    *,
    keys: Path | str | None = None,
    timeout_s: float = 60.0,
    on_result: Callable[[CheckResult], None] = lambda _: None,
) -> list[CheckResult]:
    """Test a newly started server of `scenario` at `url`. Its one training may take `faults.give_up_s`."""
    allow_sockets(0, 2 * len(scenario.site))
    with connections() as context:
        c = _Checks(context, scenario, url, None if keys is None else Path(keys), timeout_s)
        checks = c.orders, c.phase, c.figures, c.malformed_health, c.borrowed_key, c.first_site, c.bad_model
        return run_checks(by_name(*checks), on_result, ProtocolError, RisfleetError)


class _Checks:
    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        scenario: Scenario,
        url: str,
        keys: Path | None,
        timeout_s: float,
    ) -> None:
        self._scenario, self._url, self._keys, self._timeout_s = scenario, url, keys, timeout_s
        names = [site.name for site in scenario.sites() if has_link(site)] or scenario.names
        self._links = {
            name: ServerLink(context, read_credentials(keys, name), url, timeout_s) for name in names
        }
        self._healths = {name: Health(site=name, activity="tracking", readings=1) for name in names}
        self._asker, self._model = names[-1], ""

    def _say(self, **figures: Any) -> None:
        self._healths[self._asker] = self._healths[self._asker].model_copy(update=figures)

    def _beat(self) -> dict[str, Orders]:
        """Every site sends its health, and gets its orders."""
        orders = {}
        for name, link in self._links.items():
            link.send(self._healths[name], self._timeout_s)
            if not link.socket.poll(round(1000 * self._timeout_s)):
                raise Lost(f"no orders in {self._timeout_s:g} s; check the address, the keys and --live")
            exchange, orders[name] = decode_orders(link.socket.recv())
            expect(exchange == EXCHANGE, f"its orders have the exchange {exchange}")
        return orders

    def _takers(self, beats: int) -> Iterator[dict[str, str]]:
        for _ in range(beats):
            yield {name: orders.take for name, orders in self._beat().items() if orders.take}
            time.sleep(HEALTH_EVERY_S)

    def _shown(self) -> dict[str, Any]:
        sites = live_figures(self._url, keys=self._keys, timeout_s=self._timeout_s).get("sites", ())
        shown: dict[str, Any] = next((site for site in sites if site.get("name") == self._asker), {})
        return shown

    def orders(self) -> str:
        expect(set(self._beat().values()) == {Orders()}, "it gave a healthy site something to do")
        return "each health is answered with orders"

    def phase(self) -> str:
        phase = fleet_status(self._url, keys=self._keys, timeout_s=self._timeout_s).phase
        expect(phase.startswith(OPERATING), f"its report's phase is {phase!r}")
        return f"its report's phase is {phase!r}"

    def figures(self) -> str:
        self._say(readings=17, alarms=(Alarm(kind="link_lost", text="only a test"),))
        self._beat()
        shown = self._shown()
        self._say(alarms=())
        expect(shown.get("readings") == 17, "its figures lack the site's readings")
        expect([each.get("kind") for each in shown.get("alarms", ())] == ["link_lost"], "they lack its alarm")
        return "a look is answered with what the sites have said"

    def malformed_health(self) -> str:
        for junk in (*JUNK, PREFIX + b"\x80", encode(EXCHANGE, Health(site="no such site"))):
            self._links[self._asker].socket.send(junk)
        self._beat()
        return "it still answers after malformed messages and an unknown site"

    def borrowed_key(self) -> str:
        if self._keys is None or len(self._links) < 2:
            raise NotApplicable("only with --keys and two sites")
        name, link = next(iter(self._links.items()))
        for health in (Health(site=self._asker, readings=99), self._healths[name]):
            link.send(health, self._timeout_s)
        link.orders(self._timeout_s)
        expect(self._shown().get("readings") != 99, f"it took the word of {name} for another site's health")
        return "one site cannot report for another"

    def first_site(self) -> str:
        def train() -> None:
            group = [(site, read_credentials(self._keys, site.name)) for site in self._scenario.sites()]
            with suppress(RisfleetError):  # Then no model comes, which is the failure.
                host_sites(group, self._url, self._scenario.faults)

        threading.Thread(target=train, daemon=True).start()
        self._say(wants_training=True)
        beats = round(self._scenario.faults.give_up_s / HEALTH_EVERY_S)
        if (takers := next(filter(None, self._takers(beats)), None)) is None:
            raise Lost("a site asked for training, and none was told to take a model")
        self._model = takers.get(self._asker, "")
        self._say(
            wants_training=False, trial=Trial(model=self._model or "none", outcome="on_probation", text="")
        )
        told = {name for each in (takers, *self._takers(_BEATS)) for name in each}
        expect(
            told == {self._asker}, f"{self._asker} asked, but it told {', '.join(sorted(told))} to go first"
        )
        return "after a training, only the site that asked is told to take its model"

    def bad_model(self) -> str:
        if len(self._links) < 2 or not self._model:
            raise NotApplicable("only with two sites, after first-site")
        self._say(trial=Trial(model=self._model, outcome="went_back", text="only a test"))
        others = {name for each in self._takers(_BEATS) for name in each} - {self._asker}
        expect(not others, f"the first site went back, and yet it told {', '.join(sorted(others))} to go on")
        return "once the first site has gone back, no other gets a model"
