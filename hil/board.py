"""The base of every board driver: retries, reconnection and read-back, written once."""

import math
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

_BOOT_S = 2.1
"""Opening its port restarts an Arduino, which then hears nothing for 2 s. The last try begins after that."""
FIRST_CONTACT_S = 2.3
"""How long a newly opened port may stay silent."""
_READ_BACK_TRIES, _READ_BACK_S = 5, 1.0
_LONGEST_WAIT_S = 2.0
_REOPEN_PAUSE_S = 0.05


class NoReadBack(HardwareError):
    """The board answers everything but the question for its pattern."""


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
    shift_registers: ClassVar[tuple[range, ...]] = ()
    """The elements that each drives, so that `hil diagnose` can name one that has failed."""
    usb_product: ClassVar[str | None] = None
    """The USB product string by which `board list` knows the board."""
    usb_ids: ClassVar[tuple[str, ...]] = ()
    """Each as `0403:6015`. Windows gives no product string, so there these suggest the board."""
    ready_line: ClassVar[bytes | None] = None
    """A line that the board sends only when it has restarted."""
    shortest_wait_s: ClassVar[float] = 0.03
    """The least time that `ask` allows for a reply."""

    def __init__(
        self, port: str, *, baud: int | None = None, read_back: bool = True, patience_s: float = 10.0
    ) -> None:
        self.read_back = read_back and type(self).fetch_pattern is not Board.fetch_pattern
        self._unanswered_at: list[float] | None = []
        """When the board let a read-back pass, until it first answers one."""
        self.patience_s = patience_s
        self.wanted: States | None = None
        """The pattern to put back after a reset. A driver clears it when the board picks its own."""
        self.retries = 0
        self.restorations = 0
        self._wait_s = max(0.25, self.shortest_wait_s)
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
        raise NoReadBack(f"{self.link.port}: {self.info.name} cannot read its pattern back")

    def resynchronise(self) -> None:
        """After a fault, make sure that no reply to an earlier command is still to come."""
        self.identify()

    def check_in(self) -> None:
        """In place of a read-back, make one exchange that fails if the board has restarted or gone."""
        self.resynchronise()

    @classmethod
    def panel(cls, frequency_hz: float) -> Panel | None:
        """The board's size, pitch and reflections, if all boards of its kind share them."""
        return None

    def set_pattern(self, states: States, *, read_back: bool | None = None) -> None:
        """Give each element its state, row by row. Returns once the pattern is in force, or raises.

        A lost or cut command is sent again, after a wait that follows the link's round trip, from 30 ms to 2
        s. After any fault a harmless query is answered first, so a late acknowledgement cannot pass for a
        later one. A board that was reset gets its pattern again at the next exchange; an idle driver does not
        watch it.

        After a pulled cable the port is reopened. The adapter is followed to a new name by its USB serial
        number, or by its USB socket if twins share that number, and a board with another serial number is
        refused. If nothing helps for `patience_s`, it raises `HardwareError`.
        """
        flat = checked_states(states, self.info.rows, self.info.columns, self.info.state_count)
        self.wanted = None
        self.retry(lambda: self._put(flat, self.read_back if read_back is None else read_back))
        self.wanted = flat

    def read_pattern(self) -> States:
        """The pattern that the board holds, read twice since a reply can be garbled too."""

        def fetch_twice() -> States:
            first = self._fetch()
            if not np.array_equal(first, self._fetch()):
                raise LinkFault("two readings of the pattern differ")
            return first

        return self.retry(fetch_twice)

    def pattern_if_known(self) -> States | None:
        """`read_pattern`, or None from a board that has no read-back, which is then used without."""
        try:
            return self.read_pattern()
        except NoReadBack:
            self.read_back = False
            return None

    def confirm_pattern(self) -> bool:
        """Whether the board still held the pattern last set. If it did not, it holds it again now."""
        before = self.restorations
        self.retry(self._restore if self.read_back else self.check_in)
        return self.restorations == before

    def ask(self, request: bytes, reply: bytes, *, ended: bool = True) -> re.Match[bytes]:
        """Send `request`, and return the first line that ends in the regular expression `reply`.

        The time allowed follows the link's round trips, so a lost reply costs little on a fast link.
        Lines end in LF or CRLF. Without `ended`, the reply counts even if no line ending follows it.

        With no such reply in time, it raises `LinkFault`.
        """
        wanted = re.compile(b"(?:%s)\r?$" % reply)
        started = time.monotonic()
        deadline = min(started + self._wait_s, max(self._give_up_at, started + self.shortest_wait_s))
        self.link.write(request)
        while (line := self.link.read_line(deadline, None if ended else wanted)) is not None:
            if match := wanted.search(line):
                round_trip_s = time.monotonic() - started
                self._wait_s = max(self.shortest_wait_s, 3 * round_trip_s, self._wait_s / 2)
                if not self._has_answered:  # From here on it is a slow or lossy link, not a silent port.
                    self._has_answered, self._give_up_at = True, started + self.patience_s
                return match
            if self.ready_line in (line, line.removesuffix(b"\r")):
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
        opened_at = time.monotonic()
        self._give_up_at = self.link.silence_ends = opened_at + _BOOT_S
        while True:
            try:
                info, self.link.silence_ends = self.identify(), math.inf
                return info
            except LinkLost as fault:
                raise HardwareError(
                    f"{self.link.port}: {fault}, so the port is busy or unplugged; "
                    "close any other program that is using it"
                ) from fault
            except LinkFault as fault:
                if time.monotonic() < self._give_up_at:
                    continue
                if self._give_up_at == opened_at + _BOOT_S:
                    self._give_up_at = self.link.silence_ends = time.monotonic() + FIRST_CONTACT_S - _BOOT_S
                else:
                    raise HardwareError(
                        f"{self.link.port}: no answer from a board; check its power, that --port and "
                        "--driver are right, and that no other program is reading the port"
                    ) from fault

    def mark_out_of_step(self) -> None:
        """After writing to `link` directly: have the next exchange begin by resynchronising."""
        self._in_step = False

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
        if self.wanted is None or (self.read_back and np.array_equal(self._fetch(), self.wanted)):
            return
        self.restorations += 1
        self._put(self.wanted, self.read_back)

    def _fetch(self) -> States:
        """`retry` comes here only while the board answers other things, so lasting silence is telling."""
        try:
            states = self.fetch_pattern()
        except LinkFault as fault:
            if (missed := self._unanswered_at) is not None and not isinstance(fault, LinkLost):
                missed.append(time.monotonic())
                if len(missed) >= _READ_BACK_TRIES and missed[-1] - missed[0] >= _READ_BACK_S:
                    missed.clear()
                    raise NoReadBack(
                        f"{self.link.port}: the board answers, but does not report its pattern; use it with "
                        "--no-read-back, or with `read_back = false` under [site.board]"
                    ) from None
            raise
        self._unanswered_at = None
        return states

    def _put(self, states: States, read_back: bool) -> None:
        self.send_pattern(states)
        if read_back and not np.array_equal(self._fetch(), states):
            raise LinkFault("the pattern read back is not the one sent")

    def close(self) -> None:
        """Free the port. The board keeps its pattern."""
        self.link.close()
