"""`risfleet hil track`: hold the link on a bench."""

import json
import sys
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import Assignments, BenchScenario, Json, RealSite, chosen_scenario

if TYPE_CHECKING:
    from ..live.loop import Step


def track(
    scenario: BenchScenario,
    site: RealSite = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A run's sites/NAME.onnx, to do the searches."),
    ] = None,
    duration_s: Annotated[
        float | None, typer.Option(metavar="S", help="Stop after this long, and not only at Ctrl-C.")
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add every reading to this CSV file.")
    ] = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Find the receiver and follow it, with probes that still carry the link. It needs no training.

    Ctrl-C or SIGTERM ends it with exit status 0, and the best pattern stays set. The first readings must rise
    and fall, so a meter in max-hold is refused. --json prints `readings`, `seconds`, the mean `power_dbm`,
    `tracking_share` and `pattern` at the end, in place of a line each second.
    """
    from ..fleet.bench.hardware import real_site
    from ..live.bench_tracking import track_bench
    from ..support.errors import Interrupted

    if duration_s is not None and not duration_s > 0:
        raise typer.BadParameter("it must be above 0", param_hint="--duration-s")
    chosen = real_site(chosen_scenario(scenario, assignments), site)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        tracked = track_bench(chosen, model, duration_s, log, None if as_json else _EachSecond().show)
    if not tracked.readings:
        raise Interrupted("stopped before the first reading")
    if as_json:
        print(json.dumps(asdict(tracked)))
    else:
        print(
            f"{tracked.readings:,} readings in {tracked.seconds:.1f} s: a mean of {tracked.power_dbm:.2f} "
            f"dBm, tracking for {tracked.tracking_share:.1%} of the time. "
            f"Pattern {tracked.pattern} stays set."
        )


class _EachSecond:
    def __init__(self) -> None:
        self._powers_dbm: list[float] = []
        self._due_s = 1

    def show(self, step: Step) -> None:
        self._powers_dbm.append(step.power_dbm)
        if step.view and step.time_s >= self._due_s:
            view, power_dbm = step.view, sum(self._powers_dbm) / len(self._powers_dbm)
            where = (
                "" if view.direction_deg is None else " at {:+5.1f}°, {:+5.1f}°".format(*view.direction_deg)
            )
            state = "still" if view.still else view.state
            print(
                f"{step.time_s:7.0f} s  {power_dbm:7.2f} dBm  pattern {view.best:<4}{where}  {state}",
                flush=True,
            )
            self._powers_dbm, self._due_s = [], int(step.time_s) + 1
