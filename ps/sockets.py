"""The ZeroMQ shell round the coordinator."""

import threading
import time
from collections import deque
from collections.abc import Callable
from types import TracebackType
from typing import Self, TypeVar

import zmq

from ..support.errors import InputError
from .access import Gate
from .coordinator import Coordinator, Outgoing
from .wire import MAX_MESSAGE_BYTES

_TICK_S = 0.05
_LONGEST_STEP_S = 5.0
_QUEUED_MESSAGES = 16
_FAREWELL_MS = 1000
_Result = TypeVar("_Result")


def configure(socket: "zmq.Socket[bytes]", silence_s: float) -> None:
    """Options for both ends. ZeroMQ's own thread sends the heartbeats, so they go on during local work."""
    socket.maxmsgsize = MAX_MESSAGE_BYTES
    socket.rcvhwm = _QUEUED_MESSAGES
    socket.heartbeat_ivl = round(1000 * silence_s / 4)
    socket.heartbeat_timeout = round(1000 * silence_s * 3 / 4)
    socket.linger = 0


class ServerSocket:
    """A bound ROUTER socket that admits only those whom `gate` knows."""

    def __init__(self, url: str, gate: Gate, site_count: int, silence_s: float) -> None:
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._gate = gate
        self._served_s = self._clock_read_s = 0.0
        authenticator = self._context.socket(zmq.REP)
        authenticator.bind("inproc://zeromq.zap.01")
        threading.Thread(target=gate.answer_forever, args=(authenticator,), daemon=True).start()
        self._socket = self._context.socket(zmq.ROUTER)
        configure(self._socket, silence_s)
        self._socket.router_mandatory = True
        self._socket.backlog = site_count + 128
        self._socket.rcvtimeo = round(1000 * _TICK_S)
        self._socket.ipv6 = "[" in url
        gate.guard(self._socket)
        try:
            self._socket.bind(url)
        except zmq.ZMQError as error:
            self._close(0)
            raise InputError(f"cannot listen on {url}: {zmq.strerror(error.errno or 0)}") from None
        self.url: str = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        self._close(_FAREWELL_MS)

    def _close(self, linger_ms: int) -> None:
        self._socket.close(linger_ms)
        self._context.term()

    def _now_s(self) -> float:
        """Time served. A pause of the server, such as Ctrl-Z or a laptop's sleep, uses up no deadline."""
        earlier_s, self._clock_read_s = self._clock_read_s, time.monotonic()
        self._served_s += min(self._clock_read_s - earlier_s, _LONGEST_STEP_S)
        return self._served_s

    def serve(self, coordinator: Coordinator[_Result], on_tick: Callable[[], None]) -> _Result:
        """Run the coordinator to its result. `on_tick` is called often, and may raise to end the run."""
        socket, next_tick_s = self._socket, 0.0
        self._clock_read_s = time.monotonic()
        while coordinator.result is None:
            try:
                peer = socket.recv()
            except zmq.Again:
                pass
            else:
                frame = socket.recv(copy=False)
                while frame.more:  # The protocol has one frame to a message.
                    frame = socket.recv(copy=False)
                user = None if peer in coordinator.roster.by_peer else self._gate.user(frame)
                self.send(coordinator.receive(peer, user, frame.bytes, self._now_s()), coordinator)
            if (now_s := self._now_s()) >= next_tick_s:
                next_tick_s = now_s + _TICK_S
                on_tick()
                self.send(coordinator.tick(now_s), coordinator)
        return coordinator.result

    def send(self, outgoing: Outgoing, coordinator: Coordinator[_Result] | None = None) -> None:
        """Send without blocking, and tell `coordinator` of each peer that cannot be reached."""
        queue = deque(outgoing)
        while queue:
            peer, payload = queue.popleft()
            try:
                self._socket.send(peer, zmq.SNDMORE | zmq.DONTWAIT)
                self._socket.send(payload, zmq.DONTWAIT)
            except zmq.Again:
                pass  # Its queue is full of pings that it has had no time to read.
            except zmq.ZMQError:
                if coordinator:
                    queue += coordinator.lose(peer, self._now_s())
