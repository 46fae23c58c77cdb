"""A server's end of one connection, driven step by step, for testing a controller."""

import time

from ...ps.access import Authenticator
from ...ps.messages import Busy, Describe, Description, Failure, Part, Ping, Reply, Request
from ...ps.sockets import ServerSocket
from ...ps.wire import decode_reply, encode
from ...support.checks import CheckFailed, Lost, expect

_FIRST_EXCHANGE = 2**32 - 40
"""The checks cross 2³², which finds a controller that keeps the number in too few bits."""


class ControllerLink:
    def __init__(self, url: str, authenticator: Authenticator, timeout_s: float) -> None:
        self.socket = ServerSocket(url, authenticator, 1)
        self.user: str | None = None
        self.longest_silence_s = self.longest_work_s = 0.0
        self.timeout_s = timeout_s
        self._authenticator = authenticator
        self._peer = b""
        self._exchange = _FIRST_EXCHANGE

    def restart(self) -> None:
        self.socket.close()
        self.socket = ServerSocket(self.socket.url, self._authenticator, 1)

    def await_knock(self) -> None:
        deadline_s = time.monotonic() + self.timeout_s
        while time.monotonic() < deadline_s:
            if (message := self.socket.receive()) and not message[2]:
                self._peer, self.user, _ = message
                return
        raise Lost(f"no connection opened with an empty message in {self.timeout_s:g} s")

    def send(self, payload: bytes) -> bool:
        """Whether the controller is still connected."""
        return not self.socket.send([(self._peer, payload)])

    def describe(self) -> Description:
        self.send(encode(0, Describe()))
        return self._as(Description, self.reply_to(0), "describe")

    def next_exchange(self) -> int:
        self._exchange += 1
        return self._exchange

    def ask[Answer: Part](self, request: Request, kind: type[Answer]) -> Answer:
        self.send(encode(exchange := self.next_exchange(), request))
        return self._as(kind, self.reply_to(exchange), request.kind)

    def reply_to(self, exchange: int, tolerate_failures: bool = False) -> Reply:
        """The next message but for heartbeats, which must carry `exchange`."""
        asked_s = heard_s = pinged_s = time.monotonic()
        while (now_s := time.monotonic()) < asked_s + self.timeout_s:
            if now_s > pinged_s + 1:
                pinged_s = now_s
                if not self.send(encode(0, Ping())):
                    raise Lost("it dropped its connection")
            if (message := self.socket.receive()) is None or message[0] != self._peer:
                continue
            now_s = time.monotonic()
            self.longest_silence_s, heard_s = max(self.longest_silence_s, now_s - heard_s), now_s
            number, reply = decode_reply(message[2])
            if isinstance(reply, Busy) or (tolerate_failures and isinstance(reply, Failure)):
                continue
            self.longest_work_s = max(self.longest_work_s, now_s - asked_s)
            if number != exchange:
                raise Lost(f"it sent {reply.kind} with exchange {number} where a reply to {exchange} was due")
            return reply
        raise Lost(f"no reply in {self.timeout_s:g} s")

    @staticmethod
    def _as[Answer: Part](kind: type[Answer], reply: Reply, asked: str) -> Answer:
        expect(
            kind is Failure or not isinstance(reply, Failure),
            f"{asked} failed: {getattr(reply, 'error', '')}",
        )
        if not isinstance(reply, kind):
            raise CheckFailed(
                f"it answered {asked} with {reply.kind}, not {kind.model_fields['kind'].default}"
            )
        return reply
