"""The server's socket in an operating fleet, where health and training share one port."""

import time
from collections import deque
from collections.abc import Callable

from ..ps.access import STATUS_USER, Authenticator
from ..ps.messages import Ping
from ..ps.roster import Roster
from ..ps.sockets import ServerSocket
from ..ps.status import Status
from ..ps.wire import encode
from .messages import PREFIX

type Message = tuple[bytes, str | None, bytes]
"""A peer, the site of its key, and what it sent."""

STATUS_QUERY = encode(0, Status())


class OperatingSocket(ServerSocket):
    """Hands health and status to `on_message`, whether or not a training is being served.

    Between trainings it keeps the controllers that have knocked waiting, with pings.
    """

    def __init__(
        self, url: str, authenticator: Authenticator, site_count: int, on_message: Callable[[Message], None]
    ) -> None:
        super().__init__(url, authenticator, 2 * site_count)
        self._on_message = on_message
        self._most_knocked = 4 * site_count + 16
        self._knocked: dict[bytes, str | None] = {}
        self._knocks: deque[Message] = deque()
        self._next_ping_s = 0.0

    @property
    def roster(self) -> Roster | None:
        """That of the latest training."""
        return self._roster

    def receive(self) -> Message | None:
        if self._knocks:
            return self._knocks.popleft()
        if (message := super().receive()) is None:
            return None
        peer, user, payload = message
        if payload.startswith(PREFIX) or payload == STATUS_QUERY:
            self._on_message(message)
            return None
        if not payload and user != STATUS_USER and len(self._knocked) < self._most_knocked:
            self._knocked[peer] = user
        return message

    def call_controllers(self) -> None:
        """Before a training: those that wait knock again."""
        self._knocks.extend((peer, user, b"") for peer, user in self._knocked.items())

    def keep_waiting(self, peers: list[bytes], interval_s: float) -> None:
        """Ping those that have knocked, and `peers`, if that is due."""
        if time.monotonic() >= self._next_ping_s:
            self._next_ping_s, ping = time.monotonic() + interval_s, encode(0, Ping())
            for gone in self.send([(peer, ping) for peer in (*self._knocked, *peers)]):
                self._knocked.pop(gone, None)
