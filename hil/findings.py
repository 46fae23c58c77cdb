"""A diagnosis in words, as a map for the terminal, and as a calibration."""

import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..radio.calibration import Calibration, MeasuredSurface, Polar
from ..radio.codebook import Drawing
from ..steering.diagnosis import Diagnosis
from ..support.arrays import Indices
from .wiring import place_name

_WANTED_SEPARATION = 5.5
_ELEMENTS_NAMED = 8
_CLEAR_RATIO = 1.6
_ODD_DB, _ODD_DEG, _ODD_DEVIATIONS = 3.0, 45.0, 4.0
LEGEND = "X dead   ? unclear   - weak   + strong   ~ out of phase   . sound"


def problem_text(found: Diagnosis) -> str:
    """Why there is no answer, and what would help."""
    lacking = (_WANTED_SEPARATION / max(found.health.typical_separation, 0.1)) ** 2
    match found.problem:
        case "no signal":
            return (
                "readings do not depend on the pattern: either every element is dead, as without supply, or "
                "the signal is far too weak; check the transmitter, the meter's tuning and both antennas"
            )
        case "weak signal":
            return (
                f"the signal is too weak to judge elements, by about {10 * math.log10(lacking):.0f} dB; "
                f"bring the antennas closer, raise the power, or take {math.ceil(lacking)} times as many "
                "--readings or `averages` of the meter"
            )
        case "direct path":
            return (
                "the surface's signal is too weak beside a path that passes it by; turn the antennas away "
                "from each other and from the mirror direction, or put an absorber between them"
            )
        case "restless room":
            return (
                f"the room is too restless: readings stray {found.scatter / found.noise:.1f} times as far as "
                "the meter's noise explains; keep the receiver and people still, and let the bench warm up"
            )
        case "carry-over":
            return (
                "readings carry over from the pattern before; turn off max-hold and trace averaging, trigger "
                "a new sweep for each reading (`each_reading`), or raise `settle_s`"
            )
    return ""


def dead_text(dead: Collection[int], failed: Mapping[str, Indices], columns: int) -> str:
    """Such as `9 dead elements: the shift register of column 5, rows 1 to 8; row 2 column 3`."""
    single = sorted(set(dead).difference(*(members.tolist() for members in failed.values())))
    names = [*failed, *(place_name(element, columns) for element in single)]
    shown = names[: max(_ELEMENTS_NAMED, min(len(failed), 4 * _ELEMENTS_NAMED))]
    more = f"; and {len(names) - len(shown)} more" * (len(names) > len(shown))
    return f"{len(dead)} dead element{'s' * (len(dead) != 1)}: {'; '.join(shown)}{more}"


def verdict_text(found: Diagnosis) -> str:
    if found.problem:
        return f"no answer: {problem_text(found)}"
    if found.dead:
        return dead_text(found.dead, found.health.failed_groups, found.panel.columns)
    judged = found.panel.elements - int(found.health.unclear.sum())
    return f"no dead element among {judged}" + " that could be judged" * (judged < found.panel.elements)


def element_marks(found: Diagnosis) -> list[str]:
    """A symbol of `LEGEND` for each element. A flaw is marked only if noise does not explain it."""
    health = found.health
    gain_db, phase_deg = 20 * np.log10(np.abs(health.gains) + 1e-30), np.angle(health.gains, deg=True)
    noise = _ODD_DEVIATIONS * np.sqrt(found.variance / 2) / np.abs(health.expected)
    odd_size = np.abs(np.abs(health.gains) - 1) > noise
    conditions = {
        "X": health.dead,
        "?": health.unclear,
        "-": odd_size & (gain_db < -_ODD_DB),
        "+": odd_size & (gain_db > _ODD_DB),
        "~": np.abs(phase_deg) > np.maximum(_ODD_DEG, np.degrees(noise)),
    }
    return [str(mark) for mark in np.select(list(conditions.values()), list(conditions), ".")]


def element_map(found: Diagnosis) -> str:
    """The surface as text, seen from the front."""
    rows = np.reshape(element_marks(found), (found.panel.rows, found.panel.columns))
    width = len(str(found.panel.columns))
    lines = [["", *map(str, range(1, found.panel.columns + 1))]]
    lines += [[str(number), *row] for number, row in enumerate(rows, 1)]
    return "\n".join(f"{line[0]:>3} " + " ".join(cell.rjust(width) for cell in line[1:]) for line in lines)


def phase_sign(found: Diagnosis, drawing: Drawing) -> int:
    """1 if the measured phases are the true ones, −1 if their negatives are, and 0 if that is unknown.

    With two states both give the same readings, as from a receiver on the other side of the mirror direction.
    It is settled if only one of those two places lies within the scenario's ranges.
    """
    if len(found.panel.states) > 2:
        return 1
    radio = drawing.radio
    azimuths_deg, elevations_deg = (
        np.arange(max(low - 3, -90), min(high + 3, 90) + 1e-6, 1.5)
        for low, high in (radio.receiver_azimuth_deg, radio.receiver_elevation_deg)
    )
    expected, matches = found.health.expected, np.zeros(2)
    for elevation_deg in elevations_deg:
        places = np.broadcast_arrays(azimuths_deg, elevation_deg, np.mean(radio.receiver_distance_m))
        sight = drawing.line_of_sight(np.stack(places, axis=1))
        waves = np.exp(1j * np.angle(sight.g.conj() * sight.h))
        matches = np.maximum(matches, np.abs(waves @ np.c_[expected.conj(), expected]).max(axis=0))
    if matches.max() < max(_CLEAR_RATIO * matches.min(), 0.5 * np.abs(expected).sum()):
        return 0
    return 1 if matches[0] > matches[1] else -1


def as_calibration(
    found: Diagnosis, sign: int, mounting: tuple[tuple[int, bool], ...], conditions: dict[str, Any]
) -> Calibration:
    """A phase of the wrong sign would double an element's error, so without `sign` only sizes are kept."""
    gains, response = found.health.likely_gains, found.response
    return Calibration(
        surface=MeasuredSurface.of(found.panel),
        conditions=conditions,
        mounting=mounting,
        dead=tuple(found.dead),
        gains=Polar.of(np.where(found.health.dead, 1, np.abs(gains) * np.exp(1j * sign * np.angle(gains)))),
        response=Polar.of(np.r_[response.constant, response.elements]),
        scatter_dbm=round(20 * math.log10(found.scatter), 2),
    )
