"""A serial port as lines with deadlines."""

import math
import os
import re
import select
import time
from contextlib import suppress

from ..support.errors import HardwareError, LinkLost
from .ports import PORT_ERRORS, PortTracker, open_port

BITS_PER_BYTE = 10
"""8N1: a start bit, eight data bits and a stop bit."""
MAX_LINE_BYTES = 4096
_POLL_S = 0.01


class SerialLink:
    """Writes bytes and reads whole lines. Raises `LinkLost` once the port has gone.

    Deadlines are values of `time.monotonic()`.
    """

    def __init__(self, port: str, baud: int = 115_200) -> None:
        self.port = port
        self.baud = baud
        self.silence_ends = math.inf
        """No read waits past this time, until a line has come."""
        # Where the port can be waited on, take all that has come in one read. Elsewhere poll, with a
        # timeout that never changes, since rfc2217 renegotiates whenever it does.
        self._selectable = port.startswith("socket://") or (os.name == "posix" and "://" not in port)
        self._read_timeout_s = 0.0 if self._selectable else _POLL_S
        self._received = bytearray()
        self._serial = open_port(port, baud, self._read_timeout_s)
        self._tracker = PortTracker(port)

    def write(self, data: bytes) -> None:
        try:
            self._serial.write(data)
        except PORT_ERRORS as error:
            raise LinkLost("the port takes no data") from error

    def read_line(self, deadline: float, unended: re.Pattern[bytes] | None = None) -> bytes | None:
        """The next line without its LF, or None if none is whole by `deadline`.

        Of a line longer than `MAX_LINE_BYTES`, only the end is kept. Bytes in which `unended` is found
        count as a line with no LF.
        """
        deadline, is_late = min(deadline, self.silence_ends), False
        while (end := self._received.find(b"\n")) < 0:
            del self._received[:-MAX_LINE_BYTES]
            if unended and unended.search(bytes(self._received)):
                end = len(self._received)
                break
            if is_late:
                return None
            remaining_s = deadline - time.monotonic()
            self._received += self._read(max(remaining_s, 0.0))
            is_late = remaining_s <= 0
        self.silence_ends = math.inf
        line = bytes(self._received[:end][-MAX_LINE_BYTES:])
        del self._received[: end + 1]
        return line

    def discard_input(self, deadline: float) -> None:
        """Drop whatever comes until `deadline`, or until the connection closes."""
        with suppress(LinkLost):
            while (remaining_s := deadline - time.monotonic()) > 0:
                self._read(remaining_s)
        self._received.clear()

    def _read(self, timeout_s: float) -> bytes:
        try:
            if not self._selectable:
                return self._serial.read(max(1, self._serial.in_waiting))
            ready, _, _ = select.select([self._serial], [], [], timeout_s)
            return self._serial.read(MAX_LINE_BYTES) if ready else b""
        except PORT_ERRORS as error:
            raise LinkLost("the connection was closed") from error

    def reopen(self) -> None:
        """Open the port again, under its new name if a USB adapter has been given one."""
        self.close()
        self._received.clear()
        try:
            self._serial = open_port(self._tracker.current_name(), self.baud, self._read_timeout_s)
        except HardwareError as error:
            raise LinkLost("the port has gone") from error

    def close(self) -> None:
        with suppress(*PORT_ERRORS):
            self._serial.close()
