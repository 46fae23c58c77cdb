"""Every site of a scenario, played against a server under test. Each request is held to the protocol."""

import time
from collections.abc import Callable, Sequence

import numpy as np
import zmq

from ...controller.controller import Controller
from ...ps import messages as m
from ...ps.access import Credentials
from ...ps.client import connect, make_socket
from ...ps.wire import ProtocolError, decode_request, encode
from ...support.arrays import Floats
from ...support.checks import Lost, expect
from ...support.errors import RisfleetError
from ..scenario import Scenario

Reaction = Callable[[int, m.Update], list[bytes]]
"""What to send, given a `train`'s exchange number and the proper reply."""

_PING_WAIT_S = 3.0


class PlayedSites:
    def __init__(
        self,
        context: zmq.Context[zmq.Socket[bytes]],
        url: str,
        scenario: Scenario,
        passes: Sequence[Credentials],
        timeout_s: float,
    ) -> None:
        self.controllers = [Controller(site) for site in scenario.sites()]
        self.passes = passes
        self.timeout_s = timeout_s
        self.first_weights: Floats = np.empty(0, np.float32)
        self.weights = self.first_weights
        """Those of the latest `train`."""
        self._context = context
        self._url = url
        self._poller = zmq.Poller()
        self._sites: dict[zmq.Socket[bytes], int] = {}
        self._prepared: set[int] = set()
        self._held: list[tuple[zmq.Socket[bytes], int, m.Request]] = []
        """Requests that have come and are not answered yet."""
        self._reaction: Reaction | None = None
        self._suspects: set[int] = set()
        """Sites whose last update was bad. They behave next, since a server may dismiss repeat offenders."""
        self._round = self._pings = 0
        self._after_rounds: list[str] = []

    def connected(self, access: Credentials) -> zmq.Socket[bytes]:
        socket = make_socket(self._context, access, self.timeout_s)
        socket.sndtimeo = round(1000 * self.timeout_s)
        connect(socket, self._url)
        return socket

    def greeted(self, access: Credentials) -> zmq.Socket[bytes]:
        """A new connection that has been asked to describe itself."""
        socket = self.connected(access)
        if not socket.poll(round(1000 * self.timeout_s)):
            raise Lost(f"no answer to a knock in {self.timeout_s:g} s; check the address and the keys")
        exchange, request = decode_request(socket.recv())
        if (exchange, request.kind) != (0, "describe"):
            raise Lost(f"it answered a knock with {request.kind} and exchange {exchange}")
        return socket

    def join(self) -> None:
        for site in range(len(self.controllers)):
            self._join(site)

    def rejoin(self) -> None:
        socket, site = next(iter(self._sites.items()))
        self._leave(socket)
        self._prepared.discard(site)
        self._join(site)
        while site not in self._prepared:
            self._answer_one()

    def play_rounds(self, count: int, reaction: Reaction | None = None) -> None:
        """Answer the next `train` by `reaction`, and go on for `count` more rounds."""
        self._reaction = reaction
        while self._reaction or not self._round:
            self._answer_one()
        last = self._round + count
        while self._round < last:
            self._answer_one()

    def await_ping(self) -> float:
        """Hold back every reply until a ping comes."""
        pings, started_s = self._pings, time.monotonic()
        while self._pings == pings:
            expect(time.monotonic() < started_s + _PING_WAIT_S, f"no ping in {_PING_WAIT_S:g} s")
            self._read(100)
        return time.monotonic() - started_s

    def play_to_the_end(self) -> list[str]:
        """The kinds of request from `tune` on."""
        while self._sites:
            self._answer_one(may_finish=True)
        expect({"tune", "evaluate"} <= set(self._after_rounds), "it stopped without tune and evaluate")
        return list(dict.fromkeys(self._after_rounds))

    def _join(self, site: int) -> None:
        socket = self.greeted(self.passes[site])
        socket.send(encode(0, self.controllers[site].data.description))
        self._sites[socket] = site
        self._poller.register(socket, zmq.POLLIN)

    def _leave(self, socket: zmq.Socket[bytes]) -> None:
        self._held = [held for held in self._held if held[0] is not socket]
        self._poller.unregister(socket)
        del self._sites[socket]
        socket.close()

    def _read(self, timeout_ms: int) -> None:
        for socket, _ in self._poller.poll(timeout_ms):
            try:
                exchange, request = decode_request(socket.recv())
            except ProtocolError as error:
                raise Lost(f"it sent a bad message: {error}") from error
            if isinstance(request, m.Ping):
                self._pings += 1
            else:
                self._held.append((socket, exchange, request))

    def _answer_one(self, may_finish: bool = False) -> None:
        deadline_s = time.monotonic() + self.timeout_s
        while not self._held:
            if time.monotonic() > deadline_s:
                raise Lost(f"no request in {self.timeout_s:g} s")
            self._read(100)
        socket, exchange, request = self._held.pop(0)
        site = self._sites[socket]
        if isinstance(request, m.Stop) and request.error:
            raise Lost(f"it stopped site {self.controllers[site].site.name}: {request.error}")
        if self._after_rounds or isinstance(request, m.Tune | m.Stop):
            if not may_finish:
                raise Lost("its run ended before the checks did; give it at least 50 rounds")
            self._after_rounds.append(request.kind)
        if isinstance(request, m.Prepare):
            self._prepared.add(site)
        elif site not in self._prepared and not isinstance(request, m.Survey | m.Describe | m.Stop):
            raise Lost(f"it sent {request.kind} before prepare")

        reply = self._reply(site, request)
        try:
            if reply is None:
                self._leave(socket)
            elif self._reaction and isinstance(reply, m.Update) and site not in self._suspects:
                for payload in self._reaction(exchange, reply):
                    socket.send(payload)
                self._reaction = None
                self._suspects.add(site)
            else:
                if isinstance(reply, m.Update):
                    self._suspects.discard(site)
                socket.send(encode(exchange, reply))
        except zmq.Again:
            raise Lost("it dropped the connection") from None

    def _reply(self, site: int, request: m.Request) -> m.Reply | None:
        if isinstance(request, m.Train):
            self._round, self.weights = request.round, request.weights
            if not len(self.first_weights):
                self.first_weights = request.weights
            if not np.isfinite(request.weights).all():
                raise Lost("it sent weights that are not finite")
            request = request.model_copy(update={"step": 0.0})
        try:
            return self.controllers[site].answer(request)
        except RisfleetError as error:
            raise Lost(f"its {request.kind} cannot be served: {error}") from error
