"""Holding the link on one bench, with no server: `hil track`."""

import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..controller.settings import Site
from ..fleet.bench.hardware import open_bench
from ..hil.bench_check import refuse_held_readings
from ..models.runtime import Classifier
from .links import BenchLink
from .log import ReadingLog, model_name
from .loop import SteeringLoop, Step
from .tracking import site_tracker

_READINGS_CHECKED = 40
"""They include a search, in which the readings of a sound meter rise and fall."""


@dataclass
class Tracked:
    """How it went. A bench cannot know its loss, since that takes a sweep at every moment."""

    readings: int = 0
    seconds: float = 0.0
    power_dbm: float = math.nan
    """The mean over time of every reading, probes included."""
    tracking_share: float = 0.0
    """The share of time in which it was neither searching nor lost."""
    pattern: int | None = None
    """The codebook's pattern that was left set."""

    def add(self, step: Step) -> None:
        assert step.view
        share = 1 - self.seconds / step.time_s if self.seconds else 1.0
        self.power_dbm = share * step.power_dbm + (1 - share) * (self.power_dbm if self.readings else 0)
        self.tracking_share += share * ((step.view.state == "tracking") - self.tracking_share)
        self.readings, self.seconds, self.pattern = self.readings + 1, step.time_s, step.view.best


def track_bench(
    site: Site,
    model: Path | None = None,
    duration_s: float | None = None,
    log: Path | None = None,
    watch: Callable[[Step], None] | None = None,
) -> Tracked:
    """Steer until `duration_s` is over or Ctrl-C is pressed, and leave the best pattern set."""
    tracker, tracked = site_tracker(site, Classifier.load(model) if model else None), Tracked()
    name, patterns = model_name(model.read_bytes() if model else None), tracker.site.patterns
    with ExitStack() as stack:
        bench = stack.enter_context(open_bench(site))
        loop = SteeringLoop(BenchLink(bench, bench, patterns), tracker)
        lines = stack.enter_context(ReadingLog(log)) if log else None
        first_dbm: list[float] = []
        with suppress(KeyboardInterrupt):
            while duration_s is None or tracked.seconds < duration_s:
                tracked.add(step := loop.step())
                if tracked.readings <= _READINGS_CHECKED:
                    first_dbm.append(step.power_dbm)
                    refuse_held_readings(np.array(first_dbm))
                if lines:
                    lines.write(step.time_s, step.pattern, step.power_dbm, name, tracker.view.state)
                if watch:
                    watch(step)
        if patterns is not None and tracked.pattern is not None:
            bench.set_pattern(patterns[tracked.pattern])
            bench.confirm()
    return tracked
