"""What a site's drawing predicts: any pattern's field in each direction, and probes that tell them apart."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..radio.codebook import Drawing
from ..radio.panel import phasor
from ..support.arrays import Complexes, Floats, Indices, States

_MARGIN_DEG = 2.0
"""A transmitter that stands a little off its drawing shifts every beam."""
_AT_ONCE = 256
_GOLDEN = 0.6180339887
_SPOTS_PER_BEAM = 1.2
_WIDEST_SHARE = 0.5
_REACHES = (0.5, 2.0, 100.0)
"""A probe's beams lie packed together, scattered over a part of the range, or anywhere."""


@dataclass(frozen=True, eq=False)
class Directions:
    """D places for a receiver, on an even grid of u = sin(azimuth)·cos(elevation) and v = sin(elevation).

    They cover the receivers' range and the codebook's. A beam is equally wide everywhere on this grid.
    """

    drawing: Drawing
    u: Floats
    v: Floats
    """The grid's axes."""
    cells: Indices
    """(D,): the points that are in range, numbered with u changing fastest."""

    @classmethod
    def covering(cls, drawing: Drawing, per_beam: float, most: int) -> Self:
        """With `per_beam` points across a beam each way, or fewer to stay near `most` in all."""
        radio, grid = drawing.radio, drawing.grid
        azimuths, elevations = (
            np.radians(np.clip([min(both) - _MARGIN_DEG, max(both) + _MARGIN_DEG], -89, 89))
            for both in (
                radio.receiver_azimuth_deg + grid.azimuth_deg,
                radio.receiver_elevation_deg + grid.elevation_deg,
            )
        )
        cosines = np.cos([*elevations, np.clip(0, *elevations)])
        corners = np.outer(np.sin(azimuths), cosines)
        bounds = np.array([[corners.min(), corners.max()], np.sin(elevations)])
        beams = np.ptp(bounds, axis=1) / beam_widths(drawing)
        counts = np.ceil(beams * min(per_beam, np.sqrt(most / beams.prod()))).astype(int)
        u, v = (
            low + (high - low) * (np.arange(count) + 0.5) / count
            for (low, high), count in zip(bounds, np.maximum(counts, 3), strict=True)
        )
        # Away from the horizon, a range of azimuths spans less of u.
        low, high = np.sin(azimuths)[:, None, None] * np.sqrt(1 - v[:, None] ** 2)
        half_step = (u[1] - u[0]) / 2
        inside = (u >= low - half_step) & (u <= high + half_step) & (u**2 + v[:, None] ** 2 < 1)
        return cls(drawing, u, v, np.flatnonzero(inside))

    @property
    def sines(self) -> Floats:
        """(D, 2): u and v."""
        rows, columns = np.divmod(self.cells, len(self.u))
        return np.stack([self.u[columns], self.v[rows]], axis=1)

    @property
    def receivers(self) -> Floats:
        """(D, 3): azimuth and elevation in degrees, and distance in metres. Neighbours differ in distance."""
        u, v = self.sines.T
        near_m, far_m = self.drawing.radio.receiver_distance_m
        distances_m = 1 / (1 / far_m + (np.arange(len(u)) * _GOLDEN % 1) * (1 / near_m - 1 / far_m))
        angles_deg = np.degrees(np.arcsin([u / np.sqrt(1 - v**2), v]))
        return np.column_stack([*angles_deg, distances_m]).astype(np.float32)

    def cascades(self) -> Iterator[Complexes]:
        """(D, Q) in pieces: the path through each element, with a mean amplitude of 1."""
        for receivers in np.array_split(self.receivers, -(-len(self.cells) // _AT_ONCE)):
            sight = self.drawing.line_of_sight(receivers)
            yield _normalised(sight.g.conj() * sight.h)

    def fields(self, patterns: States) -> Complexes:
        """(K, D) through `patterns` (K, Q). An aligned, lossless surface gives 1, at any distance."""
        drawing, panel = self.drawing, self.drawing.panel
        states = (panel.states / panel.elements).astype(np.complex64)
        if drawing.radio.waves == "spherical":
            reflection = states[patterns]
            return np.hstack([reflection @ cascades.T for cascades in self.cascades()])
        # A plane wave is a column times a row, which saves a large surface nine tenths of the work.
        incoming = _normalised(drawing.line_of_sight(self.receivers[:1]).h)
        wavenumber = 2 * np.pi / panel.wavelength_m
        down = phasor(np.outer(-wavenumber * self.v, panel.row_offsets_m).astype(np.float32))
        across = phasor(np.outer(panel.column_offsets_m, -wavenumber * self.u).astype(np.float32))
        fields = np.empty((len(patterns), len(self.cells)), np.complex64)
        for start in range(0, len(patterns), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            lit = (states[patterns[some]] * incoming).reshape(-1, panel.columns)
            grid = down @ (lit @ across).reshape(-1, panel.rows, len(self.u))
            fields[some] = grid.reshape(len(grid), -1)[:, self.cells]
        return fields


def beam_widths(drawing: Drawing) -> Floats:
    """From a beam's peak to its first null, in u and in v."""
    panel = drawing.panel
    sides_m = np.array([panel.columns * panel.pitch_across_m, panel.rows * panel.pitch_down_m])
    return np.asarray(panel.wavelength_m / sides_m)


def wide_probes(drawing: Drawing, count: int, rng: np.random.Generator) -> States:
    """(count, Q): sums of beams at random phases, from two beams to half of all that the range holds."""
    spots = Directions.covering(drawing, _SPOTS_PER_BEAM, 4096)
    places = (spots.sines / beam_widths(drawing)).astype(np.float32)
    sizes = np.geomspace(2, max(len(places) * _WIDEST_SHARE, 2), count).round()[:, None]
    distances = np.linalg.norm(places - rng.choice(places, count)[:, None], axis=2)
    reaches = np.sqrt(sizes) * rng.choice(_REACHES, (count, 1))
    ranks = (distances / reaches + rng.random(distances.shape)).argsort(axis=1).argsort(axis=1)
    weights = (ranks < sizes) * phasor(rng.uniform(0, 2 * np.pi, ranks.shape).astype(np.float32))
    return drawing.panel.nearest_states(weights @ np.vstack([*spots.cascades()]).conj())


def _normalised(paths: Complexes) -> Complexes:
    return np.asarray(paths / np.abs(paths).mean(axis=1, keepdims=True), np.complex64)
