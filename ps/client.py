"""The connecting end of a link to a server, for a controller, `status` or a test."""

import logging
import time

import zmq

from ..support.errors import InputError
from .access import Credentials, check_port
from .wire import MAX_MESSAGE_BYTES

_FAILED_HANDSHAKES = 4
_log = logging.getLogger("risfleet.controller")


def make_socket(
    context: zmq.Context[zmq.Socket[bytes]], access: Credentials, silence_s: float
) -> zmq.Socket[bytes]:
    """A DEALER that knocks on each new connection, and replaces one that has been dead for `silence_s`."""
    socket = context.socket(zmq.DEALER)
    socket.maxmsgsize = MAX_MESSAGE_BYTES
    socket.rcvhwm = 0  # With a full queue, ZeroMQ would stop reading the answers to its heartbeats.
    socket.heartbeat_ivl = round(1000 * silence_s / 4)
    socket.heartbeat_timeout = socket.handshake_ivl = round(1000 * max(silence_s, 2))
    # Together these open each new connection with an empty message, the knock, and nothing stale.
    socket.immediate = socket.probe_router = True
    socket.reconnect_ivl_max = 1000
    socket.linger = 0
    access.show(socket)
    return socket


def connect(socket: zmq.Socket[bytes], url: str) -> None:
    check_port(url)
    socket.ipv6 = "[" in url
    try:
        socket.connect(url)
    except zmq.ZMQError as error:
        problem = zmq.strerror(error.errno or 0)
        raise InputError(f"cannot connect to {url}: {problem}; give a URL such as tcp://HOST:5555") from None


class ConnectionWatch:
    """ZeroMQ keeps quiet about a refused key. This turns it into an error. Make it before connecting."""

    def __init__(self, socket: zmq.Socket[bytes], url: str, access: Credentials) -> None:
        self._events = socket.get_monitor_socket()
        self._url = url
        self._has_keys = access.secret_key is not None
        self._connected = self._ever_connected = False
        self._failures = 0
        self._first_failure_s = 0.0

    def check(self) -> None:
        """Log what has happened to the connection, and raise an `InputError` if it can never work."""
        from zmq.utils.monitor import recv_monitor_message  # It imports asyncio.

        while self._events.poll(0):
            event = recv_monitor_message(self._events)["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                self._connected = self._ever_connected = True
                _log.info("connected to %s", self._url)
            elif event == zmq.EVENT_DISCONNECTED and self._connected:
                self._connected = False
                _log.warning("lost the server at %s; trying again", self._url)
            elif event == zmq.EVENT_HANDSHAKE_FAILED_AUTH:
                raise InputError(
                    f"the server at {self._url} refused this key; it needs the matching .key file"
                )
            elif event == zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL:
                raise self._mismatch()
            elif event == zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL and not self._ever_connected:
                # A server that cannot decrypt the greeting just hangs up, as a tunnel to nowhere also does.
                self._failures += 1
                self._first_failure_s = self._first_failure_s or time.monotonic()
                if self._failures >= _FAILED_HANDSHAKES and time.monotonic() > self._first_failure_s + 3:
                    raise self._mismatch()

    def _mismatch(self) -> InputError:
        remedy = (
            "server.key may be another server's, or the server --open"
            if self._has_keys
            else "it may need --keys"
        )
        return InputError(f"{self._url} refused the handshake; {remedy}")
