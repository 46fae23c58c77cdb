"""What each pattern reads wherever the receiver is: by the drawing, corrected by the site's sweeps."""

from dataclasses import dataclass, replace

import numpy as np

from ..radio.codebook import Drawing
from ..support.arrays import Floats, Indices, States
from ..support.seeding import random_stream
from .directions import Directions, beam_widths, wide_probes
from .strategy import SiteKnowledge, drops_db

BYTE = np.float32(1 / 100)
_CELLS_PER_BEAM = 16
_MOST_CELLS, _MOST_VALUES = 8000, 2**25
_MARGIN_DEG = 3.0
"""Beyond the scenario's ranges, since a transmitter that is off its drawing shifts every beam."""
_PROBES_PER_BEAM, _FEWEST_PROBES, _MOST_PROBES = 2, 96, 512
_DRAWING_ERROR = 0.03
_TYPICAL_BACKGROUND = 0.1
_MOST_SWEEPS = 2000
_SWEEPS_IN_A_KERNEL = 12
_SWEEPS_WORTH_OF_THE_BASE = 1.0
_WORST_FIT = 0.9
"""A drawing is left out if the median sweep correlates less than this with its best match."""


@dataclass(frozen=True, eq=False)
class BeamMap:
    """Amplitudes on a grid of X × Y cells, with x changing fastest. A typical best beam has 1."""

    shape: tuple[int, int]
    cells_per_beam: Floats
    """(2,): from a beam's peak to its first null."""
    amplitudes: Floats
    """(X·Y, C + P): of the codebook, then of `probes`. A finished map has bytes, which count `BYTE` each."""
    peaks: Floats
    """(X·Y,): the best of the codebook."""
    variances: Floats
    """(X·Y,): of the error of a strong amplitude."""
    prior: Floats
    """(X·Y,): where a receiver may be. It adds up to 1."""
    probes: States | None = None
    """(P, Q): wide patterns, to look for a lost receiver."""
    mirror: Floats | None = None
    """(2,): with two states every beam has a twin, so the places p and `mirror` − p read nearly alike."""

    @property
    def beams(self) -> float:
        """So many fit side by side."""
        return float(np.prod(self.shape / self.cells_per_beam))

    def centres(self, cells: Indices) -> Floats:
        """(2, n): x and y, counted in cells."""
        return np.asarray(np.divmod(cells, self.shape[0])[::-1], np.float32) + np.float32(0.5)

    def coarse_cells(self, per_beam: float) -> Indices:
        """Those cells in range that leave about `per_beam` across a beam each way."""
        strides = np.maximum(self.cells_per_beam / per_beam, 1).round()[:, None]
        cells = np.flatnonzero(self.prior)
        kept = cells[(self.centres(cells) % strides < 1).all(axis=0)]
        return kept if len(kept) else cells


def beam_map(site: SiteKnowledge) -> BeamMap | None:
    """The site's drawing, corrected by its sweeps. None if it has no drawing, or the sweeps contradict it."""
    if site.drawing is None or site.patterns is None:
        return None
    drawn = _from_drawing(site, site.drawing)
    if site.sweeps_dbm is None or not len(site.sweeps_dbm):
        return _packed(drawn)
    drop_db = drops_db(site.sweeps_dbm[:: -(-len(site.sweeps_dbm) // _MOST_SWEEPS)])
    corrected = _corrected(drawn, (10 ** (-drop_db / 20)).astype(np.float32))
    return corrected and _packed(corrected)


def _packed(beams: BeamMap) -> BeamMap:
    """A quarter of the memory, and of the cache that each step fills."""
    return replace(beams, amplitudes=np.minimum(beams.amplitudes / BYTE + 0.5, 255).astype(np.uint8))


def _from_drawing(site: SiteKnowledge, drawing: Drawing) -> BeamMap:
    assert site.patterns is not None
    count, rng = site.pattern_count, random_stream(0, "the tracker's probes")
    beams = len(Directions.covering(_widened(drawing), 1, _MOST_CELLS).cells)
    probe_count = min(max(_PROBES_PER_BEAM * beams, _FEWEST_PROBES), _MOST_PROBES)
    probes = wide_probes(drawing, probe_count, rng) if site.any_pattern else None
    patterns = site.patterns[:count] if probes is None else np.vstack([site.patterns[:count], probes])
    most_cells = min(_MOST_CELLS, _MOST_VALUES // len(patterns))
    directions = Directions.covering(_widened(drawing), _CELLS_PER_BEAM, most_cells)
    u, v, cells = directions.u, directions.v, directions.cells
    amplitudes, prior = np.zeros((len(u) * len(v), len(patterns)), np.float32), np.zeros(len(u) * len(v))
    amplitudes[cells], prior[cells] = np.abs(directions.fields(patterns)).T, 1 / len(cells)
    peaks = amplitudes[:, :count].max(axis=1)
    amplitudes /= np.average(peaks, weights=peaks**4)  # A codebook need not cover the whole range.
    steps, mirror = np.array([u[1] - u[0], v[1] - v[0]]), None
    if site.state_count == 2:
        azimuth, elevation = np.radians(
            [drawing.transmitter_azimuth_deg, drawing.radio.transmitter_elevation_deg]
        )
        specular = np.array([np.sin(azimuth) * np.cos(elevation) - u[0], np.sin(elevation) - v[0]])
        mirror = 2 * (specular / steps + 0.5)
    return BeamMap(
        (len(u), len(v)),
        (beam_widths(drawing) / steps).astype(np.float32),
        amplitudes,
        np.maximum(amplitudes[:, :count].max(axis=1), 1e-6),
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
    known = np.hypot(drawn.amplitudes[cells, : sweeps.shape[1]], _TYPICAL_BACKGROUND)
    lengths = np.linalg.norm(known, axis=1)
    overlaps = sweeps @ (known / lengths[:, None]).T
    nearest, overlap = overlaps.argmax(axis=1), overlaps.max(axis=1)
    if np.median(overlap / np.linalg.norm(sweeps, axis=1)) < _WORST_FIT:
        return None
    return _refined(drawn, sweeps * known.max(axis=1)[nearest, None], cells[nearest])


def _refined(base: BeamMap, sweeps: Floats, cells: Indices) -> BeamMap:
    """Adds the local mean of how `sweeps` (n, C) at `cells` differ from `base`, where there are enough."""
    from scipy.ndimage import gaussian_filter

    count, beams = sweeps.shape[1], base.beams
    reach_beams = np.sqrt(_SWEEPS_IN_A_KERNEL * beams / len(sweeps) / (2 * np.pi))
    deviations = np.clip(reach_beams, 0.04, 0.2) * base.cells_per_beam[::-1]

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
    np.maximum(amplitudes, 0, out=amplitudes)
    fitted = amplitudes[cells, :count]
    errors = np.average(np.square(sweeps - fitted), axis=1, weights=fitted**4, keepdims=True)
    variances = (local_sums(errors) + _SWEEPS_WORTH_OF_THE_BASE * base.variances[:, None]) / weights
    prior = nearby[:, 0] / nearby.sum(dtype=float) + base.prior
    peaks = np.maximum(amplitudes[:, :count].max(axis=1), 1e-6)
    variances = variances[:, 0].astype(np.float32)
    return replace(base, amplitudes=amplitudes, peaks=peaks, variances=variances, prior=prior / prior.sum())
