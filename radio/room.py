"""Echoes by the method of images, shadow, and a direct path, all with the phase of their length.

Points are in metres from the surface's centre: x to the right as seen from the front, y up, and z forward.
A wave that travels the distance d gets the factor √(G·L)·exp(−j2πd/λ), and a reflection also −amplitude.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..support.arrays import Complexes, Floats
from .band import antenna_places, each_sample, over_band, subcarriers
from .channel import Channels, path_amplitude, reference_amplitude, scattered_waves
from .panel import Panel, phasor
from .room_settings import RoomSettings, Side
from .settings import RadioSettings

_NORMALS: dict[Side, tuple[int, int, int]] = {
    "floor": (0, -1, 0),
    "ceiling": (0, 1, 0),
    "left": (-1, 0, 0),
    "right": (1, 0, 0),
    "opposite": (0, 0, 1),
}
_SHADOW_EDGE_DEG = 2.0
"""A shadow deepens over this angle, as diffraction leaves no sharp edge."""


def receiver_points(receivers: Floats) -> Floats:
    """Where `receivers` (..., 3) stand, whose azimuth and elevation are angles of reflection."""
    angles_rad = np.radians(receivers[..., :2], dtype=float)
    sines, cosines = np.sin(angles_rad), np.cos(angles_rad)
    towards = [-sines[..., 0] * cosines[..., 1], -sines[..., 1], cosines[..., 0] * cosines[..., 1]]
    return np.asarray(np.stack(towards, axis=-1) * receivers[..., 2:])


def receivers_at(points: Floats) -> Floats:
    """The azimuth and elevation in degrees, and the distance, of `points` (..., 3)."""
    x, y, z = points[..., 0], points[..., 1], points[..., 2]
    level_m = np.hypot(x, z)
    return np.stack(
        [np.degrees(np.arctan2(-x, z)), np.degrees(np.arctan2(-y, level_m)), np.hypot(level_m, y)], -1
    )


def antenna_points(radio: RadioSettings, panel: Panel, azimuth_deg: float) -> Floats:
    """Where the antennas of a transmitter at `azimuth_deg` stand: (M, 3)."""
    return receiver_points(antenna_places(radio, panel, azimuth_deg) * [-1, -1, 1])


def direct_path(radio: RadioSettings, panel: Panel, antennas: Floats, points: Floats) -> Complexes:
    """From `antennas` (M, 3) to `points` (n, 3), with the phase of each length, and a power of 1 in all."""
    lengths_m = np.sqrt(np.square(points[:, None] - antennas).sum(axis=2))
    waves = [phasor(-tone.wavenumber * lengths_m) for tone in subcarriers(radio, panel)]
    return over_band(radio, waves) / math.sqrt(radio.antennas)


@dataclass(frozen=True, eq=False)
class Rooms:
    """n draws of a room round one surface, each with K reflectors and S screens. One serves any batch."""

    settings: RoomSettings
    radio: RadioSettings
    panel: Panel
    normals: Floats
    """(n, K, 3), pointing out of the room."""
    distances_m: Floats
    """(n, K)"""
    amplitudes: Floats
    """(n, K)"""
    screens: Floats
    """(n, S, 5): the bounds of azimuth and of elevation in degrees, and the loss in dB."""

    @classmethod
    def draw(
        cls, settings: RoomSettings, radio: RadioSettings, panel: Panel, count: int, rng: np.random.Generator
    ) -> Self:
        walls = [(*_NORMALS[wall.side], wall.distance_m, wall.amplitude) for wall in settings.reflectors]
        screens = [(*each.azimuth_deg, *each.elevation_deg, each.loss_db) for each in settings.shadows]
        all_walls, all_screens = (
            np.hstack([np.broadcast_to(np.reshape(fixed, (-1, 5)), (count, len(fixed), 5)), drawn])
            for fixed, drawn in (
                (walls, _random_walls(settings, count, rng)),
                (screens, _random_screen(settings, radio, count, rng)),
            )
        )
        return cls(
            settings, radio, panel, all_walls[..., :3], all_walls[..., 3], all_walls[..., 4], all_screens
        )

    def antenna_points(self, azimuth_deg: float) -> Floats:
        """Where the transmitter's antennas really stand, (M, 3), if the drawing has it at `azimuth_deg`."""
        return antenna_points(self.radio, self.panel, azimuth_deg + self.settings.transmitter_error_deg)

    def incoming(self, azimuth_deg: float, rng: np.random.Generator) -> Complexes:
        """h for each draw of the room, with scatterers that are new for each."""
        count, paths = len(self.normals), slice(None if self.settings.transmitter_echoes else 1)
        mirrored = [
            self._with_images(np.broadcast_to(point, (count, 3)))
            for point in self.antenna_points(azimuth_deg)
        ]
        sources, weights = (np.stack(each, axis=1)[:, :, paths] for each in zip(*mirrored, strict=True))
        h = self._waves(sources, weights)
        if self.radio.scatterers:
            azimuth_deg += self.settings.transmitter_error_deg
            h += scattered_waves(self.radio, self.panel, azimuth_deg, count, rng)
        return h

    def channels(self, h: Complexes, antennas: Floats, points: Floats, blocked_db: float = 0.0) -> Channels:
        """The channels to receivers at `points` (n, 3). `blocked_db` is taken from every line of sight."""
        sources, weights = self._with_images(points)
        weights[:, 0] = 10 ** (-(self._shadow_db(points) + blocked_db) / 20)
        g, direct = self._waves(sources[:, None], weights[:, None]).conj(), None
        if self.settings.direct_db is not None:
            direct = direct_path(self.radio, self.panel, antennas, points)
            direct = (self._direct_amplitude * direct).astype(np.complex64)
        return Channels(h, g, direct)

    @cached_property
    def _direct_amplitude(self) -> float:
        assert self.settings.direct_db is not None
        return reference_amplitude(self.radio, self.panel) * 10 ** (self.settings.direct_db / 20)

    @cached_property
    def _wavenumbers(self) -> list[float]:
        return [tone.wavenumber for tone in subcarriers(self.radio, self.panel)]

    @cached_property
    def _elements(self) -> tuple[Floats, Floats]:
        """Each element's x and y (2, Q), and its squared distance from the centre (Q,)."""
        grid = np.reshape(np.meshgrid(self.panel.column_offsets_m, self.panel.row_offsets_m), (2, -1))
        return grid.astype(np.float32), np.square(grid).sum(axis=0).astype(np.float32)

    def _with_images(self, points: Floats) -> tuple[Floats, Floats]:
        """Each of `points` (n, 3) and its mirror images, (n, 1 + K, 3), and their weights (n, 1 + K)."""
        gaps_m = self.distances_m - (self.normals @ points[:, :, None])[..., 0]
        images = points[:, None] + 2 * gaps_m[..., None] * self.normals
        weights = np.ones((len(points), 1 + gaps_m.shape[1]))
        # A wall mirrors nothing that stands behind it, and the surface sees no image behind itself.
        weights[:, 1:] = -self.amplitudes * ((gaps_m > 0) & (images[..., 2] > 0))
        return np.concatenate([points[:, None], images], axis=1), weights

    def _waves(self, sources: Floats, weights: Floats) -> Complexes:
        """The field on the elements from M antennas, each with `sources` (n, M, P, 3) of `weights`."""
        spherical = self.settings.spherical or self.radio.waves == "spherical"
        # A plane wave has one direction for the whole array, so its antennas differ in phase alone.
        origins = sources if spherical or sources.shape[1] == 1 else sources.mean(axis=1, keepdims=True)
        paths_m = lengths_m = np.sqrt(np.square(origins).sum(axis=-1))
        if origins is not sources:
            paths_m = (sources * origins).sum(axis=-1) / lengths_m
        elevations_deg = np.degrees(np.arcsin(origins[..., 1] / lengths_m))
        amplitudes = weights * path_amplitude(self.radio, self.panel, elevations_deg, lengths_m)
        offsets_m, squares = self._elements
        length_m = lengths_m.astype(np.float32)[..., None]
        shorter_m = origins[..., :2].astype(np.float32) @ offsets_m
        if spherical:
            # d − √(d² − s), in a form that keeps its precision.
            shorter_m = 2 * shorter_m - squares
            shorter_m /= length_m + np.sqrt(np.abs(length_m**2 - shorter_m))
        else:
            shorter_m /= length_m
        parts = []
        for wavenumber in self._wavenumbers:
            at_centre = (amplitudes * phasor(-wavenumber * paths_m)).astype(np.complex64)
            parts.append((at_centre[:, :, None] @ phasor(wavenumber * shorter_m))[:, :, 0])
        return over_band(self.radio, parts)

    def _shadow_db(self, points: Floats) -> Floats | float:
        if not self.screens.shape[1]:
            return 0.0
        angles_deg, screens = receivers_at(points)[:, None, :2], self.screens
        inside_deg = np.minimum(angles_deg - screens[..., 0:4:2], screens[..., 1:4:2] - angles_deg).min(-1)
        return np.asarray((np.clip(0.5 + inside_deg / _SHADOW_EDGE_DEG, 0, 1) * screens[..., 4]).sum(axis=1))


def _random_walls(settings: RoomSettings, count: int, rng: np.random.Generator) -> Floats:
    """(count, K, 5): a normal, a distance and an amplitude. One in three is a floor or a ceiling."""
    shape = count, settings.random_reflectors
    level, yaw_rad = rng.choice([-1, 1, 0, 0, 0, 0], shape), rng.uniform(-np.pi / 2, np.pi / 2, shape)
    normal = [np.sin(yaw_rad) * (level == 0), level, np.cos(yaw_rad) * (level == 0)]
    nearest, furthest = np.log(settings.reflector_distance_m)
    distances_m = np.exp(rng.uniform(nearest, furthest, shape))
    return np.stack([*normal, distances_m, rng.uniform(*settings.reflector_amplitude, shape)], axis=-1)


def _random_screen(
    settings: RoomSettings, radio: RadioSettings, count: int, rng: np.random.Generator
) -> Floats:
    """(count, 0 or 1, 5): a screen that hides `shadow_share` of the receivers' azimuths."""
    if not settings.shadow_share:
        return np.empty((count, 0, 5))
    low_deg, high_deg = radio.receiver_azimuth_deg
    width_deg = settings.shadow_share * (high_deg - low_deg)
    start_deg = low_deg + rng.random(count) * (high_deg - low_deg - width_deg)
    parts = start_deg, start_deg + width_deg, -90, 90, rng.uniform(*settings.shadow_db, count)
    return np.stack(np.broadcast_arrays(*parts), axis=-1)[:, None]


def draw_in_room(
    settings: RoomSettings,
    radio: RadioSettings,
    panel: Panel,
    transmitter_azimuth_deg: float,
    receivers: Floats,
    rng: np.random.Generator,
) -> Channels:
    """`draw_channels` with a room round it. Each sample has its own phase and scatterers."""
    rooms = Rooms.draw(settings, radio, panel, len(receivers), rng)
    h = rooms.incoming(transmitter_azimuth_deg, rng)
    channels = rooms.channels(h, rooms.antenna_points(transmitter_azimuth_deg), receiver_points(receivers))
    turns = phasor(rng.uniform(0, 2 * np.pi, len(receivers)).astype(np.float32))
    direct = None if channels.direct is None else each_sample(channels.direct, turns)
    return Channels(each_sample(h, turns), channels.g, direct)
