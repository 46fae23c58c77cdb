"""Records sweeps through any surface and meter, position by position."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path
from typing import Protocol

import numpy as np

from ..radio.pattern_files import PatternFile, read_patterns, write_patterns
from ..support.arrays import States
from ..support.errors import InputError
from ..support.seeding import random_stream
from .bench_check import BenchRefused, BenchReport, amplitude, check_bench, refuse_held_readings
from .conditions import Conditions, ConditionsLog
from .readings import Meter, Surface, read_patterns_dbm
from .sweep_log import Position, Sweep, SweepLog, has_content, patterns_beside

_DRIFT_NOISE_DEVIATIONS = 4.0
_TIMED_READINGS = 5
_FEW_PATTERNS, _EXTREMES = 8, 12
_SUSPECT_FALL_DB, _SUSPECT_SPREAD = 6.0, 3.0
"""A sweep is in doubt if it lies this far below all before it, or spreads over so few times the noise."""


class Itinerary(Protocol):
    """What a recording needs of a site's route."""

    @property
    def positions(self) -> Sequence[Position]: ...

    @property
    def length(self) -> int | None: ...

    @property
    def pause_s(self) -> float: ...

    def go_to(self, number: int, position: Position) -> None: ...


@dataclass(frozen=True)
class Estimate:
    earlier_sweeps: int
    remaining_sweeps: int | None
    readings_a_sweep: int
    sweep_s: float
    """With the pause, but not the time that moving takes."""
    contrast_db: float | None
    """What the bench check found, if it ran."""


class Watcher:
    """Told how a recording goes. This one does nothing."""

    def preparing(self) -> None: ...

    def starting(self, estimate: Estimate) -> None: ...

    def ready_for(self, number: int, position: Position) -> bool:
        """Called before each sweep, and may wait for a person. False ends the recording."""
        return True

    def read(self, done: int, total: int) -> None: ...

    def retaking(self, sweep: Sweep) -> None: ...

    def saved(self, sweep: Sweep) -> None: ...


class Recording:
    """Adds sweeps of `patterns` to `table`, and keeps the patterns beside it. It resumes where it stopped.

    Making one checks that what is there already fits, and touches neither files nor hardware.
    """

    def __init__(
        self,
        table: Path,
        patterns: PatternFile,
        state_count: int,
        route: Itinerary,
        conditions: Conditions | None = None,
    ) -> None:
        if not table.absolute().parent.is_dir():
            raise InputError(f"{table}: its folder does not exist")
        self._patterns, self._state_count, self._route = patterns, state_count, route
        names = [*patterns.probes, *patterns.codebook_names]
        self._states = np.array([patterns.patterns[name] for name in names])
        self._patterns_path = patterns_beside(table)
        self._patterns_saved = self._patterns_path.exists() and _same(
            read_patterns(self._patterns_path, None, state_count), patterns
        )
        if has_content(table) and self._patterns_path.exists() and not self._patterns_saved:
            raise InputError(
                f"{table} was recorded with other patterns than the site now has, so it cannot be added to; "
                "undo the change to the scenario, or give the site another `data`"
            )
        self.log = SweepLog(table, names, len(route.positions[0]) if route.positions else 0)
        if self.log.positions and not self._patterns_saved:
            raise InputError(
                f"{self._patterns_path} is missing; put it back, or give the site another `data`"
            )
        for number, position in enumerate(route.positions, 1):
            taken_at = self.log.positions.get(number, position)
            if taken_at != position and not np.allclose(taken_at, position, rtol=1e-12, atol=0):
                raise InputError(
                    f"{table}: sweep {number} was taken at {taken_at}, not at {position}; "
                    "add new positions at the end of their file, or give the site another `data`"
                )
        self._conditions = ConditionsLog(table) if conditions else None
        if self._conditions and conditions:
            self._conditions.begin(conditions, list(self.log.positions))

    def _missing(self) -> Iterator[int]:
        numbers = islice(count(1), self._route.length)
        return (number for number in numbers if number not in self.log.positions)

    @property
    def remaining(self) -> int | None:
        return None if self._route.length is None else sum(1 for _ in self._missing())

    def record(
        self,
        surface: Surface,
        meter: Meter,
        watcher: Watcher | None = None,
        *,
        check: bool = True,
        drift_limit_db: float = 1.0,
    ) -> None:
        """Check the bench, then take the missing sweeps. One that drifts is taken once more, then kept.

        A sweep that may be only noise has the bench checked again, which ends the recording if it fails.
        """
        watcher, route = watcher or Watcher(), self._route
        varied = self._varied(self._states)
        report = check_bench(surface, meter, varied) if check else self._time_only(surface, meter)
        weakest_peak_dbm = report.peak_dbm
        readings = len(self._states) + 1
        sweep_s = readings * report.reading_s + route.pause_s
        watcher.starting(
            Estimate(len(self.log.positions), self.remaining, readings, sweep_s, report.contrast_db)
        )
        self._save_patterns()
        sweeper = _Sweeper(surface, meter, watcher, drift_limit_db, report.noise_amplitude)
        for number in self._missing():
            position = route.positions[number - 1] if route.positions else ()
            if not watcher.ready_for(number, position):
                return
            route.go_to(number, position)
            sweep = sweeper.take(self._states, number, position)
            if sweep.drifted:
                watcher.retaking(sweep)
                sweep = sweeper.take(self._states, number, position)
            if check:
                refuse_held_readings(sweep.power_dbm)
                if _may_be_noise(sweep, weakest_peak_dbm, report.noise_amplitude):
                    self._check_again(surface, meter, sweep)
                weakest_peak_dbm = min(weakest_peak_dbm, float(sweep.power_dbm.max()))
            if self._conditions:
                self._conditions.note_sweep(number)
            self.log.append(sweep)
            watcher.saved(sweep)

    def _varied(self, patterns: States) -> States:
        """A few patterns can be equally strong on a sound bench, so test it with random ones as well."""
        if len({states.tobytes() for states in patterns}) >= _FEW_PATTERNS:
            return patterns
        shape = (2 * _EXTREMES - _FEW_PATTERNS, patterns.shape[1])
        return np.vstack(
            [patterns, random_stream(0, "varied").integers(self._state_count, size=shape, dtype=np.uint8)]
        )

    def _check_again(self, surface: Surface, meter: Meter, sweep: Sweep) -> None:
        ranked = self._states[sweep.power_dbm.argsort()]
        if len(ranked) > 2 * _EXTREMES:
            ranked = np.vstack([ranked[:_EXTREMES], ranked[-_EXTREMES:]])
        try:
            check_bench(surface, meter, self._varied(ranked))
        except BenchRefused as refusal:
            raise BenchRefused(
                f"stopped at sweep {sweep.number}, as now {refusal}. Earlier sweeps are saved, and the "
                "same command resumes; --no-check records a place with no signal"
            ) from refusal

    def _time_only(self, surface: Surface, meter: Meter) -> BenchReport:
        started = time.perf_counter()
        readings_dbm = read_patterns_dbm(surface, meter, self._states[:1].repeat(_TIMED_READINGS, axis=0))
        reading_s = (time.perf_counter() - started) / _TIMED_READINGS
        return BenchReport(
            None, float(amplitude(readings_dbm).std(ddof=1)), reading_s, float(readings_dbm.max())
        )

    def _save_patterns(self) -> None:
        if not self._patterns_saved:
            if self._patterns_path.exists():
                self._patterns_path.replace(self._patterns_path.with_suffix(".json.old"))
            write_patterns(self._patterns_path, self._patterns, self._state_count)
            self._patterns_saved = True


@dataclass(frozen=True)
class _Sweeper:
    surface: Surface
    meter: Meter
    watcher: Watcher
    drift_limit_db: float
    noise_amplitude: float

    def take(self, patterns: States, number: int, position: Position) -> Sweep:
        power_dbm = read_patterns_dbm(self.surface, self.meter, patterns, self.watcher.read)
        # An early pattern spans most of the sweep, and a strong one shows drift and not noise.
        reference = power_dbm[: -(-len(patterns) // 4)].argmax()
        self.surface.set_pattern(patterns[reference])
        before_dbm, after_dbm = power_dbm[reference], self.meter.read_dbm()
        drift_db = float(after_dbm - before_dbm)
        change = float(abs(amplitude(after_dbm) - amplitude(before_dbm)))
        above_noise = change > _DRIFT_NOISE_DEVIATIONS * 2**0.5 * self.noise_amplitude
        drifted = abs(drift_db) > self.drift_limit_db and above_noise
        return Sweep(number, position, power_dbm, drift_db, drifted)


def _may_be_noise(sweep: Sweep, weakest_peak_dbm: float, noise_amplitude: float) -> bool:
    spread = amplitude(sweep.power_dbm).std() if len(sweep.power_dbm) >= _FEW_PATTERNS else np.inf
    fall_db = max(weakest_peak_dbm - float(sweep.power_dbm.max()), -sweep.drift_db)
    return bool(fall_db > _SUSPECT_FALL_DB or spread < _SUSPECT_SPREAD * noise_amplitude)


def _same(one: PatternFile, other: PatternFile) -> bool:
    return (
        one.probes == other.probes
        and one.codebook_names == other.codebook_names
        and all(np.array_equal(states, other.patterns[name]) for name, states in one.patterns.items())
    )
