"""A site's drawing, the patterns that it chooses among, and the probes made from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..support.arrays import Complexes, Floats, States
from ..support.probe import Probe
from .calibration import Calibration
from .channel import Channels, line_of_sight
from .panel import Panel, phasor
from .settings import CodebookSettings, RadioSettings


def steering_beams(
    panel: Panel,
    directions_deg: Sequence[tuple[float, float]],
    transmitter_deg: tuple[float, float],
    focus_m: float | None = None,
    transmitter_distance_m: float | None = None,
) -> Complexes:
    """Ω(direction)·conj(Ω(transmitter)), (C, Q), unquantised. A distance makes that side spherical."""
    azimuths_deg, elevations_deg = np.array(directions_deg, float).T
    incoming = panel.incoming(*transmitter_deg, transmitter_distance_m)
    return panel.outgoing(azimuths_deg, elevations_deg, focus_m) * incoming.conj()


@dataclass(frozen=True, eq=False)
class Codebook:
    """C patterns of one surface."""

    panel: Panel
    patterns: States
    """(C, Q)"""
    beams: Complexes
    """(C, Q): the reflection that each pattern stands for, before quantisation."""
    names: tuple[str, ...]
    directions_deg: tuple[tuple[float, float], ...] | None = None

    @classmethod
    def steered(
        cls, panel: Panel, grid: CodebookSettings, radio: RadioSettings, transmitter_azimuth_deg: float
    ) -> Self:
        """A beam for each direction of `grid`, taken to the nearest states."""
        directions_deg = tuple(grid.directions_deg())
        beams = steering_beams(
            panel,
            directions_deg,
            (transmitter_azimuth_deg, radio.transmitter_elevation_deg),
            grid.focus_m,
            radio.transmitter_distance_m if radio.waves == "spherical" else None,
        )
        names = tuple(map(str, range(len(beams))))
        return cls(panel, panel.nearest_states(beams), beams.astype(np.complex64), names, directions_deg)

    def calibrated(self, calibration: Calibration) -> Self:
        """The same beams, with each element's error of phase taken out."""
        beams = self.beams * phasor(-np.angle(calibration.gains.values))
        patterns = np.where(beams == self.beams, self.patterns, self.panel.nearest_states(beams))
        return replace(self, patterns=patterns, beams=beams.astype(np.complex64))

    @classmethod
    def given(cls, panel: Panel, names: Sequence[str], patterns: States) -> Self:
        """The user's `patterns` (C, Q), whose directions are not known."""
        return cls(panel, patterns, panel.states.astype(np.complex64)[patterns], tuple(names))

    def probe_patterns(self, probes: Sequence[Probe]) -> States:
        """Each probe's beams, added up and taken to this surface's states: (P, Q)."""
        width = max((len(probe.beams) for probe in probes), default=1)
        beams, phases_deg = np.zeros((2, len(probes), width), np.intp)
        used = np.zeros(beams.shape, np.float32)
        for row, probe in enumerate(probes):
            count = len(probe.beams)
            beams[row, :count], phases_deg[row, :count], used[row, :count] = probe.beams, probe.phases_deg, 1
        weights = used * phasor(np.radians(phases_deg, dtype=np.float32))
        patterns = self.panel.nearest_states((weights[:, None, :] @ self.beams[beams])[:, 0])
        single = used.sum(axis=1) == 1
        patterns[single] = self.patterns[beams[single, 0]]
        return patterns


@dataclass(frozen=True, eq=False)
class Drawing:
    """A site as its scenario draws it: in an empty room, and no flaws but those of its calibration."""

    radio: RadioSettings
    panel: Panel
    transmitter_azimuth_deg: float
    grid: CodebookSettings
    calibration: Calibration | None = None

    def line_of_sight(self, receivers: Floats) -> Channels:
        """The channels to `receivers` (n, 3): azimuth and elevation in degrees, and distance in metres.

        They are (n, Q): at the carrier, and from one antenna that has the gain of all.
        """
        single = self.radio.model_copy(update={"subcarriers": 1, "antennas": 1})
        sight = line_of_sight(single, self.panel, self.transmitter_azimuth_deg, receivers)
        h = sight.h[:1] * math.sqrt(self.radio.antennas)
        if self.calibration:
            h *= self.calibration.factors.astype(np.complex64)
        return Channels(np.broadcast_to(h, sight.g.shape), sight.g)
