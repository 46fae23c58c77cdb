"""The geometry of a surface, and the states that its elements can take.

Angles are measured from broadside. Seen from the front, a transmitter at positive azimuth stands to the right
and at positive elevation above. A receiver's angles are angles of reflection: a mirror sends a wave from
(a, b) on to the receiver at (a, b), which stands on the opposite side.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..support.arrays import Complexes, Floats, States

SPEED_OF_LIGHT_M_PER_S = 299_792_458.0


def phasor(phase_rad: Floats) -> Complexes:
    """exp(j·phase), in the precision given. NumPy vectorises the sine and cosine but not the exponential."""
    result = np.empty(np.shape(phase_rad), np.result_type(phase_rad, np.complex64))
    result.real, result.imag = np.cos(phase_rad), np.sin(phase_rad)
    return result


def ideal_states(bits: int) -> Complexes:
    """Lossless reflections at 2^bits even phases."""
    return phasor(2 * np.pi * np.arange(2**bits) / 2**bits)


@dataclass(frozen=True, eq=False)
class Panel:
    """A rectangular grid of Q elements, numbered row by row from the top left."""

    rows: int
    columns: int
    pitch_across_m: float
    pitch_down_m: float
    frequency_hz: float
    states: Complexes
    """The complex reflection of each state."""

    @property
    def elements(self) -> int:
        return self.rows * self.columns

    @property
    def wavelength_m(self) -> float:
        return SPEED_OF_LIGHT_M_PER_S / self.frequency_hz

    @property
    def wavenumber(self) -> float:
        """2π/λ, in radians a metre."""
        return 2 * np.pi / self.wavelength_m

    @cached_property
    def column_offsets_m(self) -> Floats:
        """(columns,): to the right of the surface's centre."""
        return (np.arange(self.columns) - (self.columns - 1) / 2) * self.pitch_across_m

    @cached_property
    def row_offsets_m(self) -> Floats:
        """(rows,): above the surface's centre."""
        return ((self.rows - 1) / 2 - np.arange(self.rows)) * self.pitch_down_m

    def plane_wave_factors(self, azimuth_rad: Floats, elevation_rad: Floats) -> tuple[Complexes, Complexes]:
        """The two factors of Ω = exp(j2π(x·sin a·cos b + y·sin b)/λ): (..., rows) and (..., columns)."""
        down = (self.wavenumber * self.row_offsets_m).astype(azimuth_rad.dtype)
        across = (self.wavenumber * self.column_offsets_m).astype(azimuth_rad.dtype)
        return (
            phasor(np.multiply.outer(np.sin(elevation_rad), down)),
            phasor(np.multiply.outer(np.sin(azimuth_rad) * np.cos(elevation_rad), across)),
        )

    def incoming(
        self, azimuth_deg: ArrayLike, elevation_deg: ArrayLike, distance_m: ArrayLike | None = None
    ) -> Complexes:
        """The response Ω (..., Q) to a transmitter: a plane wave, or a spherical one from `distance_m`."""
        azimuth, elevation = np.broadcast_arrays(np.radians(azimuth_deg), np.radians(elevation_deg))
        grid: Complexes
        if distance_m is None:
            down, across = self.plane_wave_factors(azimuth, elevation)
            grid = down[..., :, None] * across[..., None, :]
        else:
            azimuth, elevation, distance = (
                np.asarray(value, float)[..., None, None] for value in (azimuth, elevation, distance_m)
            )
            x, y = self.column_offsets_m, self.row_offsets_m[:, None]
            towards = x * np.sin(azimuth) * np.cos(elevation) + y * np.sin(elevation)
            path_m = np.sqrt(distance**2 - 2 * distance * towards + x**2 + y**2)
            grid = phasor(2 * np.pi * (distance - path_m) / self.wavelength_m)
        return grid.reshape(*grid.shape[:-2], self.elements)

    def outgoing(
        self, azimuth_deg: ArrayLike, elevation_deg: ArrayLike, distance_m: ArrayLike | None = None
    ) -> Complexes:
        """The response Ω (..., Q) towards a receiver. Its conjugate is the wave that travels there."""
        return self.incoming(np.negative(azimuth_deg), np.negative(elevation_deg), distance_m).conj()

    def nearest_states(self, wanted: Complexes) -> States:
        """For each wanted reflection, the state nearest in phase."""
        phases = np.angle(self.states)
        order = np.argsort(phases).astype(np.uint8)
        ring = np.concatenate([phases[order[-1:]] - 2 * np.pi, phases[order], phases[order[:1]] + 2 * np.pi])
        # Regular grids put many phases exactly between two states; the margin keeps rounding from deciding.
        borders = (ring[:-1] + ring[1:]) / 2 + 1e-9
        return np.concatenate([order[-1:], order, order[:1]])[np.searchsorted(borders, np.angle(wanted))]
