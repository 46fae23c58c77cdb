"""Where the loop's readings come from: a scene on a simulated or a real clock, or a bench."""

import time
from dataclasses import dataclass
from typing import Protocol

from ..hil.readings import Meter, Surface
from ..radio.scenes import LinkScore, Pattern, Scene
from ..support.arrays import States
from ..support.errors import InputError

_MOST_SCORED_IN_A_GAP = 100


@dataclass(frozen=True, slots=True)
class LinkReading:
    time_s: float
    """When it ended, counted from the start of the first."""
    power_dbm: float
    loss_db: float | None = None
    """The truth, where a scene knows it."""


class Link(Protocol):
    """One receiver behind one surface."""

    @property
    def score(self) -> LinkScore | None:
        """The true loss so far, where a scene knows it."""

    def read(self, pattern: Pattern) -> LinkReading:
        """Set `pattern`, read it once, and leave it set."""


class Clock(Protocol):
    """Such as the module `time`."""

    def monotonic(self) -> float: ...

    def sleep(self, seconds: float, /) -> None: ...


class SceneLink:
    """Each reading takes the scene's `reading_s`: at once, or on a `clock`, by which the scene then moves.

    A caller that falls behind the clock loses those readings, and the last pattern is scored meanwhile.
    """

    def __init__(self, scene: Scene, clock: Clock | None = None) -> None:
        self.scene, self.score = scene, LinkScore()
        self._clock = clock
        self._started_s: float | None = None
        self._slots = 0
        self._held: Pattern | None = None

    def read(self, pattern: Pattern) -> LinkReading:
        if self._clock:
            self._keep_time(self._clock)
        loss_db = self._hold(pattern, 1)
        return LinkReading(self.scene.time_s, self.scene.read_dbm(pattern), loss_db)

    def _hold(self, pattern: Pattern, slots: int) -> float:
        reading_s, self._held = self.scene.motion.reading_s, pattern
        self._slots += slots
        self.scene.move_to(self._slots * reading_s)
        self.score.add(loss_db := self.scene.loss_db(pattern), slots * reading_s)
        return loss_db

    def _keep_time(self, clock: Clock) -> None:
        reading_s, now_s = self.scene.motion.reading_s, clock.monotonic()
        self._started_s = now_s if self._started_s is None else self._started_s
        missed = int((now_s - self._started_s) / reading_s) - self._slots
        stride = 1 + max(missed, 0) // _MOST_SCORED_IN_A_GAP
        for done in range(0, missed, stride):
            assert self._held is not None
            self._hold(self._held, min(stride, missed - done))
        clock.sleep(max(self._started_s + (self._slots + 1) * reading_s - clock.monotonic(), 0))


class BenchLink:
    """Any surface and meter. `codebook` (C, Q) holds the states of the patterns that have an index."""

    score = None

    def __init__(self, surface: Surface, meter: Meter, codebook: States | None, clock: Clock = time) -> None:
        if codebook is None:
            raise InputError("the site has no patterns; give it a `surface` or a file of `patterns`")
        self._surface, self._meter, self._codebook, self._clock = surface, meter, codebook, clock
        self._started_s: float | None = None

    def read(self, pattern: Pattern) -> LinkReading:
        self._started_s = self._clock.monotonic() if self._started_s is None else self._started_s
        self._surface.set_pattern(self._codebook[pattern] if isinstance(pattern, int) else pattern)
        power_dbm = self._meter.read_dbm()
        return LinkReading(self._clock.monotonic() - self._started_s, power_dbm)
