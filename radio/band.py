"""A link's K subcarriers and M transmit antennas: where they lie, and the axes that they give an array.

With one of each, arrays have neither axis. Otherwise they have both, after the samples': (n, K, M, ...).
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from ..support.arrays import Complexes, Floats
from .panel import Panel, phasor
from .settings import RadioSettings


def subcarriers(radio: RadioSettings, panel: Panel) -> list[Panel]:
    """The surface at each subcarrier, from the lowest up. Its pitch stays, so its beams squint."""
    count = radio.subcarriers
    if count == 1:
        return [panel]
    offsets_hz = (np.arange(count) - (count - 1) / 2) * radio.bandwidth_hz / count
    return [replace(panel, frequency_hz=panel.frequency_hz + offset) for offset in offsets_hz.tolist()]


def antenna_offsets_m(radio: RadioSettings, panel: Panel) -> Floats:
    """(M,): each antenna's place along the array, from its centre."""
    pitch_m = radio.antenna_pitch_wavelengths * panel.wavelength_m
    return (np.arange(radio.antennas) - (radio.antennas - 1) / 2) * pitch_m


def antenna_places(radio: RadioSettings, panel: Panel, azimuth_deg: float) -> Floats:
    """(M, 3): azimuth and elevation in degrees, and distance in metres. The array faces the surface."""
    elevation_deg, distance_m = radio.transmitter_elevation_deg, radio.transmitter_distance_m
    if radio.antennas == 1:
        return np.array([[azimuth_deg, elevation_deg, distance_m]])
    aside_m, elevation_rad = antenna_offsets_m(radio, panel), np.radians(elevation_deg)
    level_m, height_m = distance_m * np.cos(elevation_rad), distance_m * np.sin(elevation_rad)
    return np.column_stack(
        [
            azimuth_deg + np.degrees(np.arctan2(aside_m, level_m)),
            np.degrees(np.arctan2(height_m, np.hypot(level_m, aside_m))),
            np.hypot(distance_m, aside_m),
        ]
    )


def delayed(waves: Complexes | Floats, carrier: Panel, subcarrier: Panel, length_m: ArrayLike) -> Complexes:
    """`waves` at a subcarrier, after `length_m`: exp(−j2πΔf·τ) times what they are at the carrier."""
    if subcarrier is carrier:
        return np.asarray(waves)
    turns = phasor((carrier.wavenumber - subcarrier.wavenumber) * np.asarray(length_m, float))
    return np.asarray(waves * turns.astype(np.complex64))


def over_band(radio: RadioSettings, parts: Sequence[Complexes]) -> Complexes:
    """A part (n, M, ...) for each subcarrier as one array. The receiver's side has 1 for M."""
    return parts[0][:, 0] if radio.is_single else np.stack(parts, axis=1)


def each_sample(values: Complexes, factors: Complexes) -> Complexes:
    """`values` (n, ...) times `factors` (n,)."""
    return values * factors.reshape(-1, *[1] * (values.ndim - 1))
