"""Whether a board hangs as it did, judged by the field that its elements see."""

from collections.abc import Iterator

import numpy as np

from ..radio.panel import Panel, phasor
from ..steering.diagnosis import Diagnosis
from ..support.arrays import Complexes

_LEAST_GAIN = 30.0
"""How much better another mounting must fit, in the misfit of one element."""
_LEAST_LIKENESS = 0.6


def compare_fields(before: Complexes, now: Diagnosis) -> tuple[float, str | None]:
    """How alike the field is to that `before` (Q,), from 0 to 1, and any other mounting that explains it.

    Beams alone cannot tell: on a 1-bit board that is upside down they point just where they did.
    """
    working, panel = ~now.health.dead, now.panel
    measured = now.measured.elements[working]
    total = float(np.vdot(measured, measured).real)

    def explained(field: Complexes) -> float:
        field = field.ravel()[working]
        twins = (field, field.conj()) if len(panel.states) == 2 else (field,)
        return float(max(abs(np.vdot(twin, measured)) ** 2 for twin in twins) / np.vdot(field, field).real)

    most, as_before = explained(now.health.expected), explained(before)
    best, name = max((explained(field), name) for name, field in _other_mountings(panel, before))
    is_clear = (
        best - as_before > _LEAST_GAIN * (total - best) / len(measured)
        and most - best < (most - as_before) / 2.5
        and best > _LEAST_LIKENESS * most
    )
    return min(as_before / most, 1.0), name if is_clear else None


def _other_mountings(panel: Panel, field: Complexes) -> Iterator[tuple[str, Complexes]]:
    grid = field.reshape(panel.rows, panel.columns)
    yield "upside down", grid[::-1, ::-1]
    yield "mirrored", grid[:, ::-1]
    yield "mirrored", grid[::-1]
    # A quarter turn moves elements to where none was measured, so the strongest wave is carried there.
    padded = (8 * panel.rows, 8 * panel.columns)
    peak = np.unravel_index(np.abs(np.fft.fft2(grid, padded)).argmax(), padded)
    down, across = (2 * np.pi * np.fft.fftfreq(size)[index] for size, index in zip(padded, peak, strict=True))
    rows, columns = np.indices(grid.shape)
    aspect = panel.pitch_across_m / panel.pitch_down_m
    for sign in (1, -1):
        yield "turned by a quarter", phasor(sign * (down * aspect * columns - across / aspect * rows))
