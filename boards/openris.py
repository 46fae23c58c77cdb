"""The OpenRIS tile and the socket server on its Raspberry Pi: 16 × 16 cells, tuned between 3.3 and 3.7 GHz.

The facts are from James Rains's OpenRIS 1.0.1 (github.com/jimrains/OpenRIS, doi:10.5281/zenodo.7415741).
A request is 1,025 bytes with no ending: two digits for the tile, then 512 bits with a space or `;` between
them, two for each cell. The server answers `a`. To fewer bits it answers `b` and hangs up, and it ignores
whatever arrives in another length. Nothing can be read back.
"""

import time
from typing import ClassVar

import numpy as np

from ..firmware_sim.device import Reply
from ..hil.board import Board, BoardInfo
from ..radio.panel import Panel, ideal_states
from ..support.arrays import States
from ..support.errors import InputError

SIDE = 16
_PITCH_M = 0.030
_BAND_HZ = (3.3e9, 3.7e9)
_REQUEST_BYTES, _BITS = 1025, 2 * SIDE * SIDE
_HELLO = b"010".ljust(_REQUEST_BYTES)
"""Too few bits: the one request that gets an answer and changes nothing."""


class EmulatedOpenRis:
    """The server with `tiles` side by side. `states` is the polarisation that each cell's first bit sets."""

    def __init__(self, tiles: tuple[int, ...] = (1,)) -> None:
        self._tiles = tiles
        self.restart()

    def restart(self) -> Reply:
        self.bits = {tile: np.zeros((SIDE, SIDE, 2), np.uint8) for tile in (1, 2, 3)}
        return Reply()

    @property
    def states(self) -> States:
        return np.hstack([np.rot90(self.bits[tile][..., 0]) for tile in self._tiles]).ravel()

    def receive(self, data: bytes) -> Reply:
        answers = b""
        for start in range(0, len(data) - _REQUEST_BYTES + 1, _REQUEST_BYTES):
            request = data[start : start + _REQUEST_BYTES]
            try:
                cells = self.bits[int(request[:2])]
                bits = [int(word) > 0 for word in request[2:].replace(b";", b" ").split()]
            except KeyError, ValueError:  # The real server ends here, and must be started again.
                return Reply(answers, hang_up=True)
            if len(bits) < _BITS:
                return Reply(answers + b"b", hang_up=True)
            cells.flat[:] = bits
            answers += b"a"
        return Reply(answers)


class OpenRis(Board):
    """Its port is `socket://192.168.4.1:13591`. A cell's two polarisations take the same state."""

    tiles: ClassVar[tuple[int, ...]] = (1,)
    """The server's numbers for the tiles, from left to right. A subclass can name up to three."""
    frequency_hz = 3.58e9
    shortest_wait_s = 1.0  # TCP loses nothing, and Wi-Fi can stall.

    @classmethod
    def emulator(cls) -> EmulatedOpenRis:
        return EmulatedOpenRis(cls.tiles)

    @classmethod
    def panel(cls, frequency_hz: float) -> Panel:
        """Two trimmers tune the states to the frequency, so they are taken to be ideal."""
        if not _BAND_HZ[0] <= frequency_hz <= _BAND_HZ[1]:
            raise InputError(
                f"the OpenRIS surface tunes from 3.3 to 3.7 GHz, not to {frequency_hz / 1e9:g} GHz; "
                "use a frequency in that band"
            )
        return Panel(SIDE, SIDE * len(cls.tiles), _PITCH_M, _PITCH_M, frequency_hz, ideal_states(1))

    def identify(self) -> BoardInfo:
        self.ask(_HELLO, b"^b", ended=False)
        self.resynchronise()
        return BoardInfo("OpenRIS", SIDE, SIDE * len(self.tiles))

    def send_pattern(self, states: States) -> None:
        parts = np.hsplit(states.reshape(SIDE, -1), len(self.tiles))
        for tile, part in zip(self.tiles, parts, strict=True):
            # The bits run up each column, from the left, as the makers' example sends the picture it draws.
            rows = np.rot90(part, -1).repeat(2, axis=1).tolist()
            text = ";".join(" ".join(map(str, row)) for row in rows)
            self.ask(b"%02d%s" % (tile, text.encode()), b"a", ended=False)

    def resynchronise(self) -> None:
        """Requests have no ending, so only a new connection parts one from the last."""
        self.link.discard_input(time.monotonic() + 0.02)  # Closing on unread bytes would end the server.
        self.link.reopen()

    def check_in(self) -> None:
        if self.wanted is not None:
            self.send_pattern(self.wanted)
