"""Why a diagnosis may have no answer. A wrong answer is worse than none."""

from dataclasses import replace
from typing import Literal

import numpy as np

from ..radio.response import Response
from ..support.arrays import Floats
from .phase_retrieval import Estimate, Readings, wave_start

type Problem = Literal["no signal", "weak signal", "direct path", "restless room", "carry-over"]

LEAST_SEPARATION = 3.5
"""Standard deviations between a dead and a working element. With fewer, many of the dead would be missed."""
_SAFE_SEPARATION = 7.0
"""With this many, what has changed in the room is too slight to matter."""
_RESTLESS_RATIO = 1.7
_DEVIATIONS = 5.0


def find_problem(
    readings: Readings, fit: Estimate, separation: float, noise: float, forecasts: Floats
) -> Problem | None:
    """`forecasts` are the last amplitudes as earlier fits predicted them. `noise` is that of a repeat."""
    restless = fit.scatter > _RESTLESS_RATIO * noise
    # With two unknowns an element, even pure noise can be fitted. But it cannot be foretold.
    latest = slice(len(forecasts) // 2, None)
    if not _related(forecasts[latest], readings.amplitudes[-len(forecasts) :][latest], 0.4):
        return "restless room" if readings.amplitudes.std() > 2 * noise else "no signal"
    if separation >= (_SAFE_SEPARATION if restless else LEAST_SEPARATION):
        return None
    if restless:
        return "restless room"
    strongest = abs(fit.measured.fields(readings.panel, fit.measured.best_pattern(readings.panel)))
    return "direct path" if abs(fit.measured.constant) > 0.4 * strongest else "weak signal"


def carries_over(readings: Readings, response: Response) -> bool:
    """Whether readings hold their maximum, are averaged with others, or belong to the pattern before."""
    amplitudes = readings.amplitudes
    if np.diff(amplitudes).min() >= 0:
        return bool(np.ptp(amplitudes) > 0)
    half = len(amplitudes) // 2
    fitted = np.abs(readings.fields(response))[half:]
    # A slow drift ties an error to the next reading as much as to the last.
    if _related(fitted[:-2] - fitted[2:], readings.errors(response)[half + 1 : -1], 0.08):
        return True
    first = len(amplitudes) // 6  # These patterns were random.
    timely, late = (
        replace(readings, swings=readings.swings[:first], amplitudes=amplitudes[lag : first + lag])
        for lag in (0, 1)
    )
    timely_misfit, late_misfit = (np.square(each.errors(wave_start(each))).sum() for each in (timely, late))
    return bool(late_misfit < 0.85 * min(timely_misfit, first * late.amplitudes.var()))


def _related(cause: Floats, effect: Floats, least_slope: float) -> bool:
    """Whether `effect` rises with `cause`, by more than chance and at least by `least_slope`."""
    cause, effect = cause - cause.mean(), effect - effect.mean()
    by_chance = np.sqrt((cause @ cause) * (effect @ effect) / len(cause))
    return bool(cause @ effect > max(_DEVIATIONS * by_chance, least_slope * (cause @ cause)))
