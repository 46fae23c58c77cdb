"""One SMP request and its reply, over a serial link."""

import random
import time
from typing import Any

import cbor2

from ..support.errors import HardwareError, LinkFault, printable
from .serial_link import BITS_PER_BYTE, SerialLink
from .smp_protocol import Command, Deframer, Message

_REPLY_LIMIT_BYTES = 4096
_SHORTEST_SLACK_S, _LONGEST_SLACK_S = 0.1, 2.0


class Refused(HardwareError):
    """The board understood a request and said no."""

    def __init__(self, port: str, code: int | None, reason: str) -> None:
        super().__init__(f"{port}: the board refused: {printable(reason)}")
        self.code = code
        """A `Code`, or None for an error that is one group's own."""


class SmpClient:
    """Replies carry their request's sequence number, so a late one is never taken for a later request's."""

    def __init__(self, link: SerialLink) -> None:
        self._link = link
        self._deframer = Deframer(_REPLY_LIMIT_BYTES)
        # Not 0: the line may still hold a reply to the last program that used the port.
        self._sequence = random.SystemRandom().randrange(256)
        self._slack_s = 0.25

    def request(self, command: Command, work_s: float = 0.0, **fields: object) -> dict[str, Any]:
        """One attempt, which allows the board `work_s` beyond the link's usual round trip."""
        self._sequence = (self._sequence + 1) % 256
        group, number, operation = command.value
        request = Message(group, number, operation, self._sequence, cbor2.dumps(fields))
        lines = request.encode()
        sent_at = time.monotonic() + len(lines) * BITS_PER_BYTE / self._link.baud
        deadline = sent_at + work_s + self._slack_s
        self._link.write(lines)
        while (line := self._link.read_line(deadline)) is not None:
            if (message := self._deframer.take_line(line)) and message.answers(request):
                late_s = time.monotonic() - sent_at - work_s
                self._slack_s = min(max(_SHORTEST_SLACK_S, 3 * late_s, 0.8 * self._slack_s), _LONGEST_SLACK_S)
                return self._fields(message)
            if time.monotonic() > deadline + _SHORTEST_SLACK_S:
                break
        self._slack_s = min(1.5 * self._slack_s, _LONGEST_SLACK_S)
        raise LinkFault("no answer")

    def _fields(self, reply: Message) -> dict[str, Any]:
        try:
            fields = cbor2.loads(reply.body or b"")
        except cbor2.CBORDecodeError:
            fields = None
        if not isinstance(fields, dict):
            raise LinkFault("the reply is not a CBOR map")
        # Version 2 of SMP gives a group's own errors as a map, and their numbers are not those of `rc`.
        if isinstance(error := fields.get("err"), dict) and error.get("rc"):
            raise Refused(self._link.port, None, _group_error(error.get("group"), error["rc"]))
        if code := fields.get("rc"):
            raise Refused(self._link.port, code, f"{fields.get('rsn', f'SMP error {code}')!s:.200}")
        return fields


def _group_error(group: object, number: object) -> str:
    from smp.image_management import IMG_MGMT_ERR

    is_image = group == Command.UPLOAD.value[0]
    names = [f" ({error.name})" for error in IMG_MGMT_ERR if is_image and error == number]
    return f"error {number!s:.20} of SMP group {group!s:.20}{''.join(names)}"
