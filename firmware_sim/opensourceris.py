"""The OpenSourceRIS board's stock firmware, version 1.1, as seen from its serial port.

The behaviour is that of Heinrichs, Sezgin and Kronberger's board (github.com/mheinri/OpenSourceRIS).
"""

import re
import string

from ..models.image import SurfaceShape
from ..support.arrays import States, states_from_hex
from .device import Reply

BOOT_S = 0.54
_FRAME_BYTES = 128
_ALLOWED_AFTER = {
    ord("?"): frozenset(string.ascii_uppercase.encode()),
    ord("!"): frozenset(f"{string.ascii_uppercase}{string.digits}-=".encode()),
}


class EmulatedOpenSourceRis:
    """Answers byte for byte as the board does. Whatever it does not understand gets silence."""

    surface = SurfaceShape(16, 16, 1)

    def __init__(self, serial_number: int = 0, boot_s: float = BOOT_S) -> None:
        self.serial_number = serial_number
        self.boot_s = boot_s
        self._digits = b"0" * 64
        self._frame = bytearray()

    @property
    def states(self) -> States:
        """The pattern in force, row by row."""
        return states_from_hex(self._digits.decode())

    def receive(self, data: bytes) -> Reply:
        frame = self._frame
        for byte in data.upper():
            if not frame:
                if byte in _ALLOWED_AFTER:
                    frame.append(byte)
            elif byte == ord("\n"):
                self._frame = bytearray()
                return self._obey(bytes(frame))
            elif byte in _ALLOWED_AFTER[frame[0]] and len(frame) <= _FRAME_BYTES:
                frame.append(byte)
            else:
                # Even `!` or `?` only discards the frame, so half a command swallows the next one.
                frame.clear()
        return Reply()

    def restart(self) -> Reply:
        self._digits = b"0" * 64
        self._frame = bytearray()
        banner = (
            f"\nOpen Source RIS\nFirmware version: 1.1\nSerial no.: {self.serial_number:3d}\n"
            "Row count: 16\nColumn count: 16\n\n#READY!\n"
        )
        return Reply(banner.encode(), self.boot_s)

    def _obey(self, frame: bytes) -> Reply:
        if pattern := re.fullmatch(rb"!0X([0-9A-F]{64})", frame):
            self._digits = pattern[1]
            return Reply(b"#OK\n")
        if frame == b"?PATTERN":
            return Reply(b"#0X%s\n" % self._digits)
        if frame == b"?VEXT":
            return Reply(b"#09.14 V\n")
        if frame == b"?SERIALNO":
            return Reply(b"#SerNo: %3d\n" % self.serial_number)
        if frame == b"!RESET":
            return self.restart()
        if re.fullmatch(rb"!BT-KEY=\d{6}", frame):
            return Reply(b"#OK\n")
        return Reply()
