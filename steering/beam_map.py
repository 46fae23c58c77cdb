"""What each pattern reads wherever the receiver is: from the drawing, the site's sweeps, or both."""

from dataclasses import dataclass, replace

import numpy as np

from ..radio.codebook import Drawing
from ..support.arrays import Floats, Indices, States
from ..support.errors import InputError
from ..support.seeding import random_stream
from .beam_layout import sweep_places
from .directions import Directions, beam_widths, wide_probes
from .strategy import SiteKnowledge, drops_db

_CELLS_PER_BEAM = 16
_MOST_CELLS, _MOST_VALUES = 8000, 2**25
_MARGIN_DEG = 3.0
"""Beyond the scenario's ranges, since a transmitter that is off its drawing shifts every beam."""
_PROBES = 96
_FLOOR = 0.08
"""What noise and echoes leave in a null."""
_DRAWING_ERROR = 0.05
_MOST_SWEEPS = 4000
_SWEEPS_IN_A_KERNEL = 12
_SWEEPS_WORTH_OF_THE_BASE = 1.0
_WORST_FIT = 0.9
"""A drawing is left out if the median sweep correlates less than this with its best match."""


@dataclass(frozen=True, eq=False)
class BeamMap:
    """Amplitudes on a grid of X × Y cells, with x changing fastest. A typical best beam has 1."""

    shape: tuple[int, int]
    cells_per_beam: Floats
    """(2,): from a beam's peak to its first null; 0 along y where the beams lie in a row."""
    amplitudes: Floats
    """(X·Y, C + P): of the codebook, then of `probes`."""
    variances: Floats
    """(X·Y,): of the error of a strong amplitude."""
    prior: Floats
    """(X·Y,): where a receiver may be. It adds up to 1."""
    probes: States | None = None
    """(P, Q): wide patterns, to look for a lost receiver."""
    mirror: Floats | None = None
    """(2,): with two states every beam has a twin, so the places p and `mirror` − p read nearly alike."""

    def centres(self, cells: Indices) -> Floats:
        """(2, n): x and y, counted in cells."""
        return np.asarray(np.divmod(cells, self.shape[0])[::-1], np.float32) + np.float32(0.5)

    def coarse_cells(self, per_beam: float) -> Indices:
        """Those cells in range that leave about `per_beam` across a beam each way."""
        strides = np.maximum(self.cells_per_beam / per_beam, 1).round()[:, None]
        cells = np.flatnonzero(self.prior)
        kept = cells[(self.centres(cells) % strides < 1).all(axis=0)]
        return kept if len(kept) else cells


def beam_map(site: SiteKnowledge) -> BeamMap:
    """From all that is known of `site`."""
    drawn = _from_drawing(site, site.drawing) if site.drawing and site.patterns is not None else None
    if site.sweeps_dbm is None or not len(site.sweeps_dbm):
        if drawn is None:
            raise InputError("tracking needs the site's `surface`, or sweeps in its `data`")
        return drawn
    drop_db = drops_db(site.sweeps_dbm[:: -(-len(site.sweeps_dbm) // _MOST_SWEEPS)])
    sweeps = (10 ** (-drop_db / 20)).astype(np.float32)
    return (drawn and _corrected(drawn, sweeps)) or _from_sweeps(sweeps)


def _from_drawing(site: SiteKnowledge, drawing: Drawing) -> BeamMap:
    assert site.patterns is not None
    count, rng = site.pattern_count, random_stream(0, "the tracker's probes")
    probes = wide_probes(drawing, _PROBES, rng) if site.any_pattern else None
    patterns = site.patterns[:count] if probes is None else np.vstack([site.patterns[:count], probes])
    most_cells = min(_MOST_CELLS, _MOST_VALUES // len(patterns))
    directions = Directions.covering(_widened(drawing), _CELLS_PER_BEAM, most_cells)
    u, v, cells = directions.u, directions.v, directions.cells
    amplitudes, prior = np.zeros((len(u) * len(v), len(patterns)), np.float32), np.zeros(len(u) * len(v))
    amplitudes[cells], prior[cells] = np.abs(directions.fields(patterns)).T, 1 / len(cells)
    amplitudes /= np.median(amplitudes[:, :count].max(axis=1)[cells])
    steps, mirror = np.array([u[1] - u[0], v[1] - v[0]]), None
    if site.state_count == 2:
        azimuth, elevation = np.radians(
            [drawing.transmitter_azimuth_deg, drawing.radio.transmitter_elevation_deg]
        )
        specular = np.array([np.sin(azimuth) * np.cos(elevation) - u[0], np.sin(elevation) - v[0]])
        mirror = 2 * (specular / steps + 0.5)
    return BeamMap(
        (len(u), len(v)),
        beam_widths(drawing) / steps,
        np.hypot(amplitudes, _FLOOR, out=amplitudes),
        np.full(len(prior), _DRAWING_ERROR**2, np.float32),
        prior,
        probes,
        mirror,
    )


def _widened(drawing: Drawing) -> Drawing:
    """With a margin, and with one typical distance, so that neighbouring cells read alike."""
    radio = drawing.radio
    typical_m = 2 / sum(1 / bound for bound in radio.receiver_distance_m)
    ranges = {"receiver_distance_m": (typical_m, typical_m)}
    for key in ("receiver_azimuth_deg", "receiver_elevation_deg"):
        ranges[key] = getattr(radio, key)[0] - _MARGIN_DEG, getattr(radio, key)[1] + _MARGIN_DEG
    return replace(drawing, radio=radio.model_copy(update=ranges))


def _corrected(drawn: BeamMap, sweeps: Floats) -> BeamMap | None:
    """Each of `sweeps` (n, C) corrects the drawing round the cell that it fits best."""
    cells = drawn.coarse_cells(_CELLS_PER_BEAM / 2)
    known = drawn.amplitudes[cells, : sweeps.shape[1]]
    lengths = np.linalg.norm(known, axis=1)
    overlaps = sweeps @ (known / lengths[:, None]).T
    nearest, overlap = overlaps.argmax(axis=1), overlaps.max(axis=1)
    if np.median(overlap / np.linalg.norm(sweeps, axis=1)) < _WORST_FIT:
        return None
    return _refined(drawn, sweeps * known.max(axis=1)[nearest, None], cells[nearest])


def _from_sweeps(sweeps: Floats) -> BeamMap:
    places = sweep_places(sweeps)
    places -= places.min(axis=0)
    spans = places.max(axis=0)
    sides = np.where(spans > 0, spans + 1, 0)  # With half a beam of margin.
    most_cells = min(_MOST_CELLS, _MOST_VALUES // sweeps.shape[1])
    per_beam = min(_CELLS_PER_BEAM, (most_cells / sides[sides > 0].prod()) ** (1 / max((sides > 0).sum(), 1)))
    columns, rows = np.maximum(np.ceil(sides * per_beam), 1).astype(int).tolist()
    x, y = ((places + 0.5) * per_beam * (sides > 0)).astype(int).T
    flat = BeamMap(
        (columns, rows),
        per_beam * (sides > 0),
        np.tile(sweeps.mean(axis=0), (columns * rows, 1)),
        np.full(columns * rows, sweeps.var(axis=0).mean(), np.float32),
        np.zeros(columns * rows),
    )
    cells = y * columns + x
    return _refined(_refined(flat, sweeps, cells, 3.0), sweeps, cells)


def _refined(base: BeamMap, sweeps: Floats, cells: Indices, widening: float = 1.0) -> BeamMap:
    """Adds the local mean of how `sweeps` (n, C) at `cells` differ from `base`, where there are enough."""
    from scipy.ndimage import gaussian_filter

    count, axes = sweeps.shape[1], max(np.count_nonzero(base.cells_per_beam), 1)
    beams = np.prod(np.divide(base.shape, base.cells_per_beam, where=base.cells_per_beam > 0, out=np.ones(2)))
    reach_beams = (_SWEEPS_IN_A_KERNEL * beams / len(sweeps)) ** (1 / axes) / np.sqrt(2 * np.pi)
    deviations = widening * np.clip(reach_beams, 0.04, 0.2) * base.cells_per_beam[::-1]

    def local_sums(values: Floats) -> Floats:
        """(X·Y, k) of `values` (n, k), with a weight near 1 for a sweep in the cell itself."""
        sums = np.zeros((len(base.prior), values.shape[1]), np.float32)
        np.add.at(sums, cells, values)
        grid = gaussian_filter(
            sums.reshape(*base.shape[::-1], -1), (*deviations, 0), mode="constant", truncate=3
        )
        return np.asarray(grid.reshape(sums.shape) * np.maximum(np.sqrt(2 * np.pi) * deviations, 1).prod())

    nearby = local_sums(np.ones((len(sweeps), 1), np.float32))
    weights = nearby + _SWEEPS_WORTH_OF_THE_BASE
    amplitudes = base.amplitudes.copy()
    amplitudes[:, :count] += local_sums(sweeps - amplitudes[cells, :count]) / weights
    np.maximum(amplitudes, _FLOOR / 4, out=amplitudes)
    fitted = amplitudes[cells, :count]
    errors = np.average(np.square(sweeps - fitted), axis=1, weights=fitted**4, keepdims=True)
    variances = (local_sums(errors) + _SWEEPS_WORTH_OF_THE_BASE * base.variances[:, None]) / weights
    prior = nearby[:, 0] / nearby.sum(dtype=float) + base.prior
    return replace(
        base, amplitudes=amplitudes, variances=variances[:, 0].astype(np.float32), prior=prior / prior.sum()
    )
