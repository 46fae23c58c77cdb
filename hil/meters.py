"""Power meters: a SCPI instrument or any Python function, with settling and averaging."""

import math
import re
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..support.arrays import Floats
from ..support.errors import HardwareError, InputError
from ..support.system import Closable
from ..support.user_code import load_callable
from .scpi import ScpiInstrument
from .settings import MeterSettings

_PLAUSIBLE_DBM = (-300.0, 100.0)
_FLOOR_MARK_DBM = -200.0
"""Far below thermal noise. Analysers fill a trace with it, or with less, before they have swept."""
_FLAT_FLOOR_DBM = -90.0
_PAIR_GAP_DB = 6.0
_LIKE_WATTS = 0.005
_MILLIWATTS = {"mW": 1.0, "W": 1000.0}


class PowerMeter(Closable):
    """A `Meter` on `source`, which returns one value, or a trace whose peak is taken."""

    def __init__(
        self,
        source: Callable[[], ArrayLike],
        *,
        unit: str = "dBm",
        settle_s: float = 0.0,
        averages: int = 1,
        name: str = "the meter",
    ) -> None:
        if unit not in ("dBm", *_MILLIWATTS) or averages < 1 or not settle_s >= 0:
            raise InputError(
                "a meter takes a `unit` of dBm, mW or W, `averages` from 1 and `settle_s` from 0"
            )
        self.name = name
        self._source = source
        self._unit = unit
        self._settle_s = settle_s
        self._averages = averages
        self._has_read = False

    def read_dbm(self) -> float:
        """Wait for the surface to settle, then take the mean power of `averages` values."""
        if self._settle_s:
            time.sleep(self._settle_s)
        total_mw = sum(10 ** (self._one_value_dbm() / 10) for _ in range(self._averages))
        return 10 * math.log10(total_mw / self._averages)

    def _one_value_dbm(self) -> float:
        try:
            answer = self._source()
            values = np.asarray(answer)
        except HardwareError:
            raise
        except Exception as error:
            raise HardwareError(f"{self.name} failed: {type(error).__name__}: {error}") from error
        if values.dtype.kind not in "iuf" or not values.size:
            raise HardwareError(f"{self.name} gave {answer!r:.60}, which is not a power in {self._unit}")
        if doubt := self._doubt(values):
            raise HardwareError(f"{self.name} gave {answer!r:.60}, not a power in {self._unit}: {doubt}")
        self._has_read = True
        peak = dbm = float(values.max())
        if self._unit != "dBm":
            dbm = 10 * math.log10(peak * _MILLIWATTS[self._unit]) if peak > 0 else math.nan
        # SCPI's "no result" is 9.91e37, and a trace that holds frequencies has its peak in gigahertz.
        if not _PLAUSIBLE_DBM[0] <= dbm <= _PLAUSIBLE_DBM[1]:
            raise HardwareError(
                f"{self.name} gave {peak:g}, which is not a power in {self._unit}; "
                "check the unit, and that a measurement has finished and holds only levels"
            )
        return dbm

    def _doubt(self, values: Floats) -> str | None:
        """Why numbers that could be levels are something else."""
        if self._unit != "dBm":
            is_negative = -float(values.min()) > values.max()
            return "power is never negative; zero the sensor, or check `unit`" if is_negative else None
        # A level in dB can pass close to 0 at any time, but hardly at the very first reading.
        if not self._has_read and 0 < np.abs(values).max() < _LIKE_WATTS:
            return 'it looks like watts; set `unit` to "W" or "mW"'
        if values.size > 2 and values.min() == values.max() <= _FLAT_FLOOR_DBM:
            return "the trace is all floor; trigger a sweep and wait for it, and check the reference level"
        return None

    def identity(self) -> str | None:
        """What the instrument calls itself."""
        return None


class ScpiMeter(PowerMeter):
    """A spectrum analyser or power sensor. Once it has worked, a reading that fails is tried again."""

    def __init__(self, resource: str, query: str, settings: MeterSettings) -> None:
        super().__init__(
            self._measure,
            unit=settings.unit,
            settle_s=settings.settle_s,
            averages=settings.averages,
            name=resource,
        )
        self._commands = (*settings.each_reading, query)
        self._has_answered = False
        self.instrument = ScpiInstrument(
            resource,
            settings.setup,
            settings.timeout_s,
            settings.visa_library,
            baud=settings.baud,
            line_ending=settings.line_ending,
        )

    def _measure(self) -> list[float]:
        try:
            answer = self.instrument.send(self._commands)
        except HardwareError:
            if not self._has_answered:
                raise
            answer = self.instrument.send(self._commands)
        self._has_answered = True
        try:
            values = parse_values(answer)
        except ValueError:
            self.instrument.close()  # A binary block can hold LFs, so more of it may be unread.
            raise HardwareError(
                f"{self.name} answered {self._commands[-1]!r} with {answer!r:.60}, not with numbers in "
                "ASCII; check the query, and for a trace add FORM ASC to the set-up"
            ) from None
        if self._unit != "dBm":
            return values
        if len(values) % 2 == 0 and not any(values[1::2]):  # A network analyser's (value, 0) for each point.
            values = values[::2]
        if doubt := _other_than_levels(values):
            raise HardwareError(f"{self.name} answered {self._commands[-1]!r} with {answer!r:.60}: {doubt}")
        return values

    def identity(self) -> str | None:
        return self.instrument.identity()

    def close(self) -> None:
        self.instrument.close()


def _other_than_levels(values_dbm: list[float]) -> str | None:
    if max(values_dbm) <= _FLOOR_MARK_DBM:
        return "that is the mark of an empty trace; trigger a sweep and wait for it, with `each_reading`"
    if len(values_dbm) == 1:
        return None
    lower, upper = sorted((values_dbm[::2], values_dbm[1::2]), key=max)
    in_pairs = len(values_dbm) % 2 == 0 and min(upper) - max(lower) > _PAIR_GAP_DB
    # A peak of exactly 0 is a flag or padding, unless the points beside it rise towards it.
    is_flag = max(values_dbm) == 0 and max(filter(None, values_dbm), default=-math.inf) < -_PAIR_GAP_DB
    if in_pairs or is_flag or max(map(abs, values_dbm)) < 1:
        return "those are not levels alone; ask for magnitudes in dB, with no phase, status or frequency"
    return None


def parse_values(answer: str) -> list[float]:
    """The numbers in an instrument's answer. Where it answers several queries, the last one counts."""
    text = answer.rstrip("; ").rpartition(";")[2].strip()
    if header := re.match(r"#(\d)", text):  # Some analysers wrap even an ASCII trace as a block.
        text = text[2 + int(header[1]) :]
    values = [float(cell) for cell in re.sub("(?i)dbm|,", " ", text).split()]
    if not values:
        raise ValueError("no numbers")
    return values


def open_meter(settings: MeterSettings) -> PowerMeter:
    """The meter that `settings` describe. Close it afterwards, or use it in a `with` block."""
    if settings.resource is not None and settings.query is not None:
        return ScpiMeter(settings.resource, settings.query, settings)
    name = settings.function or ""
    return PowerMeter(
        load_callable(name),
        unit=settings.unit,
        settle_s=settings.settle_s,
        averages=settings.averages,
        name=name,
    )
