"""Reads patterns over a positioner's angles, at one frequency or several."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from time import sleep

import numpy as np

from ..data.cells import number
from ..radio.beam_cuts import Cut
from ..radio.cut_tables import LEAST_ANGLES, MeasuredBeam
from ..support.arrays import Floats, States
from ..support.errors import InputError
from .bench_check import refuse_held_readings
from .positioners import Positioner
from .readings import Meter, Surface, read_patterns_dbm

MAX_ANGLES = 3601


def angle_range(text: str) -> Floats:
    """The angles of `FROM:TO:STEP`, in degrees, ends included."""
    parts = [number(part) for part in text.split(":")]
    if len(parts) != 3 or None in parts or not parts[2]:
        raise InputError(f"--angles {text}: write FROM:TO:STEP in degrees, such as -60:60:2")
    start, stop, step = np.array(parts, float)
    if not LEAST_ANGLES - 1 <= (steps := np.floor(abs((stop - start) / step) + 1e-9)) < MAX_ANGLES:
        raise InputError(f"--angles {text}: a beam takes from {LEAST_ANGLES} to {MAX_ANGLES:,} angles")
    return np.asarray(start + np.copysign(step, stop - start) * np.arange(steps + 1)).round(9)


@dataclass(frozen=True, eq=False)
class Scan:
    angles_deg: Floats
    """In the positioner's own terms."""
    move: Positioner
    frequencies_hz: Sequence[float]
    tune: Callable[[float], object] | None = None
    """Sets transmitter and meter. Without it there is one frequency, and they are on it."""
    readings: int = 4
    """For each pattern, angle and frequency. They are averaged as power."""
    pause_s: float = 0.0

    def run(
        self, surface: Surface, meter: Meter, patterns: Mapping[str, States]
    ) -> Iterator[list[MeasuredBeam]]:
        """After each angle, the beams so far. The positioner is slow, so it makes only one pass."""
        asked = np.tile(np.array(list(patterns.values())), (self.readings, 1))
        read_dbm = np.empty((len(self.angles_deg), len(self.frequencies_hz), self.readings, len(patterns)))
        for done, angle_deg in enumerate(self.angles_deg.tolist(), 1):
            self.move(angle_deg)
            sleep(self.pause_s)
            for index, frequency_hz in enumerate(self.frequencies_hz):
                if self.tune:
                    self.tune(frequency_hz)
                read_dbm[done - 1, index].flat = read_patterns_dbm(surface, meter, asked)
            order = np.argsort(self.angles_deg[:done])
            mean_dbm = 10 * np.log10(np.mean(10 ** (read_dbm[order] / 10), axis=2))
            yield [
                MeasuredBeam(name, frequency_hz, Cut(self.angles_deg[order], mean_dbm[:, index, column]))
                for column, name in enumerate(patterns)
                for index, frequency_hz in enumerate(self.frequencies_hz)
            ]
        refuse_held_readings(read_dbm.ravel())
