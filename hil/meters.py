"""Power meters: a SCPI instrument or any Python function, with settling and averaging."""

import math
import re
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..support.errors import HardwareError, InputError
from ..support.system import Closable
from ..support.user_code import load_callable
from .scpi import ScpiInstrument
from .settings import MeterSettings

_PLAUSIBLE_DBM = (-300.0, 100.0)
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
        self.instrument = ScpiInstrument(resource, settings.setup, settings.timeout_s, settings.visa_library)

    def _measure(self) -> list[float]:
        try:
            answer = self.instrument.send(self._commands)
        except HardwareError:
            if not self._has_answered:
                raise
            answer = self.instrument.send(self._commands)
        self._has_answered = True
        try:
            return parse_values(answer)
        except ValueError:
            self.instrument.close()  # A binary block can hold LFs, so more of it may be unread.
            raise HardwareError(
                f"{self.name} answered {self._commands[-1]!r} with {answer!r:.60}, not with numbers in "
                "ASCII; check the query, and for a trace add FORM ASC to the set-up"
            ) from None

    def close(self) -> None:
        self.instrument.close()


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
