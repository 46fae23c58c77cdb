"""A pattern's power against one angle: its direction, width and side-lobe level, and its simulation."""

from dataclasses import dataclass, replace

import numpy as np

from ..support.arrays import Floats, States
from .channel import power_dbm
from .codebook import Drawing

_HALF_POWER_DB = 3.0103
_LEAST_DIP_DB = 2.0
"""A shallower dip is a ripple on one lobe, not a null between two."""
_SIMULATED_STEP_DEG = 0.1


@dataclass(frozen=True)
class BeamFigures:
    peak_dbm: float
    direction_deg: float
    width_deg: float | None
    """Between the half-power points. None if one of them lies outside the cut."""
    side_lobe_db: float | None
    """The strongest other lobe against the main one. None if the cut holds no other."""


@dataclass(frozen=True, eq=False)
class Cut:
    angles_deg: Floats
    """Ascending."""
    power_dbm: Floats

    def figures(self) -> BeamFigures:
        from scipy.signal import find_peaks

        angles, power, top = self.angles_deg, self.power_dbm, int(self.power_dbm.argmax())
        # Padding lets a lobe count that the cut's end slices through.
        peaks = find_peaks(np.pad(power, 1, constant_values=-1e4), prominence=_LEAST_DIP_DB)[0] - 1
        direction_deg, peak_dbm = self._summit(top, *self._fall(top, _HALF_POWER_DB))
        level_dbm = peak_dbm - _HALF_POWER_DB
        left, right = self._fall(top, max(power[top] - level_dbm, 1e-9))
        width_deg = None
        if left >= 0 and right < len(power):
            low, high = (
                np.interp(10 ** (level_dbm / 20), 10 ** (power[pair] / 20), angles[pair])
                for pair in ([left, left + 1], [right, right - 1])
            )
            width_deg = float(high - low)
        others = [
            self._summit(peak, peak - 2, peak + 2)[1] for peak in peaks.tolist() if not left < peak < right
        ]
        return BeamFigures(
            peak_dbm, direction_deg, width_deg, min(max(others) - peak_dbm, 0) if others else None
        )

    def _fall(self, top: int, by_db: float) -> tuple[int, int]:
        """The nearest points on either side that lie `by_db` below `top`, or one past the cut's end."""
        below = np.r_[-1, np.flatnonzero(self.power_dbm <= self.power_dbm[top] - by_db), len(self.power_dbm)]
        return int(below[below < top][-1]), int(below[below > top][0])

    def _summit(self, top: int, left: int, right: int) -> tuple[float, float]:
        """The angle and power at the top of a parabola through the points between `left` and `right`."""
        sampled = float(self.angles_deg[top]), float(self.power_dbm[top])
        if not 0 < top < len(self.power_dbm) - 1:
            return sampled
        near = slice(max(min(left + 1, top - 1), 0), max(right, top + 2))
        offsets_deg = self.angles_deg[near] - sampled[0]
        curve = np.polynomial.Polynomial.fit(offsets_deg, 10 ** ((self.power_dbm[near] - sampled[1]) / 20), 2)
        _, slope, bend = np.pad(curve.convert().coef, (0, 3))[:3]
        if bend >= 0 or not offsets_deg[0] < (summit_deg := -slope / (2 * bend)) < offsets_deg[-1]:
            return sampled
        return sampled[0] + float(summit_deg), sampled[1] + float(20 * np.log10(curve(summit_deg)))


@dataclass(frozen=True)
class Arc:
    """What a cut's angle moves: the receiver along an arc, or the surface on a turntable."""

    elevation_deg: float
    distance_m: float
    turntable_azimuth_deg: float | None = None
    """The receiver's azimuth at a turn of 0. A turn is taken from it and added to the transmitter's."""


def simulated_cut(drawing: Drawing, states: States, arc: Arc, span_deg: tuple[float, float]) -> Cut | None:
    """The drawing's line of sight over `span_deg`, as far as both antennas are in front of the surface."""
    low_deg, high_deg = max(span_deg[0], -180), min(span_deg[1], 180)
    angles_deg = np.linspace(low_deg, high_deg, max(round((high_deg - low_deg) / _SIMULATED_STEP_DEG) + 1, 0))
    transmitters_deg, receivers_deg = np.full_like(angles_deg, drawing.transmitter_azimuth_deg), angles_deg
    if arc.turntable_azimuth_deg is not None:
        transmitters_deg, receivers_deg = (
            transmitters_deg + angles_deg,
            arc.turntable_azimuth_deg - angles_deg,
        )
    seen = np.maximum(np.abs(transmitters_deg), np.abs(receivers_deg)) <= 90
    if seen.sum() < 3:
        return None
    places = np.stack(np.broadcast_arrays(receivers_deg, arc.elevation_deg, arc.distance_m), axis=1)
    fields, reflection = np.zeros(len(places), complex), drawing.panel.states[states][None]
    for azimuth_deg in np.unique(transmitters_deg[seen]):
        same = seen & (transmitters_deg == azimuth_deg)
        sight = replace(drawing, transmitter_azimuth_deg=azimuth_deg).line_of_sight(places[same])
        fields[same] = sight.fields(reflection)[:, 0]
    return Cut(angles_deg[seen], power_dbm(drawing.radio, fields[seen]))
