"""The channel of Ben Issaid et al.: line of sight on both sides, and scatterers round the transmitter.

g = √(G·L)·e^{jη}·Ω, and h is the same plus (1/S)·Σ γ_s·√(G·L)·Ω over S scatterers, with γ_s ~ CN(0, 1).
At each subcarrier, Ω follows its frequency and every path is delayed by its length.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ..support.arrays import Complexes, Floats, Indices
from .band import antenna_offsets_m, antenna_places, delayed, each_sample, over_band, subcarriers
from .panel import Panel, phasor
from .settings import RadioSettings

_ELEMENT_PATTERN_EXPONENT = 0.285
_REFERENCE_DISTANCE_M = 3.0


@dataclass(frozen=True)
class Channels:
    """n channel samples: `h` (n, Q) to the surface, `g` (n, Q) from it, and `direct` (n,) past it.

    With K subcarriers and M transmit antennas they are (n, K, M, Q), (n, K, 1, Q) and (n, K, M).
    """

    h: Complexes
    g: Complexes
    direct: Complexes | None = None

    @cached_property
    def _cascade(self) -> Complexes:
        return self.g.conj() * self.h

    @property
    def subcarriers(self) -> int:
        return self.h.shape[1] if self.h.ndim > 2 else 1

    @property
    def antennas(self) -> int:
        return self.h.shape[2] if self.h.ndim > 2 else 1

    def take(self, rows: Indices | tuple[slice | int, ...]) -> Channels:
        return Channels(self.h[rows], self.g[rows], None if self.direct is None else self.direct[rows])

    def fields(self, reflection: Complexes) -> Complexes:
        """Σ conj(g)·φ·h, plus the direct path, for patterns of `reflection` (C, Q): (n, C).

        Those of several antennas and subcarriers are combined into one, which has no phase.
        """
        cascade = self._cascade
        fields = cascade.reshape(-1, cascade.shape[-1]) @ reflection.astype(self.h.dtype, copy=False).T
        fields = fields.reshape(*cascade.shape[:-1], len(reflection))
        return self._combined(fields if self.direct is None else fields + self.direct[..., None])

    def own_fields(self, reflection: Complexes) -> Complexes:
        """Each sample's field (n,) through its own pattern, of `reflection` (n, Q)."""
        fields: Complexes = np.einsum("n...q,nq->n...", self._cascade, reflection)
        return self._combined(fields if self.direct is None else fields + self.direct)

    def aligned_amplitudes(self) -> Floats:
        """(n,): the field by way of a lossless surface, if every antenna and subcarrier had it aligned."""
        amplitudes: Floats = np.abs(self.h * self.g).sum(axis=-1, dtype=float)
        return self._combined(amplitudes)

    def _combined[Fields: (Complexes, Floats)](self, fields: Fields) -> Fields:
        """√(mean over subcarriers of Σ over antennas of |field|²), as maximum-ratio transmission gives."""
        if self.h.ndim == 2:
            return fields
        # Squares of tiny gains would underflow in single precision.
        power = np.square(np.abs(fields), dtype=float).sum(axis=(1, 2)) / self.subcarriers
        return cast("Fields", np.sqrt(power).astype(fields.dtype))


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
    outgoing = path_amplitude(radio, panel, 0.0, _REFERENCE_DISTANCE_M)
    return panel.elements * float(incoming) * float(outgoing) * math.sqrt(radio.antennas)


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
    spherical, centre_m = radio.waves == "spherical", radio.transmitter_distance_m
    # A plane wave leaves the array on its broadside, alike from every antenna.
    antennas = (
        antenna_places(radio, panel, transmitter_azimuth_deg).T
        if spherical
        else np.array([[transmitter_azimuth_deg], [radio.transmitter_elevation_deg], [centre_m]])
    )
    lit = path_amplitude(radio, panel, antennas[1], antennas[2])[:, None]
    azimuths_deg, elevations_deg, distances_m = receivers.T
    heard = path_amplitude(radio, panel, elevations_deg, distances_m)[:, None]
    hs, gs = [], []
    for tone in subcarriers(radio, panel):
        h = tone.incoming(antennas[0], antennas[1], antennas[2] if spherical else None)
        h *= delayed(lit, panel, tone, centre_m) * phasor(tone.wavenumber * (centre_m - antennas[2, :, None]))
        g = tone.outgoing(azimuths_deg, elevations_deg, distances_m if spherical else None)
        g = g.astype(np.complex64, copy=False)
        g *= delayed(heard, panel, tone, -distances_m[:, None])  # It is conj(g) that travels.
        hs.append(np.broadcast_to(h.astype(np.complex64), (1, radio.antennas, panel.elements)))
        gs.append(g[:, None])
    h = over_band(radio, hs)
    return Channels(np.broadcast_to(h, (len(receivers), *h.shape[1:])), over_band(radio, gs))


def draw_channels(
    radio: RadioSettings,
    panel: Panel,
    transmitter_azimuth_deg: float,
    receivers: Floats,
    rng: np.random.Generator,
) -> Channels:
    """One sample for each of `receivers` (n, 3): azimuth and elevation in degrees, and distance in metres.

    g = √(G·L)·exp(jη)·Ω, with η uniform. h has the same form, plus (1/S)·Σ γ·√(G·L)·Ω over S scatterers with
    γ ~ CN(0, 1). Phases and scatterers are new for each sample. At azimuth a, elevation b and distance d, an
    element x and y wavelengths from the centre has the response Ω = exp(j2π(x·sin a·cos b + y·sin b)) and the
    gain G = 2(2q + 1)·cos(b)^2q, with q = 0.285. The path gain is L = (λ/4π)²·d^−n.

    Subcarriers are the centres of K equal parts of the band. Each path is delayed by its length and Ω follows
    the frequency, so beams squint; path gains and the elements' states stay the carrier's. A scattered path
    leaves the line of antennas at a uniform angle. With spherical waves, each antenna has its own length to
    each element.
    """
    count = len(receivers)
    sight = line_of_sight(radio, panel, transmitter_azimuth_deg, receivers)
    h_turn, g_turn = phasor(rng.uniform(0, 2 * np.pi, (2, count)).astype(np.float32))
    h = each_sample(sight.h, h_turn)
    if radio.scatterers:
        h += scattered_waves(radio, panel, transmitter_azimuth_deg, count, rng)
    return Channels(h, each_sample(sight.g, g_turn))


def scattered_waves(
    radio: RadioSettings, panel: Panel, transmitter_azimuth_deg: float, count: int, rng: np.random.Generator
) -> Complexes:
    """What the scatterers round the transmitter add to h, for `count` samples."""
    shape, spread_deg = (count, radio.scatterers), radio.scatterer_spread_deg
    azimuth_deg, elevation_deg = (
        rng.uniform(centre_deg - spread_deg, centre_deg + spread_deg, shape).astype(np.float32)
        for centre_deg in (transmitter_azimuth_deg, radio.transmitter_elevation_deg)
    )
    length_m = rng.uniform(*radio.scatterer_path_m, shape)
    amplitude = path_amplitude(radio, panel, elevation_deg, length_m)
    weight = (complex_normal(rng, *shape) * amplitude / radio.scatterers)[:, None]
    nearer_m = None
    if radio.antennas > 1:  # Each path leaves the array at any angle.
        sines = np.sin(rng.uniform(-np.pi / 2, np.pi / 2, shape))
        nearer_m = (antenna_offsets_m(radio, panel)[:, None] * sines[:, None]).astype(np.float32)
    parts = []
    for tone in subcarriers(radio, panel):
        weights = delayed(weight, panel, tone, length_m[:, None])
        if nearer_m is not None:
            weights = weights * phasor(tone.wavenumber * nearer_m)
        # A plane wave is a column times a row, so the sum over scatterers is one matrix product.
        down, across = tone.plane_wave_factors(np.radians(azimuth_deg), np.radians(elevation_deg))
        lit = (down[:, None] * weights[..., None]).swapaxes(2, 3) @ across[:, None]
        parts.append(lit.reshape(count, radio.antennas, panel.elements))
    return over_band(radio, parts)


def rate_bit_per_s(radio: RadioSettings, received_dbm: Floats) -> Floats:
    """Shannon's rate, ω·log2(1 + P/(ω·N0))."""
    noise_dbm = radio.noise_dbm_per_hz + 10 * np.log10(radio.bandwidth_hz)
    return np.asarray(radio.bandwidth_hz * np.log2(1 + 10 ** ((received_dbm - noise_dbm) / 10)))


def band_rate_bit_per_s(
    radio: RadioSettings, channels: Channels, fields_of: Callable[[Channels], Complexes]
) -> Floats | None:
    """The mean over subcarriers of the rate through `fields_of` each. None where one power tells the rate."""
    if channels.subcarriers == 1:
        return None
    each = (channels.take(np.s_[:, at : at + 1]) for at in range(channels.subcarriers))
    total = sum(rate_bit_per_s(radio, power_dbm(radio, fields_of(one)).astype(float)) for one in each)
    return np.asarray(total / channels.subcarriers)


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
