"""The base of every board driver: retries, reconnection and read-back, written once."""

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from ..radio.panel import Panel
from ..support.arrays import States
from ..support.errors import HardwareError, InputError, LinkFault, LinkLost
from ..support.system import Closable
from .serial_link import SerialLink

FIRST_CONTACT_S = 1.2
"""How long a newly opened port may stay silent: enough for a board that has only just been powered."""
_LONGEST_WAIT_S = 2.0
_REOPEN_PAUSE_S = 0.05


@dataclass(frozen=True)
class BoardInfo:
    """What a board says of itself. Equal values mean the same board; `details` may change."""

    name: str
    rows: int
    columns: int
    state_count: int = 2
    serial_number: str = ""
    details: Mapping[str, str | int | float | bool | None] = field(default_factory=dict, compare=False)


def checked_states(states: States, rows: int, columns: int, state_count: int) -> States:
    """A flat copy of `states`, which must be a pattern for a surface of this size."""
    given = np.asarray(states)
    if given.shape not in ((rows * columns,), (rows, columns)):
        shape = " × ".join(map(str, given.shape))
        raise InputError(f"the pattern has {shape} elements, but the board has {rows} × {columns}")
    if given.dtype.kind not in "biuf" or not 0 <= given.min() <= given.max() < state_count:
        raise InputError(f"this board's elements take the states 0 to {state_count - 1}")
    flat = given.astype(np.uint8).ravel()
    if given.dtype.kind == "f" and not np.array_equal(flat, given.ravel()):
        raise InputError("an element's state must be a whole number")
    return flat


class Board(Closable, ABC):
    """A surface on a serial port. Making one opens the port and identifies the board.

    A driver supplies `identify`, `send_pattern` and `fetch_pattern`. Each makes one attempt and raises
    `LinkFault` if that goes wrong; this class then resynchronises or reconnects, and tries again for up
    to `patience_s`. With `panel` and `emulator`, the one class also names the board's surface and stand-in.
    """

    baud: ClassVar[int] = 115_200
    frequency_hz: ClassVar[float] = 5.53e9
    """The frequency that the board is made for."""
    emulator: ClassVar[Callable[..., Any] | None] = None
    """Makes a `firmware_sim.device.Device` that stands in for the board, or a context manager of one."""
    usb_product: ClassVar[str | None] = None
    """The USB product string by which `board list` knows the board."""
    ready_line: ClassVar[bytes | None] = None
    """A line that the board sends only when it has restarted."""
    shortest_wait_s: ClassVar[float] = 0.03
    """The least time that `ask` allows for a reply."""

    def __init__(
        self, port: str, *, baud: int | None = None, read_back: bool = True, patience_s: float = 10.0
    ) -> None:
        self.read_back = read_back
        self.patience_s = patience_s
        self.wanted: States | None = None
        """The pattern to put back after a reset. A driver clears it when the board picks its own."""
        self.retries = 0
        self.restorations = 0
        self._wait_s = 0.25
        self._has_answered = False
        self._give_up_at = 0.0
        self._in_step = self._connected = True
        self.link = SerialLink(port, baud or self.baud)
        try:
            self.info = self._first_contact()
        except BaseException:
            self.close()
            raise

    @abstractmethod
    def identify(self) -> BoardInfo:
        """Ask the board what it is, changing nothing. The line may hold junk in either direction."""

    @abstractmethod
    def send_pattern(self, states: States) -> None:
        """Send a pattern, already checked and flat, and wait until the board acknowledges it."""

    def fetch_pattern(self) -> States:
        """Ask the board which pattern it holds."""
        raise InputError(f"{self.info.name} cannot read its pattern back; set `read_back = false`")

    def resynchronise(self) -> None:
        """After a fault, make sure that no reply to an earlier command is still to come."""
        self.identify()

    @classmethod
    def panel(cls, frequency_hz: float) -> Panel | None:
        """The board's size, pitch and reflections, if all boards of its kind share them."""
        return None

    def set_pattern(self, states: States, *, read_back: bool | None = None) -> None:
        """Give each element its state, row by row. Returns once the pattern is in force, or raises."""
        flat = checked_states(states, self.info.rows, self.info.columns, self.info.state_count)
        self.wanted = None
        self.retry(lambda: self._put(flat, self.read_back if read_back is None else read_back))
        self.wanted = flat

    def read_pattern(self) -> States:
        """The pattern that the board holds, read twice since a reply can be garbled too."""

        def fetch_twice() -> States:
            first = self.fetch_pattern()
            if not np.array_equal(first, self.fetch_pattern()):
                raise LinkFault("two readings of the pattern differ")
            return first

        return self.retry(fetch_twice)

    def confirm_pattern(self) -> bool:
        """Whether the board still held the pattern last set. If it did not, it holds it again now."""
        before = self.restorations
        self.retry(self._restore if self.read_back else self.resynchronise)
        return self.restorations == before

    def ask(self, request: bytes, reply: bytes) -> re.Match[bytes]:
        """Send `request`, and return the first line that ends in the regular expression `reply`.

        The time allowed follows the link's round trips, so a lost reply costs little on a fast link.
        """
        started = time.monotonic()
        deadline = min(started + self._wait_s, max(self._give_up_at, started + self.shortest_wait_s))
        self.link.write(request)
        while (line := self.link.read_line(deadline)) is not None:
            if match := re.search(b"(?:%s)$" % reply, line):
                round_trip_s = time.monotonic() - started
                self._wait_s = max(self.shortest_wait_s, 3 * round_trip_s, self._wait_s / 2)
                if not self._has_answered:  # From here on it is a slow or lossy link, not a silent port.
                    self._has_answered, self._give_up_at = True, started + self.patience_s
                return match
            if line == self.ready_line:
                raise LinkFault("the board restarted")
            if time.monotonic() > deadline:
                break
        self._wait_s = min(2 * self._wait_s, _LONGEST_WAIT_S)
        raise LinkFault("no answer")

    def retry[T](self, attempt: Callable[[], T]) -> T:
        """Call `attempt` until it raises no `LinkFault`, bringing the board back in between."""
        self._give_up_at = time.monotonic() + self.patience_s
        while True:
            # Out of step until shown otherwise, so that Ctrl-C in mid-exchange is recovered from too.
            was_in_step, self._in_step = self._in_step, False
            try:
                if not was_in_step:
                    self._recover()
                result = attempt()
            except LinkFault as fault:
                self.retries += 1
                if isinstance(fault, LinkLost):
                    self._connected = False
                    time.sleep(_REOPEN_PAUSE_S)
                if time.monotonic() >= self._give_up_at:
                    raise HardwareError(
                        f"{self.link.port}: {fault}, and {self.patience_s:g} s of retries did not help; "
                        "check the board's power and cable"
                    ) from fault
            else:
                self._in_step = True
                return result

    def _first_contact(self) -> BoardInfo:
        self._give_up_at = time.monotonic() + FIRST_CONTACT_S
        while True:
            try:
                return self.identify()
            except LinkLost as fault:
                raise HardwareError(
                    f"{self.link.port}: {fault}, so the port is busy or unplugged; "
                    "close any other program that is using it"
                ) from fault
            except LinkFault as fault:
                if time.monotonic() >= self._give_up_at:
                    raise HardwareError(
                        f"{self.link.port}: no answer from a board; check its power, that --port and "
                        "--driver are right, and that no other program is reading the port"
                    ) from fault

    def _recover(self) -> None:
        if self._connected:
            self.resynchronise()
        else:
            self.link.reopen()
            if self.identify() != self.info:
                raise LinkLost("another board now answers on this port")
            self._connected = True
        self._restore()

    def _restore(self) -> None:
        if self.wanted is None or (self.read_back and np.array_equal(self.fetch_pattern(), self.wanted)):
            return
        self.restorations += 1
        self._put(self.wanted, self.read_back)

    def _put(self, states: States, read_back: bool) -> None:
        self.send_pattern(states)
        if read_back and not np.array_equal(self.fetch_pattern(), states):
            raise LinkFault("the pattern read back is not the one sent")

    def close(self) -> None:
        """Free the port. The board keeps its pattern."""
        self.link.close()
