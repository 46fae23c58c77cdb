"""Tests an operating controller against "Operating" in docs/protocol.md, by playing its server."""

import time
from collections.abc import Callable
from pathlib import Path

from ..fleet.conformance.controller import JUNK, keyholders
from ..ps.access import Authenticator
from ..ps.sockets import ServerSocket
from ..ps.wire import ProtocolError, encode
from ..support.checks import CheckFailed, CheckResult, Lost, by_name, expect, run_checks
from .messages import EXCHANGE, MAX_HEALTH_BYTES, PREFIX, Health, Orders, decode_for_server

_BEATS = 4
_NO_SUCH_MODEL = "m-00000000"


def check_live_controller(
    url: str,
    *,
    keys: Path | str | None = None,
    timeout_s: float = 60.0,
    on_listening: Callable[[str], None] = lambda _: None,
    on_result: Callable[[CheckResult], None] = lambda _: None,
) -> list[CheckResult]:
    """Listen on `url`, and test the first site that sends its health. It keeps the model that it has."""
    c = _Checks(url, keyholders(keys), timeout_s)
    try:
        on_listening(c.socket.url)
        checks = c.health, c.steering, c.untried_model, c.stale_rollback, c.malformed_orders, c.lost_server
        return run_checks(by_name(*checks), on_result, ProtocolError)
    finally:
        c.socket.close()


class _Checks:
    def __init__(self, url: str, authenticator: Authenticator, timeout_s: float) -> None:
        self.socket = ServerSocket(url, authenticator, 2)
        self._authenticator, self._timeout_s = authenticator, timeout_s
        self._knocked: set[bytes] = set()
        self._site: str | None = None
        self._peer = b""

    def _hear(self, answer: Orders | None = None) -> Health:
        deadline_s = time.monotonic() + self._timeout_s
        while time.monotonic() < deadline_s:
            peer, user, payload = self.socket.receive() or (b"", None, b"?")
            if not payload:
                self._knocked.add(peer)
            if not payload.startswith(PREFIX) or not isinstance(
                health := decode_for_server(payload)[1], Health
            ):
                continue
            if health.site == (self._site or health.site):
                self._site, self._peer = health.site, peer
                expect(peer not in self._knocked, "it knocked on the connection that carries its health")
                expect(user in (None, health.site), f"it is {health.site!r}, with the key of {user}")
                expect(len(payload) <= MAX_HEALTH_BYTES, f"its health has {len(payload):,} bytes")
                self.socket.send([(peer, encode(EXCHANGE, answer or Orders()))])
                return health
        raise Lost(f"no health in {self._timeout_s:g} s; is it steering?")

    def _until(
        self, condition: Callable[[Health], object], complaint: str, answer: Orders | None = None
    ) -> Health:
        deadline_s = time.monotonic() + self._timeout_s
        while not condition(health := self._hear(answer)):
            expect(time.monotonic() < deadline_s, complaint)
        return health

    def health(self) -> str:
        try:
            health = self._hear()
        except (CheckFailed, ProtocolError) as error:
            raise Lost(str(error)) from error
        return f"site {health.site!r} reports, with model {health.model}"

    def steering(self) -> str:
        before = self._hear()
        self._until(
            lambda now: now.readings > before.readings and now.time_s > before.time_s, "it takes no reading"
        )
        return "its readings and its time go on"

    def untried_model(self) -> str:
        before = self._hear()
        after = self._until(
            lambda now: now.trial and now.trial.model == _NO_SUCH_MODEL,
            "it gave no verdict on a model that it was told to take",
            Orders(take=_NO_SUCH_MODEL),
        )
        expect(
            after.trial and after.trial.outcome == "refused", "it did not refuse a model that it never tried"
        )
        expect(after.model == before.model, f"it went from model {before.model} to {after.model}")
        return "it refuses a model that it has not tried"

    def stale_rollback(self) -> str:
        models = {self._hear(Orders(leave=_NO_SUCH_MODEL)).model for _ in range(_BEATS)}
        expect(len(models) == 1, "it left its model, though the order named another")
        return "an order to leave another model changes nothing"

    def malformed_orders(self) -> str:
        self.socket.send([(self._peer, junk) for junk in (*JUNK, PREFIX + b"\x80")])
        self._hear()
        self.steering()
        return "it steers on after malformed messages"

    def lost_server(self) -> str:
        before = self._hear()
        self.socket.close()
        self.socket = ServerSocket(self.socket.url, self._authenticator, 2)
        self._knocked.clear()
        expect(self._hear().readings >= before.readings, "it started anew when the server went away")
        self.steering()
        return "it steered on, and reported again once the server was back"
