"""The OpenSourceRIS board with its stock firmware: 16 × 16 elements of one bit, for the 5 GHz band.

The pitch and the reflections (figure 3) are from Heinrichs, Sezgin and Kronberger, "Open Source
Reconfigurable Intelligent Surface for the Frequency Range of 5 GHz WiFi", ISAP 2023, and
github.com/mheinri/OpenSourceRIS (MIT licence).
"""

from pathlib import Path

import numpy as np

from ..firmware_sim.opensourceris import EmulatedOpenSourceRis
from ..hil.board import Board, BoardInfo
from ..radio.panel import Panel, phasor
from ..support.arrays import States, states_from_hex, states_to_hex
from ..support.errors import InputError, LinkFault

SIDE = 16
_REFLECTIONS = Path(__file__).with_name("opensourceris_reflection.csv")
# A leading LF ends whatever half of a command the board is still waiting on.
_SERIAL_NUMBER = (b"\n?SerialNo\n", rb"#SerNo: +(\d{1,3})")
_SUPPLY_VOLTAGE = (b"\n?Vext\n", rb"#(\d+\.\d+) V")


def opensourceris_panel(frequency_hz: float) -> Panel:
    """The board at one frequency. State 0 is off and state 1 is on."""
    table = np.loadtxt(_REFLECTIONS, delimiter=",", skiprows=1)
    known_ghz, frequency_ghz = table[:, 0], frequency_hz / 1e9
    if not known_ghz[0] <= frequency_ghz <= known_ghz[-1]:
        raise InputError(
            f"the OpenSourceRIS surface is measured from {known_ghz[0]} to {known_ghz[-1]} GHz, "
            f"not at {frequency_ghz:g} GHz; use a frequency in that band"
        )
    measured = 10 ** (table[:, 1::2] / 20) * phasor(np.radians(table[:, 2::2]))
    states = np.array([np.interp(frequency_ghz, known_ghz, state) for state in measured.T])
    return Panel(
        SIDE, SIDE, pitch_across_m=0.020, pitch_down_m=0.013, frequency_hz=frequency_hz, states=states
    )


class OpenSourceRis(Board):
    """The protocol has neither checksums nor sequence numbers."""

    frequency_hz = 5.53e9
    emulator = EmulatedOpenSourceRis
    # Each column has two 74HC595, one for its upper half and one for its lower.
    shift_registers = tuple(
        range(top * SIDE + column, (top + 8) * SIDE, SIDE) for column in range(SIDE) for top in (0, 8)
    )
    usb_product = "Open Source RIS"
    usb_ids = ("0403:6015",)
    ready_line = b"#READY!"
    _fences = (_SERIAL_NUMBER, _SUPPLY_VOLTAGE)

    def identify(self) -> BoardInfo:
        serial_number = self.ask(*_SERIAL_NUMBER)[1]
        if self.ask(*_SERIAL_NUMBER)[1] != serial_number:
            raise LinkFault("two readings of the serial number differ")
        details = {"supply_volts": float(self.ask(*_SUPPLY_VOLTAGE)[1])}
        self._fences = (_SERIAL_NUMBER, _SUPPLY_VOLTAGE)
        return BoardInfo("OpenSourceRIS", SIDE, SIDE, serial_number=serial_number.decode(), details=details)

    def send_pattern(self, states: States) -> None:
        self.ask(b"!0x%s\n" % states_to_hex(states).encode(), b"#OK", ended=False)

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

    @classmethod
    def panel(cls, frequency_hz: float) -> Panel:
        return opensourceris_panel(frequency_hz)
