"""The driver for the OpenSourceRIS board with its stock firmware (github.com/mheinri/OpenSourceRIS)."""

from ..radio.opensourceris import opensourceris_panel
from ..radio.panel import Panel
from ..support.arrays import States, states_from_hex, states_to_hex
from ..support.errors import LinkFault
from .board import Board, BoardInfo

# A leading LF ends whatever half of a command the board is still waiting on.
_SERIAL_NUMBER = (b"\n?SerialNo\n", rb"#SerNo: +(\d{1,3})")
_SUPPLY_VOLTAGE = (b"\n?Vext\n", rb"#(\d+\.\d+) V")


class OpenSourceRis(Board):
    """16 × 16 elements of one bit. The protocol has neither checksums nor sequence numbers."""

    usb_product = "Open Source RIS"
    ready_line = b"#READY!"
    _fences = (_SERIAL_NUMBER, _SUPPLY_VOLTAGE)

    def identify(self) -> BoardInfo:
        serial_number = self.ask(*_SERIAL_NUMBER)[1]
        if self.ask(*_SERIAL_NUMBER)[1] != serial_number:
            raise LinkFault("two readings of the serial number differ")
        details = {"supply_volts": float(self.ask(*_SUPPLY_VOLTAGE)[1])}
        self._fences = (_SERIAL_NUMBER, _SUPPLY_VOLTAGE)
        return BoardInfo("OpenSourceRIS", 16, 16, serial_number=serial_number.decode(), details=details)

    def send_pattern(self, states: States) -> None:
        self.ask(b"!0x%s\n" % states_to_hex(states).encode(), b"#OK")

    def fetch_pattern(self) -> States:
        digits = self.ask(b"?Pattern\n", b"#0X([0-9A-F]{64})")[1]
        return states_from_hex(digits.decode())

    def resynchronise(self) -> None:
        # Replies keep their order, so once a harmless query is answered no late #OK can follow. Two
        # queries take turns, as in the alternating bit protocol: a late answer left over from one
        # recovery then cannot pass for the answer in the next.
        fence, next_fence = self._fences
        self.ask(*fence)
        self._fences = (next_fence, fence)

    def panel(self, frequency_hz: float) -> Panel:
        return opensourceris_panel(frequency_hz)
