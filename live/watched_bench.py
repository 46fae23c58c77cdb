"""A bench that says which of its devices has fallen silent, and opens them again until they answer."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from ..controller.settings import Site
from ..fleet.bench.hardware import open_bench
from ..hil.bench import Bench
from ..hil.board import Board
from ..hil.readings import Meter
from ..support.arrays import States
from ..support.errors import HardwareError, RisfleetError
from ..support.system import Closable
from .messages import Alarm


class WatchedBench(Closable):
    """A `Surface` and a `Meter`. One thread uses it, and another may ask for its `alarm`."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._opened = ExitStack()
        self._bench: Bench | None = None
        self._in_meter = False
        self._answered_s: float | None = None
        self._failure: Alarm | None = None
        self._open()

    @property
    def boards(self) -> list[Board]:
        return self._bench.surface.boards if self._bench else []

    def alarm(self, silent_after_s: float) -> Alarm | None:
        """A reading that is still under way gets as long as the meter's own settings allow it."""
        if (meter := self._site.settings.meter) and not self._failure:
            silent_after_s = max(silent_after_s, meter.settle_s + meter.averages * meter.timeout_s)
        if self._answered_s is None or time.monotonic() - self._answered_s < silent_after_s:
            return None
        return self._failure or self._silent("it does not answer")

    def set_pattern(self, states: States) -> None:
        self._answered_s = self._answered_s or time.monotonic()
        with self._watched() as bench:
            bench.set_pattern(states)

    def read_dbm(self) -> float:
        with self._watched() as bench:
            power_dbm = bench.read_dbm()
        self._answered_s, self._failure = time.monotonic(), None
        return power_dbm

    def close(self) -> None:
        self._bench = None
        self._opened.close()

    def _open(self) -> Bench:
        bench = self._opened.enter_context(open_bench(self._site))
        self._bench = Bench(bench.surface, _Noting(bench.meter, self._note_meter))
        self._in_meter = False
        return self._bench

    def _note_meter(self, is_asked: bool) -> None:
        self._in_meter = is_asked

    def _silent(self, why: str) -> Alarm:
        return Alarm(kind="meter_silent" if self._in_meter else "board_silent", text=why[:4096])

    @contextmanager
    def _watched(self) -> Iterator[Bench]:
        try:
            yield self._bench or self._open()
        except RisfleetError as error:  # A port that has gone is bad input only at the start.
            self._failure = self._silent(str(error))
            self.close()
            raise HardwareError(str(error)) from error


class _Noting:
    """A meter that tells when it is asked, and when it has answered."""

    def __init__(self, meter: Meter, note: Callable[[bool], None]) -> None:
        self._meter, self._note = meter, note

    def read_dbm(self) -> float:
        self._note(True)
        power_dbm = self._meter.read_dbm()
        self._note(False)
        return power_dbm
