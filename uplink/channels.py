"""The channels of one round, and drawing them from a layout."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..radio.rician import draw_rician, line_array_response, path_gain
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
