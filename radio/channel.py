"""The channel of Ben Issaid et al.: line of sight on both sides, and scatterers round the transmitter.

g = √(G·L)·e^{jη}·Ω, and h is the same plus (1/S)·Σ γ_s·√(G·L)·Ω over S scatterers, with γ_s ~ CN(0, 1).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..support.arrays import Complexes, Floats, Indices
from .panel import Panel, phasor
from .settings import RadioSettings

_ELEMENT_PATTERN_EXPONENT = 0.285
_REFERENCE_DISTANCE_M = 3.0


@dataclass(frozen=True)
class Channels:
    """n channel samples: `h` (n, Q) to the surface, `g` (n, Q) from it, and `direct` (n,) past it."""

    h: Complexes
    g: Complexes
    direct: Complexes | None = None

    @cached_property
    def _cascade(self) -> Complexes:
        return self.g.conj() * self.h

    def take(self, rows: Indices) -> Channels:
        return Channels(self.h[rows], self.g[rows], None if self.direct is None else self.direct[rows])

    def fields(self, reflection: Complexes) -> Complexes:
        """Σ conj(g)·φ·h, plus the direct path, for patterns of `reflection` (C, Q): (n, C)."""
        fields = self._cascade @ reflection.astype(self.h.dtype, copy=False).T
        return fields if self.direct is None else fields + self.direct[:, None]

    def own_fields(self, reflection: Complexes) -> Complexes:
        """Each sample's field (n,) through its own pattern, of `reflection` (n, Q)."""
        fields: Complexes = np.einsum("nq,nq->n", self._cascade, reflection)
        return fields if self.direct is None else fields + self.direct


def complex_normal(rng: np.random.Generator, *shape: int) -> Complexes:
    """Draws from CN(0, 1)."""
    parts = rng.standard_normal((*shape, 2), np.float32) * np.float32(0.5**0.5)
    return parts.view(np.complex64)[..., 0]


def path_amplitude(
    radio: RadioSettings, panel: Panel, elevation_deg: ArrayLike, distance_m: ArrayLike
) -> Floats:
    """√(G·L), with G = 2(2q+1)·cos(b)^2q and L = (λ/4π)²·d^−n."""
    exponent = 2 * _ELEMENT_PATTERN_EXPONENT
    element_gain = 2 * (exponent + 1) * np.maximum(np.cos(np.radians(elevation_deg)), 0) ** exponent
    path_gain = (panel.wavelength_m / (4 * np.pi)) ** 2 * np.power(distance_m, -radio.path_loss_exponent)
    return np.asarray(np.sqrt(element_gain * path_gain), np.float32)


def reference_amplitude(radio: RadioSettings, panel: Panel) -> float:
    """The line-of-sight field of an aligned, lossless surface at 3 m on broadside: the scale for noise."""
    incoming = path_amplitude(radio, panel, radio.transmitter_elevation_deg, radio.transmitter_distance_m)
    return panel.elements * float(incoming) * float(path_amplitude(radio, panel, 0.0, _REFERENCE_DISTANCE_M))


def draw_receivers(radio: RadioSettings, count: int, rng: np.random.Generator) -> Floats:
    """Positions (count, 3): azimuth and elevation in degrees, and distance in metres."""
    low, high = np.array(
        [radio.receiver_azimuth_deg, radio.receiver_elevation_deg, radio.receiver_distance_m]
    ).T
    return rng.uniform(low, high, (count, 3)).astype(np.float32)


def line_of_sight(
    radio: RadioSettings, panel: Panel, transmitter_azimuth_deg: float, receivers: Floats
) -> Channels:
    """The channels to `receivers` (n, 3), with no scatterers and no random phase."""
    spherical = radio.waves == "spherical"
    elevation_deg, distance_m = radio.transmitter_elevation_deg, radio.transmitter_distance_m
    h = panel.incoming(transmitter_azimuth_deg, elevation_deg, distance_m if spherical else None)
    h = (h * path_amplitude(radio, panel, elevation_deg, distance_m)).astype(np.complex64)
    azimuths_deg, elevations_deg, distances_m = receivers.T
    g = panel.outgoing(azimuths_deg, elevations_deg, distances_m if spherical else None).astype(np.complex64)
    g *= path_amplitude(radio, panel, elevations_deg, distances_m)[:, None]
    return Channels(np.broadcast_to(h, g.shape), g)


def draw_channels(
    radio: RadioSettings,
    panel: Panel,
    transmitter_azimuth_deg: float,
    receivers: Floats,
    rng: np.random.Generator,
) -> Channels:
    """One sample for each of `receivers` (n, 3). Phases and scatterers are new for each."""
    count = len(receivers)
    sight = line_of_sight(radio, panel, transmitter_azimuth_deg, receivers)
    h_turn, g_turn = phasor(rng.uniform(0, 2 * np.pi, (2, count, 1)).astype(np.float32))
    h = sight.h * h_turn
    if radio.scatterers:
        h += scattered_waves(radio, panel, transmitter_azimuth_deg, count, rng)
    return Channels(h, sight.g * g_turn)


def scattered_waves(
    radio: RadioSettings, panel: Panel, transmitter_azimuth_deg: float, count: int, rng: np.random.Generator
) -> Complexes:
    """What the scatterers round the transmitter add to h: (count, Q)."""
    shape, spread_deg = (count, radio.scatterers), radio.scatterer_spread_deg
    azimuth_deg, elevation_deg = (
        rng.uniform(centre_deg - spread_deg, centre_deg + spread_deg, shape).astype(np.float32)
        for centre_deg in (transmitter_azimuth_deg, radio.transmitter_elevation_deg)
    )
    amplitude = path_amplitude(radio, panel, elevation_deg, rng.uniform(*radio.scatterer_path_m, shape))
    weight = complex_normal(rng, *shape) * amplitude / radio.scatterers
    # A plane wave is a column times a row, so the sum over scatterers is one matrix product.
    down, across = panel.plane_wave_factors(np.radians(azimuth_deg), np.radians(elevation_deg))
    return ((down * weight[..., None]).transpose(0, 2, 1) @ across).reshape(count, panel.elements)


def rate_bit_per_s(radio: RadioSettings, received_dbm: Floats) -> Floats:
    """Shannon's rate, ω·log2(1 + P/(ω·N0))."""
    noise_dbm = radio.noise_dbm_per_hz + 10 * np.log10(radio.bandwidth_hz)
    return np.asarray(radio.bandwidth_hz * np.log2(1 + 10 ** ((received_dbm - noise_dbm) / 10)))


def power_dbm(radio: RadioSettings, fields: Complexes) -> Floats:
    """The power that arrives through `fields`. A perfect null is kept finite."""
    return np.asarray(20 * np.log10(np.maximum(np.abs(fields), 1e-30)) + radio.transmit_power_dbm)


def noise_amplitude(radio: RadioSettings, reference: float) -> float:
    """The root mean square of a reading's complex noise: `reading_noise_db` from `reference`."""
    return reference * 10 ** (radio.reading_noise_db / 20)


def noisy_power_dbm(
    radio: RadioSettings, fields: Complexes, reference: float, rng: np.random.Generator
) -> Floats:
    """What a meter shows: each field gets noise of its own, scaled to the `reference` amplitude."""
    return power_dbm(radio, fields + noise_amplitude(radio, reference) * complex_normal(rng, *fields.shape))
