"""Rician fading with distance-dependent path loss."""

import numpy as np

from ..support.arrays import Complexes, Floats


def path_gain(distance_m: Floats, exponent: float, gain_at_1m: float) -> Floats:
    """The mean power gain `gain_at_1m · d^−exponent` of a link."""
    return gain_at_1m * distance_m**-exponent


def line_array_response(offset_m: Floats, elements: int) -> Complexes:
    """The line of sight `exp(jπ·m·Δx/d)` to a row of elements, half a wavelength apart along x.

    `offset_m` (..., 2) runs from the row to each node; the result is (..., elements).
    """
    cosine = offset_m[..., 0] / np.linalg.norm(offset_m, axis=-1)
    response: Complexes = np.exp(1j * np.pi * cosine[..., None] * np.arange(elements))
    return response


def draw_rician(rng: np.random.Generator, gain: Floats, line_of_sight: Complexes, factor: float) -> Complexes:
    """One draw of `√gain · (√(κ/(κ+1))·line_of_sight + √(1/(κ+1))·w)`, with w ~ CN(0, 1).

    The Rician `factor` κ is the power of the line of sight over that of the scatter; 0 gives Rayleigh
    fading. `gain` broadcasts against `line_of_sight`, whose shape the result has.
    """
    normal = rng.standard_normal((*line_of_sight.shape, 2))
    scatter = (normal[..., 0] + 1j * normal[..., 1]) / np.sqrt(2)
    channel: Complexes = np.sqrt(gain / (factor + 1)) * (np.sqrt(factor) * line_of_sight + scatter)
    return channel
