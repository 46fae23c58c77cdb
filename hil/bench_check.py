"""Tests a bench before hours are spent on it: readings must follow the pattern, and only the present one."""

import time
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Floats, States
from ..support.errors import HardwareError
from ..support.seeding import random_stream
from .readings import Meter, Surface, read_patterns_dbm

_ATTEMPTS = ((24, 10), (128, 30))
"""The patterns surveyed, and the turns of each extreme. Only a bench that fails goes on to the second."""
_READINGS_A_TURN = 4
_LONG_RUN = 24
_STANDARD_ERRORS = 5.0
_LEAST_CONTRAST_DB = 0.1
_MOST_CARRIED_SHARE = 0.05
_HOLD_REMEDY = "take the analyser out of max-hold, and trigger a new sweep for each reading (`each_reading`)"


class BenchRefused(HardwareError):
    """Sweeps from this bench would be worthless."""


class _ReadingsHeld(BenchRefused):
    """Readings never fall, which chance does not explain."""


@dataclass(frozen=True)
class BenchReport:
    contrast_db: float | None
    """How far the strongest pattern tried lies above the weakest, if that was tested."""
    noise_amplitude: float
    """The standard deviation of a reading, in √mW."""
    reading_s: float
    """The time to set a pattern and read it."""
    peak_dbm: float
    """The highest reading."""


def amplitude(power_dbm: Floats | float) -> Floats:
    """√mW. Receiver noise is about the same at every level on this scale, as it is not in dB."""
    return np.asarray(10 ** (np.asarray(power_dbm) / 20))


def check_bench(surface: Surface, meter: Meter, patterns: States) -> BenchReport:
    """Raise `BenchRefused`, naming the cause, unless the bench can tell `patterns` (C, Q) apart.

    It finds a strong and a weak pattern, lets the two take turns of a few readings, and compares each
    turn's first reading with its last. The receiver must stay still meanwhile.
    """
    try:
        return _check_once(surface, meter, patterns, *_ATTEMPTS[0])
    except _ReadingsHeld:
        raise
    except BenchRefused:
        # A burst of interference, or a survey that missed every strong pattern, must not condemn a bench.
        return _check_once(surface, meter, patterns, *_ATTEMPTS[1])


def refuse_held_readings(readings_dbm: Floats) -> None:
    """Raise `BenchRefused` if a long run of readings, of unlike patterns, never falls."""
    if len(readings_dbm) < _LONG_RUN or np.diff(readings_dbm).min() < 0:
        return
    if np.ptp(readings_dbm) == 0:
        raise _ReadingsHeld(
            f"readings do not depend on the pattern: all are {readings_dbm[0]:.2f} dBm, "
            f"so an old one may carry over; {_HOLD_REMEDY}"
        )
    raise _ReadingsHeld(f"readings carry over from one to the next: they never fall; {_HOLD_REMEDY}")


def _check_once(surface: Surface, meter: Meter, patterns: States, surveyed: int, turns: int) -> BenchReport:
    rng, started = random_stream(0, "bench check", surveyed), time.perf_counter()
    survey = patterns[rng.permutation(len(patterns))[:surveyed]]
    # Each is read twice and the second reading counts, so that carry-over cannot hide the extremes.
    survey_dbm = read_patterns_dbm(surface, meter, survey.repeat(2, axis=0))
    extremes = survey[[survey_dbm[1::2].argmin(), survey_dbm[1::2].argmax()]]
    order = np.r_[1, np.tile(np.repeat([0, 1], _READINGS_A_TURN), turns)]
    readings_dbm = read_patterns_dbm(surface, meter, extremes[order])
    everything_dbm = np.concatenate([survey_dbm, readings_dbm])
    reading_s = (time.perf_counter() - started) / len(everything_dbm)

    refuse_held_readings(everything_dbm)

    levels = amplitude(readings_dbm[1:]).reshape(turns, 2, _READINGS_A_TURN)
    (fallen, risen), (weak, strong) = levels[..., 0].T, levels[..., -1].T
    contrast_db = float(20 * np.log10(strong.mean() / weak.mean()))
    noise = float(np.sqrt((weak.var(ddof=1) + strong.var(ddof=1)) / 2))
    contrast, margin = strong.mean() - weak.mean(), _STANDARD_ERRORS * np.sqrt(2 / turns)
    if contrast_db < _LEAST_CONTRAST_DB or contrast < margin * noise:
        raise BenchRefused(
            f"readings do not depend on the pattern: the strongest and weakest of {len(survey)} differ by "
            f"{abs(contrast_db):.1f} dB, within the noise; check that the transmitter is on, the meter is "
            "tuned to it and neither holds nor averages its trace, and both antennas face the surface"
        )
    for carried, settled in ((fallen.mean() - weak.mean(), weak), (strong.mean() - risen.mean(), strong)):
        if carried > max(_MOST_CARRIED_SHARE * contrast, margin * settled.std(ddof=1)):
            raise BenchRefused(
                f"readings carry over from the pattern before, by {min(carried / contrast, 1):.0%} of a "
                f"change; {_HOLD_REMEDY}, or turn its trace averaging off, or raise `settle_s`"
            )
    return BenchReport(contrast_db, noise, reading_s, float(everything_dbm.max()))
