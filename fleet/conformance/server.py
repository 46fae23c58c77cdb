"""Tests someone's server against docs/protocol.md, by playing every site of its scenario.

The sites return each model unchanged, so any change in what the server sends came from a reply that it
should have refused or ignored.
"""

import time
from collections.abc import Callable
from pathlib import Path

import msgpack
import numpy as np
import zmq

from ...ps import messages as m
from ...ps.access import Credentials
from ...ps.keys import read_credentials
from ...ps.wire import VERSION, ProtocolError, decode_request, encode
from ...support.checks import CheckFailed, CheckResult, Lost, NotApplicable, by_name, expect, run_checks
from ...support.seeding import random_stream
from ...support.system import allow_sockets
from ..scenario import Scenario
from .sites import PlayedSites, Reaction

_QUIET_S = 1.0


def check_server(
    scenario: Scenario,
    url: str,
    *,
    keys: Path | str | None = None,
    timeout_s: float = 60.0,
    on_result: Callable[[CheckResult], None] = lambda _: None,
) -> list[CheckResult]:
    """Test a newly started server of `scenario` at `url`. This uses up its run, which needs 50 rounds."""
    allow_sockets(0, len(scenario.site))
    passes = [read_credentials(None if keys is None else Path(keys), name) for name in scenario.names]
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    context.max_sockets = len(passes) + 32
    try:
        c = _Checks(PlayedSites(context, url, scenario, passes, timeout_s))
        joining = (
            c.knock,
            c.malformed_messages,
            c.other_version,
            c.unknown_site,
            c.unknown_key,
            c.borrowed_key,
        )
        replies = c.not_finite, c.wrong_size, c.absurd_size, c.stale_reply, c.repeated_reply
        return run_checks(
            by_name(*joining, c.rounds, *replies, c.ping, c.misfit, c.rejoining, c.finish),
            on_result,
            ProtocolError,
        )
    finally:
        context.destroy(linger=0)


class _Checks:
    def __init__(self, sites: PlayedSites) -> None:
        self._sites = sites
        self._description = sites.controllers[0].data.description

    def _answer_to(self, payload: bytes) -> str:
        """The error with which the server turns away a new connection that describes itself by `payload`."""
        with self._sites.greeted(self._sites.passes[0]) as socket:
            socket.send(payload)
            expect(socket.poll(round(1000 * self._sites.timeout_s)), "it sent no stop")
            _, answer = decode_request(socket.recv())
        if not (isinstance(answer, m.Stop) and answer.error):
            raise CheckFailed(f"it sent {answer.kind} where a stop with an error was due")
        return answer.error

    def knock(self) -> str:
        self._sites.greeted(self._sites.passes[0]).close()
        return "a knock is answered with describe"

    def malformed_messages(self) -> str:
        rng = random_stream(0, "conformance")
        with self._sites.greeted(self._sites.passes[0]) as socket:
            for junk in (b"\xc1", b"\x91" * 2000, b"\xdd\xff\xff\xff\xff", *map(rng.bytes, range(1, 40))):
                socket.send(junk)
            socket.close(1000)
        time.sleep(_QUIET_S / 4)
        self.knock()
        return "it still answers after malformed messages"

    def other_version(self) -> str:
        return self._answer_to(msgpack.packb([VERSION + 1, 0, {"kind": "description"}]))

    def unknown_site(self) -> str:
        return self._answer_to(encode(0, self._description.model_copy(update={"site": "no/such/site"})))

    def unknown_key(self) -> str:
        if (server_key := self._sites.passes[0].server_key) is None:
            raise NotApplicable("only with --keys")
        for access in (Credentials(secret_key=zmq.curve_keypair()[1], server_key=server_key), Credentials()):
            with self._sites.connected(access) as socket:
                expect(not socket.poll(round(1000 * _QUIET_S)), "it talks to a connection with no known key")
        return "a new key and no key both get nothing"

    def borrowed_key(self) -> str:
        if self._sites.passes[0].server_key is None or len(self._sites.passes) < 2:
            raise NotApplicable("only with --keys and two sites")
        return self._answer_to(encode(0, self._sites.controllers[1].data.description))

    def rounds(self) -> str:
        self._sites.join()
        self._sites.play_rounds(2)
        return f"it prepared the sites, and sends {len(self._sites.weights):,} weights a round"

    def _unmoved_by(self, reaction: Reaction, what: str) -> str:
        self._sites.play_rounds(2, reaction)
        before, after = self._sites.first_weights, self._sites.weights
        self._sites.first_weights = after
        if after.shape != before.shape or not np.isfinite(after).all():
            raise Lost(f"{what} spoilt the model")
        expect(np.allclose(after, before, rtol=1e-3, atol=1e-4), f"{what} changed the model")
        return f"{what} left the model as it was"

    def _with_weights(self, change: Callable[[m.Vector], m.Vector], what: str) -> str:
        return self._unmoved_by(lambda exchange, update: [encode(exchange, _changed(update, change))], what)

    def not_finite(self) -> str:
        return self._with_weights(lambda weights: weights * np.nan, "an update of NaNs")

    def wrong_size(self) -> str:
        return self._with_weights(lambda weights: weights[:1] + 1, "an update of one weight")

    def absurd_size(self) -> str:
        return self._with_weights(lambda weights: weights * 1e6, "an update a million times too large")

    def stale_reply(self) -> str:
        return self._unmoved_by(
            lambda exchange, update: [encode(exchange - 1, _changed(update)), encode(exchange, update)],
            "a reply to an earlier exchange",
        )

    def repeated_reply(self) -> str:
        return self._unmoved_by(
            lambda exchange, update: [encode(exchange, update), encode(exchange, _changed(update))],
            "a second reply to one request",
        )

    def ping(self) -> str:
        return f"a ping came after {self._sites.await_ping():.1f} s"

    def misfit(self) -> str:
        names = tuple(f"odd {name}"[:256] for name in self._description.pattern_names)
        return self._answer_to(encode(0, self._description.model_copy(update={"pattern_names": names})))

    def rejoining(self) -> str:
        self._sites.rejoin()
        return "a site that came back was prepared again"

    def finish(self) -> str:
        return f"it ended with {', '.join(self._sites.play_to_the_end())}"


def _changed(
    update: m.Update, change: Callable[[m.Vector], m.Vector] = lambda weights: weights * 1.1
) -> m.Update:
    return update.model_copy(update={"weights": np.asarray(change(update.weights), np.float32)})
