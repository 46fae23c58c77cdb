"""A field over a surface as a few waves: what each element should get, judged by all the others.

However a room echoes, the field that reaches a surface changes smoothly from one element to the next. A flaw
of one element does not, and that tells the two apart with no knowledge of the room.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..radio.panel import Panel, phasor
from ..support.arrays import Complexes, Floats

_NEAREST_DIAGONALS = 1.5
"""Antennas are taken to stand at least this many of the surface's diagonals away."""
_OVERSAMPLING = 6
_ELEMENTS_A_WAVE = 8
_MOST_WAVES = 64
_RIDGE = 0.05


def wavefronts(panel: Panel, step_rad: float) -> Complexes:
    """(n, rows, columns): from flat to the most curved, either way, `step_rad` apart at the corners."""
    squares_m2 = panel.row_offsets_m[:, None] ** 2 + panel.column_offsets_m**2
    corner_m2 = max(float(squares_m2.max()), 1e-12)
    most_rad = np.pi * np.sqrt(corner_m2) / (2 * _NEAREST_DIAGONALS * panel.wavelength_m)
    steps = np.ceil(most_rad / step_rad)
    corners_rad = step_rad * np.arange(-steps, steps + 1)
    return phasor(np.multiply.outer(corners_rad, squares_m2 / corner_m2).astype(np.float32))


def plane_wave(shape: tuple[int, ...], spectrum_shape: tuple[int, ...], index: int) -> Complexes:
    """The wave (rows, columns) that the flat `index` of a zero-padded 2-D Fourier transform stands for."""
    down, across = np.divide(np.unravel_index(index, spectrum_shape), spectrum_shape)
    return phasor(2 * np.pi * (down * np.arange(shape[0])[:, None] + across * np.arange(shape[1])))


@dataclass(frozen=True, eq=False)
class SmoothField:
    expected: Complexes
    """(Q,): each element's value, predicted without that element."""
    variance: Floats
    """(Q,): of that prediction."""
    misfit: float
    """The variance of the trusted elements about the waves: noise, and the elements' own flaws."""


def smooth_field(panel: Panel, values: Complexes, trusted: NDArray[np.bool_]) -> SmoothField:
    """Fit waves to the `trusted` of `values` (Q,) by orthogonal matching pursuit, until noise is left."""
    from scipy.fft import fft2

    shape, count = (panel.rows, panel.columns), int(trusted.sum())
    padded = (_OVERSAMPLING * panel.rows, _OVERSAMPLING * panel.columns)

    def spectrum(field: Complexes, front: Complexes) -> Floats:
        flattened = (field * trusted).reshape(shape) * front.conj()
        return np.asarray(np.abs(fft2(flattened.astype(np.complex64), padded)) ** 2)

    front = max(wavefronts(panel, 0.2), key=lambda front: spectrum(values, front).max())
    chance = np.log(panel.elements) + 3  # Noise alone seldom gives a higher peak.
    waves, rest, misfit = np.empty((panel.elements, 0), complex), values, 0.0
    for _ in range(int(np.clip(count // _ELEMENTS_A_WAVE, 1, _MOST_WAVES))):
        power = spectrum(rest, front)
        if waves.size and power.max() < chance * count * misfit:
            break
        waves = np.c_[waves, (front * plane_wave(shape, padded, int(power.argmax()))).ravel()]
        seen = waves[trusted]
        inverse = np.linalg.inv(seen.conj().T @ seen + _RIDGE * np.eye(waves.shape[1]))
        rest = values - waves @ (inverse @ (seen.conj().T @ values[trusted]))
        misfit = float(np.sum(np.abs(rest[trusted]) ** 2)) / max(count - 2 * waves.shape[1], 1)
    leverage = np.sum((waves @ inverse) * waves.conj(), axis=1).real
    left_out = np.where(trusted, 1 / np.maximum(1 - leverage, 0.05), 1)
    return SmoothField(values - rest * left_out, misfit * leverage * left_out, misfit)
