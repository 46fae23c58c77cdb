"""Beams past both edges of the codebook, for a site whose room has changed.

A transmitter that moves turns every beam, so that some receivers end up past an edge. With these the tracker
reaches them, whichever way it went. The codebook itself stays, and so do the models, tables and boards.
"""

import math
from dataclasses import replace

import numpy as np

from ..radio.codebook import Codebook
from ..radio.scenes import LinkScore, Pattern
from ..steering.strategy import SiteKnowledge
from ..support.arrays import States
from .links import Link, LinkReading

_REACH_SINE = 0.2
"""A move of 11° on broadside, and of more elsewhere."""
_FURTHEST_DEG = 80.0


def with_outer_beams(known: SiteKnowledge) -> SiteKnowledge:
    """They go on in the grid's steps, and follow the codebook in the list. `known` if it has no grid."""
    drawing, inner = known.drawing, known.codebook
    if not (drawing and inner and inner.directions_deg and known.any_pattern and drawing.grid.azimuths > 1):
        return known
    if known.patterns is None or not np.array_equal(known.patterns, inner.patterns):
        return known
    grid, codebook = drawing.grid, inner
    edges_deg, step_deg = list(grid.azimuth_deg), np.ptp(grid.azimuth_deg) / (grid.azimuths - 1)
    for end, way in enumerate((-1, 1)):
        edge_deg = way * edges_deg[end]
        sine = min(math.sin(math.radians(edge_deg)) + _REACH_SINE, math.sin(math.radians(_FURTHEST_DEG)))
        room_deg = math.degrees(math.asin(sine)) - edge_deg
        if step_deg <= 0 or room_deg <= 0:
            continue
        count = min(max(round(room_deg / step_deg), 1), grid.azimuths)
        edges_deg[end] = way * (edge_deg + room_deg)
        bounds_deg = sorted((way * (edge_deg + room_deg / count), edges_deg[end]))
        side = grid.model_copy(update={"azimuths": count, "azimuth_deg": tuple(bounds_deg)})
        outer = Codebook.steered(drawing.panel, side, drawing.radio, drawing.transmitter_azimuth_deg)
        codebook = _joined(codebook, outer.calibrated(drawing.calibration) if drawing.calibration else outer)
    return replace(
        known,
        pattern_count=len(codebook.patterns),
        patterns=codebook.patterns,
        codebook=codebook,
        drawing=replace(drawing, grid=grid.model_copy(update={"azimuth_deg": tuple(edges_deg)})),
    )


def _joined(inner: Codebook, outer: Codebook) -> Codebook:
    return Codebook(
        inner.panel,
        np.vstack([inner.patterns, outer.patterns]),
        np.vstack([inner.beams, outer.beams]),
        inner.names + outer.names,
        (*(inner.directions_deg or ()), *(outer.directions_deg or ())),
    )


class OuterLink:
    """Reads an index past the `count` that `link` knows as the states that it has in `patterns`."""

    def __init__(self, link: Link, count: int, patterns: States | None) -> None:
        self._link, self._count, self.patterns = link, count, patterns

    @property
    def score(self) -> LinkScore | None:
        return self._link.score

    def read(self, pattern: Pattern) -> LinkReading:
        if isinstance(pattern, int) and pattern >= self._count and self.patterns is not None:
            pattern = self.patterns[pattern]
        return self._link.read(pattern)
