"""The channels of one round, and drawing them from a layout with Rician fading."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..support.arrays import Complexes, Floats
from ..support.errors import InputError
from ..support.seeding import random_stream
from .settings import Layout

MAX_DRAWN_PATHS = 100_000_000


@dataclass(frozen=True)
class Channels:
    """Complex amplitudes among K devices (k), M elements (r), the base station (b) and eavesdropper (e)."""

    h_kr: Complexes
    """(K, M)"""
    h_rb: Complexes
    """(M,)"""
    h_re: Complexes
    """(M,)"""
    h_kb: Complexes
    """(K,)"""
    h_ke: Complexes
    """(K,)"""

    @property
    def devices(self) -> int:
        return len(self.h_kb)

    @property
    def elements(self) -> int:
        return len(self.h_rb)

    def among(self, devices: list[int]) -> Self:
        """The channels of some of the devices."""
        return replace(self, h_kr=self.h_kr[devices], h_kb=self.h_kb[devices], h_ke=self.h_ke[devices])

    def paths(self) -> tuple[Complexes, Complexes]:
        """The paths by way of each element (2, K, M) and the direct ones (2, K); base station first."""
        to_receivers = np.array([self.h_rb, self.h_re]).conj()
        return to_receivers[:, None, :] * self.h_kr, np.array([self.h_kb, self.h_ke])

    def combined(self, theta: Floats) -> Complexes:
        """`H_k = Σ_m conj(h_rb[m])·exp(jθ_m)·h_kr[k,m] + h_kb[k]`, then the eavesdropper's: (2, K)."""
        reflected, direct = self.paths()
        combined: Complexes = reflected @ np.exp(1j * theta) + direct
        return combined


def draw_channels(layout: Layout, rng: np.random.Generator) -> Channels:
    """One independent draw of every link, by the paper's equation (31).

    Elements are drawn last and in order, so from the same stream a larger surface extends a smaller one.
    """
    devices_m = np.array(layout.devices_m, float)
    receivers_m = np.array([layout.base_station_m, layout.eavesdropper_m], float)

    distance_m = np.linalg.norm(receivers_m[:, None] - devices_m, axis=-1)
    gain = path_gain(distance_m, layout.direct_exponent, layout.gain_at_1m)
    direct = draw_rician(rng, gain, np.ones(gain.shape, complex), layout.direct_rician_factor)

    offset_m = np.vstack([receivers_m, devices_m]) - layout.surface_m
    gain = path_gain(np.linalg.norm(offset_m, axis=-1), layout.surface_exponent, layout.gain_at_1m)
    line_of_sight = line_array_response(offset_m, layout.elements)
    surface = draw_rician(rng, gain, line_of_sight.T, layout.surface_rician_factor).T
    return Channels(h_kr=surface[2:], h_rb=surface[0], h_re=surface[1], h_kb=direct[0], h_ke=direct[1])


def seeded_draws(layout: Layout, count: int, seed: int = 0) -> list[Channels]:
    """The first `count` draws that belong to `seed`."""
    if (paths := count * len(layout.devices_m) * layout.elements) > MAX_DRAWN_PATHS:
        raise InputError(f"draws × devices × elements is {paths:,}, over the limit of {MAX_DRAWN_PATHS:,}")
    return [draw_channels(layout, random_stream(seed, "channels", index)) for index in range(count)]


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
