"""The ZeroMQ shell round the coordinator."""

import threading
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import zmq

from ..support.errors import InputError
from ..support.system import Closable
from .access import STATUS_USER, Authenticator, check_port, numeric_localhost, stays_on_this_machine
from .coordinator import Coordinator
from .links import Outgoing, Throttle
from .messages import Busy, Ping
from .pieces import Assembly, request_frames
from .roster import Roster
from .status import RunState, Status
from .wire import MAX_MESSAGE_BYTES, encode

MAX_REPORTS_PER_S = 10
_TICK_S = 0.05
_LONGEST_STEP_S = 5.0
_QUEUED_IN, _QUEUED_OUT = 16, 128
_FAREWELL_MS = 1000
_SEE_OFF_S = 3.0
_ADDRESS_FLAGS = int(zmq.SNDMORE | zmq.DONTWAIT)


class ServerSocket(Closable):
    """A bound ROUTER socket that admits whom `authenticator` knows. Given `run_state`, it reports status."""

    def __init__(
        self, url: str, authenticator: Authenticator, site_count: int, run_state: RunState | None = None
    ) -> None:
        check_port(url)
        if authenticator.sites is None and not stays_on_this_machine(url):
            raise InputError(
                f"--open lets anyone join, so it needs tcp://127.0.0.1:PORT or ipc://PATH, not {url}; "
                "for other hosts, make keys with `risfleet keys` and give --keys"
            )
        path = Path(url.removeprefix("ipc://"))
        if url.startswith("ipc://") and path.exists() and not path.is_socket():
            raise InputError(f"cannot listen on {url}: that would delete {path}")
        self._context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
        self._authenticator = authenticator
        self._run_state = run_state
        self._roster: Roster | None = None
        self._assembly = Assembly()
        self._reports = Throttle(MAX_REPORTS_PER_S)
        self._served_s = self._clock_read_s = 0.0
        if authenticator.sites is not None:
            zap_handler = self._context.socket(zmq.REP)
            zap_handler.bind("inproc://zeromq.zap.01")
            threading.Thread(target=authenticator.answer_forever, args=(zap_handler,), daemon=True).start()
        # No ZMTP heartbeats from this end: libzmq 4.3.5 aborts if one falls due after a peer has filled its
        # queue and reset its connection. The coordinator has heartbeats of its own.
        self._socket = self._context.socket(zmq.ROUTER)
        self._socket.maxmsgsize = MAX_MESSAGE_BYTES
        self._socket.rcvhwm, self._socket.sndhwm = _QUEUED_IN, _QUEUED_OUT
        self._socket.router_mandatory = True
        self._socket.backlog = site_count + 128
        self._socket.rcvtimeo = round(1000 * _TICK_S)
        self._socket.ipv6 = "[" in url
        authenticator.guard(self._socket)
        try:
            self._socket.bind(numeric_localhost(url))
        except zmq.ZMQError as error:
            self.close(0)
            hint = "; give an address such as tcp://0.0.0.0:5555" * (error.errno != zmq.EADDRINUSE)
            raise InputError(f"cannot listen on {url}: {zmq.strerror(error.errno or 0)}{hint}") from None
        self.url: str = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def close(self, linger_ms: int = _FAREWELL_MS) -> None:
        self._socket.close(linger_ms)
        self._context.term()

    def _now_s(self) -> float:
        """Time served. A pause of the server, such as Ctrl-Z or a laptop's sleep, uses up no deadline."""
        earlier_s, self._clock_read_s = self._clock_read_s, time.monotonic()
        self._served_s += min(self._clock_read_s - earlier_s, _LONGEST_STEP_S)
        return self._served_s

    def serve[Result](self, coordinator: Coordinator[Result], on_tick: Callable[[], None]) -> Result:
        """Run the coordinator to its result. `on_tick` is called often, and may raise to end the run."""
        next_tick_s, status_query = 0.0, encode(0, Status())
        self._roster, self._clock_read_s = coordinator.roster, time.monotonic()
        while coordinator.result is None:
            if message := self.receive():
                peer, user, payload = message
                if payload == status_query and user in (None, STATUS_USER):
                    self._report(peer)
                elif user != STATUS_USER:
                    self.send(coordinator.receive(peer, user, payload, self._now_s()), coordinator)
            if (now_s := self._now_s()) >= next_tick_s:
                next_tick_s = now_s + _TICK_S
                on_tick()
                self._assembly.keep_only(coordinator.roster.by_peer)
                self.send(coordinator.tick(now_s), coordinator)
        return coordinator.result

    def receive(self) -> tuple[bytes, str | None, bytes] | None:
        """The next message's peer, the site of that peer's key, and its bytes; or None after a short wait."""
        try:
            peer = self._socket.recv()
        except zmq.Again:
            return None
        first = frame = self._socket.recv(copy=False)
        while frame.more:  # Only a piece of a reply has two frames, and nothing has more.
            frame = self._socket.recv(copy=False)
        payload = frame.bytes
        if not payload:
            self._assembly.forget(peer)
        elif first is not frame and self._takes_pieces(peer):
            payload = self._assembly.add(peer, first.bytes, payload) or encode(0, Busy())
        return peer, self._authenticator.user(frame), payload

    def _takes_pieces(self, peer: bytes) -> bool:
        link = self._roster.by_peer.get(peer) if self._roster else None
        return bool(link and link.takes_pieces)

    def send[Result](self, outgoing: Outgoing, coordinator: Coordinator[Result] | None = None) -> list[bytes]:
        """Send without blocking. Returns the peers that are gone, and tells `coordinator` of them."""
        queue, gone = deque(outgoing), []
        while queue:
            peer, payload = queue.popleft()
            try:
                self._socket.send(peer, _ADDRESS_FLAGS)
                if self._takes_pieces(peer):
                    self._socket.send_multipart(request_frames(payload), zmq.DONTWAIT)
                else:
                    self._socket.send(payload, zmq.DONTWAIT)
            except zmq.Again:
                pass  # It has long since stopped reading, and its deadlines will deal with it.
            except zmq.ZMQError:
                gone.append(peer)
                if coordinator:
                    queue += coordinator.lose(peer, self._now_s())
        return gone

    def see_off(self) -> None:
        """After the farewell, give controllers time to hang up. One that is hung up on may not read it."""
        peers = list(self._roster.by_peer) if self._roster else []
        ping, deadline_s = encode(0, Ping()), time.monotonic() + _SEE_OFF_S
        while peers and time.monotonic() < deadline_s:
            time.sleep(_TICK_S)
            while self._socket.poll(0) and time.monotonic() < deadline_s:
                self.receive()
            peers = list(set(peers) - set(self.send([(peer, ping) for peer in peers])))

    def _report(self, peer: bytes) -> None:
        if self._run_state and self._roster and self._reports.allows(None, self._now_s()):
            self.send([(peer, encode(0, self._run_state.report(self._roster)))])
