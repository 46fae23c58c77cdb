"""The ZeroMQ shell round controllers. One process can host many, each with a socket of its own."""

import contextlib
import threading
import time
from collections.abc import Iterable, Mapping

import zmq

from ..ps.access import Credentials
from ..ps.client import ConnectionWatch, connect, make_socket
from ..ps.messages import Busy
from ..ps.pieces import reply_messages
from ..ps.settings import FaultSettings
from ..ps.wire import encode
from ..support.errors import RisfleetError
from ..support.system import keep_freed_memory, wait_turn_when_woken
from .controller import Controller

_POLL_MS = 200
_LAST_WORDS_MS = 100


def serve_controllers(
    controllers: Mapping[Controller, Credentials],
    url: str,
    faults: FaultSettings,
    *,
    watched: bool = False,
    beside_server: bool = False,
) -> None:
    """Answer the server until it has stopped every controller. A lost connection is made again.

    With `watched`, changes of the connection are logged, and a refused key is an error at once. With
    `beside_server`, the calling thread lets the server send all its requests before it starts on one.
    """
    keep_freed_memory()
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    context.max_sockets = len(controllers) * (1 + 2 * watched) + 16
    try:
        running, watches = {}, []
        for controller, access in controllers.items():
            socket = make_socket(context, access, faults.silence_s)
            socket.sndhwm = 0  # One reply may be thousands of pieces.
            running[socket] = controller
            if watched:
                watches.append(ConnectionWatch(socket, url, access))
            connect(socket, url)
        with contextlib.closing(_Heartbeat(running, faults.heartbeat_interval_s)) as heartbeat:
            if beside_server:  # Only now, or ZeroMQ's own thread would inherit it.
                wait_turn_when_woken()
            if not _answer(running, heartbeat, watches, faults.give_up_s):
                raise RisfleetError(
                    f"heard nothing from {url} for {faults.give_up_s:g} s; check the address and the server"
                )
    finally:
        context.destroy(linger=0)


def _answer(
    running: dict[zmq.Socket[bytes], Controller],
    heartbeat: _Heartbeat,
    watches: list[ConnectionWatch],
    give_up_s: float,
) -> bool:
    """Whether every controller was stopped before the server fell silent."""
    poller = zmq.Poller()
    for socket in running:
        poller.register(socket, zmq.POLLIN)
    silent_s = next_check_s = 0.0
    while running and silent_s <= give_up_s:
        with heartbeat.lock:
            heartbeat.working_since_s = None
            ready = poller.poll(_POLL_MS)
            requests = [(socket, socket.recv_multipart()) for socket, _ in ready]
            heartbeat.working_since_s = time.monotonic()
            heartbeat.note_requests(requests)
        if not ready and all(controller.stop for controller in running.values()):
            return True  # Another thread has ended their part.
        silent_s = 0.0 if ready else silent_s + _POLL_MS / 1000
        for socket, frames in requests:
            controller = running[socket]
            reply = controller.handle(b"".join(frames), came_whole=len(frames) == 1)
            with heartbeat.lock:
                if reply:
                    _send(socket, reply, in_pieces=len(frames) > 1)
                if controller.stop:
                    poller.unregister(socket)
                    del running[socket]
                    socket.close(_LAST_WORDS_MS)
        if watches and running and time.monotonic() >= next_check_s:
            next_check_s = time.monotonic() + _POLL_MS / 1000
            for watch in watches:
                watch.check()
    return not running


def _send(socket: zmq.Socket[bytes], payload: bytes, in_pieces: bool = False) -> None:
    # Without the connection the request is void; the server asks anew after a knock.
    with contextlib.suppress(zmq.Again):
        if in_pieces:
            for frames in reply_messages(payload):
                socket.send_multipart(frames, zmq.DONTWAIT)
        else:
            socket.send(payload, zmq.DONTWAIT)


class _Heartbeat:
    """Says `busy` on every socket during long work. Sockets are not thread-safe: use them under `lock`."""

    def __init__(self, sockets: Iterable[zmq.Socket[bytes]], interval_s: float) -> None:
        self.lock = threading.Lock()
        self.working_since_s: float | None = None
        self._sockets = sockets
        self._interval_s = interval_s
        self._heard_s: dict[zmq.Socket[bytes], float] = {}
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._beat, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def note_requests(self, requests: Iterable[tuple[zmq.Socket[bytes], list[bytes]]]) -> None:
        """Call it after each poll. Pings that stay away may be queued behind a large request."""
        now_s = time.monotonic()
        self._heard_s.update((socket, now_s) for socket, frames in requests if len(frames) > 1)
        for socket, heard_s in self._heard_s.items():
            if now_s - heard_s > 1.5 * self._interval_s and not socket.closed:
                self._heard_s[socket] = now_s
                _send(socket, encode(0, Busy()))

    def _beat(self) -> None:
        busy = encode(0, Busy())
        while not self._closed.wait(self._interval_s):
            since_s = self.working_since_s
            if since_s is not None and time.monotonic() - since_s > self._interval_s / 2:
                with self.lock:
                    for socket in self._sockets:
                        _send(socket, busy)
