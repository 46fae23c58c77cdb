"""The checks of `hil test`. They use only what every driver has, and store nothing on the board."""

import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import numpy as np

from ..support.arrays import States
from ..support.checks import CheckFailed, CheckResult, NotApplicable, run_checks
from ..support.errors import HardwareError
from ..support.seeding import random_stream
from .board import Board

MAX_LATENCY_MS = 100.0
_MAX_FAULT_SHARE = 0.1
_WALK_STEPS = 256
_TRIES = 3
_JUNK = {
    "binary bytes": bytes(range(128, 256)) + b"\x00\r\n",
    "half a command": b"!0x12",
    "an unknown command": b"?Nonsense\n",
    "an overlong line": b"!" + b"7" * 600 + b"\n",
    "a broken SMP frame": b"\x06\x09AAoA\n\x04\x14====",
}


def check_board(
    board: Board,
    max_latency_ms: float = MAX_LATENCY_MS,
    on_result: Callable[[CheckResult], None] = lambda _: None,
) -> list[CheckResult]:
    """Run every check, then put the pattern back as it was, also after a failure or Ctrl-C."""
    checks = _Checks(board, max_latency_ms)
    try:
        results = run_checks(checks.in_order, on_result)
    finally:
        restored = run_checks({"restore": checks.restore} if checks.identified else {}, on_result)
    return results + restored


class _Checks:
    def __init__(self, board: Board, max_latency_ms: float) -> None:
        self.identified = False
        self._original: States | None = None
        """None if the board has no read-back."""
        self.in_order = {
            "identity": self.identity,
            "read-back": self.read_back,
            "walking bits": self.walking_bits,
            "junk": self.junk,
            "latency": self.latency,
            "link": self.link,
        }
        self._board = board
        self._max_latency_ms = max_latency_ms
        self._elements = board.info.rows * board.info.columns
        self._top_state = board.info.state_count - 1
        self._random = random_stream(0, "board checks")
        self._patterns_sent = self._faults = 0

    def identity(self) -> str:
        info = self._board.info
        if (again := self._board.retry(self._board.identify)) != info:
            raise CheckFailed(f"it was {info} at first, and is now {again}")
        self._original, self.identified = self._board.pattern_if_known(), True
        self._board.wanted = None  # The driver must not mend what the checks look for.
        serial = f", serial number {info.serial_number}" if info.serial_number else ""
        return f"{info.name}, {info.rows} x {info.columns}, {info.state_count} states{serial}"

    def read_back(self) -> str:
        uniform = [np.full(self._elements, state, np.uint8) for state in range(self._top_state + 1)]
        return self._held([*uniform, *(self._random_pattern() for _ in range(16))], "patterns")

    def walking_bits(self) -> str:
        def walk() -> Iterator[States]:
            # On a large board several elements, far apart, walk together.
            for step in range(min(self._elements, _WALK_STEPS)):
                for bit in range(self._top_state.bit_length()):
                    one = np.zeros(self._elements, np.uint8)
                    one[step::_WALK_STEPS] = 1 << bit
                    yield one
                    yield self._top_state - one

        return self._held(walk(), "patterns; each bit of each element changes by itself")

    def junk(self) -> str:
        for kind, junk in _JUNK.items():
            self._verify([pattern := self._random_pattern()])
            self._board.link.write(junk)
            try:
                if self._original is None:
                    self._board.mark_out_of_step()
                    self._board.retry(partial(self._board.send_pattern, pattern))
                    continue
                after = self._board.read_pattern()
            except HardwareError as error:
                raise HardwareError(f"no recovery from {kind}: {error}") from error
            if not np.array_equal(after, pattern):
                raise CheckFailed(f"{kind} changed the pattern")
        unchanged = "" if self._original is None else ", with the pattern unchanged"
        return f"recovered from {len(_JUNK)} kinds{unchanged}"

    def latency(self) -> str:
        times_ms = []
        for _ in range(50):
            pattern, started = self._random_pattern(), time.perf_counter()
            self._board.set_pattern(pattern, read_back=False)
            times_ms.append(1000 * (time.perf_counter() - started))
        median_ms = statistics.median(times_ms)
        detail = f"a pattern takes {median_ms:.1f} ms at the median and {max(times_ms):.1f} ms at worst"
        if median_ms > self._max_latency_ms:
            raise CheckFailed(f"{detail}; the limit for the median is {self._max_latency_ms:g} ms")
        return detail

    def link(self) -> str:
        detail = f"{self._faults} retries in {self._patterns_sent} patterns"
        if self._faults > _MAX_FAULT_SHARE * self._patterns_sent:
            raise CheckFailed(f"{detail}; check the cable and the power supply")
        return detail

    def restore(self) -> str:
        if self._original is None:
            self._board.set_pattern(np.zeros(self._elements, np.uint8))
            raise NotApplicable("its first pattern is unknown, so every element is now in state 0")
        self._board.set_pattern(self._original)
        return "the pattern is as it was"

    def _held(self, patterns: Iterable[States], what: str) -> str:
        count = self._verify(patterns)
        if self._original is None:
            raise NotApplicable(f"the board does not report its pattern; it acknowledged {count}")
        return f"{count} {what}"

    def _random_pattern(self) -> States:
        return self._random.integers(self._top_state + 1, size=self._elements, dtype=np.uint8)

    def _verify(self, patterns: Iterable[States]) -> int:
        """Set and read each pattern. A mismatch that goes away is the link's fault, not the board's."""
        before = self._patterns_sent
        for pattern in patterns:
            self._patterns_sent += 1
            for _ in range(_TRIES):
                held = self._set_and_fetch(pattern)
                if np.array_equal(held, pattern):
                    break
                self._faults += 1
            else:
                self._faults -= _TRIES
                wrong = np.flatnonzero(held != pattern)
                row, column = divmod(int(wrong[0]), self._board.info.columns)
                raise CheckFailed(
                    f"the element in row {row + 1}, column {column + 1} reads {held[wrong[0]]} when set to "
                    f"{pattern[wrong[0]]} ({len(wrong)} wrong in all)"
                )
        return self._patterns_sent - before

    def _set_and_fetch(self, pattern: States) -> States:
        def attempt() -> States:
            self._board.send_pattern(pattern)
            return pattern if self._original is None else self._board.fetch_pattern()

        retries = self._board.retries
        held = self._board.retry(attempt)
        self._faults += self._board.retries > retries
        return held
