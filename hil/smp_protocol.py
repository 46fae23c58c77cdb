"""SMP messages and their console framing, for both ends of the line and with no I/O."""

import binascii
import struct
from collections.abc import Generator
from enum import Enum, IntEnum
from typing import NamedTuple, Self

from smp import packet
from smp.exceptions import SMPException

# `smp` has a header class too, but it refuses the unknown commands that a server must answer.
_HEADER = struct.Struct(">BBHHBB")
_READ, _WRITE, _REPLY = 0, 2, 1
_RISFLEET_GROUP = 73
FRAME_OVERHEAD_BYTES = 2 + _HEADER.size + 2
"""Length, header and CRC."""


class Command(Enum):
    """(group, command, operation)"""

    ECHO = (0, 0, _WRITE)
    READ_ECHO = (0, 0, _READ)
    RESET = (0, 5, _WRITE)
    BUFFER_SIZES = (0, 6, _READ)
    READ_STATE = (1, 0, _READ)
    WRITE_STATE = (1, 0, _WRITE)
    UPLOAD = (1, 1, _WRITE)
    ERASE = (1, 5, _WRITE)
    INFO = (_RISFLEET_GROUP, 0, _READ)
    READ_PATTERN = (_RISFLEET_GROUP, 1, _READ)
    WRITE_PATTERN = (_RISFLEET_GROUP, 1, _WRITE)
    INFER = (_RISFLEET_GROUP, 2, _WRITE)
    DECIDE = (_RISFLEET_GROUP, 3, _WRITE)
    READ_IMAGE = (_RISFLEET_GROUP, 4, _READ)
    STEER = (_RISFLEET_GROUP, 5, _WRITE)


class Code(IntEnum):
    """The `rc` of a refusal."""

    UNKNOWN = 1
    NO_MEMORY = 2
    INVALID = 3
    NOT_FOUND = 5
    BAD_STATE = 6
    NOT_SUPPORTED = 8
    CORRUPT = 9


def model_id(image_hash: bytes) -> int:
    """How a request names the model that it is meant for."""
    return int.from_bytes(image_hash[:4], "little")


class Message(NamedTuple):
    group: int
    command: int
    operation: int
    sequence: int
    body: bytes | None
    """CBOR, or None where the header gave the wrong length."""
    version: int = 1

    @property
    def is_request(self) -> bool:
        return self.operation in (_READ, _WRITE)

    def reply(self, body: bytes) -> Self:
        return self._replace(operation=self.operation | _REPLY, body=body, version=min(self.version, 1))

    def answers(self, request: Self) -> bool:
        return self[:4] == request.reply(b"")[:4]

    def encode(self) -> bytes:
        """The lines to send."""
        body = self.body or b""
        header = _HEADER.pack(
            self.version << 3 | self.operation, 0, len(body), self.group, self.sequence, self.command
        )
        return b"".join(packet.encode(header + body))


class Deframer:
    """Gathers lines into messages. Log text, damaged frames and frames over `limit_bytes` are dropped."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._frame: Generator[None, bytes, bytes] | None = None

    def take_line(self, line: bytes) -> Message | None:
        """Takes a line without its LF."""
        if (start := line.rfind(packet.START_DELIMITER)) >= 0:
            self._frame = packet.decode()
            next(self._frame)
        elif self._frame is None or (start := line.rfind(packet.CONTINUE_DELIMITER)) < 0:
            return None
        try:
            self._frame.send(line[start:] + b"\n")
        except StopIteration as finished:
            self._frame = None
            return self._parse(finished.value)
        except SMPException, binascii.Error, struct.error:
            self._frame = None
        return None

    def _parse(self, frame: bytes) -> Message | None:
        body = frame[_HEADER.size :]
        if len(frame) < _HEADER.size or len(body) + FRAME_OVERHEAD_BYTES > self._limit_bytes:
            return None
        first, _, length, group, sequence, command = _HEADER.unpack_from(frame)
        return Message(
            group, command, first & 7, sequence, body if length == len(body) else None, first >> 3 & 3
        )
