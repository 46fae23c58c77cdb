"""Who may connect: anyone on this machine, the holders of passwords, or the holders of CURVE keys."""

import contextlib
import logging
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import ip_address

import zmq
from zmq.utils import z85

from ..support.errors import InputError

STATUS_USER = "<status>"
"""Stands for the key that may look at a fleet and not join it. No site can have this name."""

_REFUSALS_LOGGED_EVERY_S = 1.0
_log = logging.getLogger("risfleet.server")


def numeric_localhost(url: str) -> str:
    """ZeroMQ binds to addresses and interfaces, and does not look up names."""
    return url.replace("tcp://localhost:", "tcp://127.0.0.1:", 1)


def check_port(url: str) -> None:
    """ZeroMQ would take port 70000 for 4464, and 55x5 for 55."""
    found = re.search(r":(?:\*|([0-9]{1,5}))/?$", url)
    if url.startswith("tcp://") and (not found or int(found[1] or 0) > 65535):
        raise InputError(f"{url} must end in a port up to 65535, as in tcp://HOST:5555")


def stays_on_this_machine(url: str) -> bool:
    """Whether `url` is an ipc socket or a loopback address."""
    scheme, _, address = numeric_localhost(url).partition("://")
    try:
        return scheme == "ipc" or ip_address(address.rpartition(":")[0].strip("[]")).is_loopback
    except ValueError:
        return False


@dataclass(frozen=True)
class Authenticator:
    """The server's side. With no `sites` it is open, and a controller is whoever it says it is."""

    sites: Mapping[bytes, str] | None = field(default=None, repr=False)
    """The site that each password, or with `secret_key` each public key, stands for."""
    secret_key: bytes | None = field(default=None, repr=False)

    def guard(self, socket: zmq.Socket[bytes]) -> None:
        if self.secret_key:
            socket.curve_secretkey, socket.curve_server = self.secret_key, True
        elif self.sites is not None:
            socket.plain_server = True

    def user(self, frame: zmq.Frame) -> str | None:
        """The site whose connection `frame` came by."""
        return None if self.sites is None else str(frame.get("User-Id"))

    def answer_forever(self, socket: zmq.Socket[bytes]) -> None:
        """Answer ZeroMQ's authentication requests (RFC 27) until the context ends."""
        next_warning_s = 0.0
        with socket, contextlib.suppress(zmq.ContextTerminated):
            while True:
                version, request_id, _, address, _, mechanism, *credentials = socket.recv_multipart()
                secret = z85.encode(credentials[0]) if mechanism == b"CURVE" else b"".join(credentials[1:])
                site = (self.sites or {}).get(secret)
                if site is None and time.monotonic() >= next_warning_s:
                    next_warning_s = time.monotonic() + _REFUSALS_LOGGED_EVERY_S
                    _log.warning("refused an unknown key from %s", address.decode(errors="replace"))
                status = b"400" if site is None else b"200"
                socket.send_multipart([version, request_id, status, b"", (site or "").encode(), b""])


@dataclass(frozen=True)
class Credentials:
    """A controller's side: a password, or its secret key and the server's public key, or neither."""

    password: bytes | None = field(default=None, repr=False)
    secret_key: bytes | None = field(default=None, repr=False)
    server_key: bytes | None = None

    def show(self, socket: zmq.Socket[bytes]) -> None:
        if self.secret_key and self.server_key:
            socket.curve_secretkey = self.secret_key
            socket.curve_publickey = zmq.curve_public(self.secret_key)
            socket.curve_serverkey = self.server_key
        elif self.password:
            socket.plain_username, socket.plain_password = b"controller", self.password
