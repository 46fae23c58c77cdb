"""Where a site's beams point, by its sweeps alone: beams that rise and fall together are neighbours."""

import numpy as np

from ..support.arrays import Floats

_NEIGHBOURS = 4
_MOST_BEAMS = 512
_LEAST_SECOND_AXIS = 0.2
"""Beams lie in a row if they spread less than this across it, against their spread along it."""
_PEAK_DROP = 0.4
"""A main lobe has lost this share of its height half-way to its first null."""


def sweep_places(sweeps: Floats) -> Floats:
    """The place (n, 2), in beam widths, of each sweep of amplitudes (n, C) whose best is 1."""
    strongest = np.argsort(-np.mean(sweeps**8, axis=0))[:_MOST_BEAMS]
    sweeps = sweeps[:, strongest]
    beams = _beam_places(sweeps)
    distances = np.linalg.norm(beams[:, None] - beams, axis=2)[sweeps.argmax(axis=1)]
    floors = np.median(sweeps, axis=1, keepdims=True)
    heights = np.clip((sweeps - floors) / np.maximum(1 - floors, 1e-6), 0, 1)
    width = 2 * _half_width(distances, heights)
    weights = heights**2 * (distances < width) + 1e-9 * (distances == 0)
    return np.asarray(weights @ beams / weights.sum(axis=1, keepdims=True) / width)


def _beam_places(sweeps: Floats) -> Floats:
    """(C, 2) by Isomap: distances along chains of neighbours, laid out flat."""
    from scipy.sparse.csgraph import minimum_spanning_tree, shortest_path

    powers = sweeps.astype(float) ** 4
    powers -= powers.mean(axis=0)
    powers /= np.linalg.norm(powers, axis=0) + 1e-12
    unlike = np.sqrt(np.maximum(1 - powers.T @ powers, 1e-6))
    np.fill_diagonal(unlike, 0)
    near = unlike <= np.sort(unlike, axis=1)[:, min(_NEIGHBOURS, len(unlike) - 1), None]
    near |= minimum_spanning_tree(unlike).toarray() > 0
    squares = shortest_path(unlike * near, directed=False) ** 2
    squares -= squares.mean(axis=0)
    values, vectors = np.linalg.eigh(-(squares - squares.mean(axis=1, keepdims=True)) / 2)
    spreads = np.sqrt(np.maximum(values[:-3:-1], 0))
    return np.asarray(vectors[:, :-3:-1] * spreads * (spreads >= _LEAST_SECOND_AXIS * spreads[0]))


def _half_width(distances: Floats, heights: Floats) -> float:
    """The distance from a sweep's best beam within which as many beams lie as are near its peak."""
    inside = np.maximum(np.count_nonzero(heights >= 1 - _PEAK_DROP, axis=1), 1).clip(max=heights.shape[1] - 1)
    reach = np.take_along_axis(np.sort(distances, axis=1), inside[:, None], axis=1)
    return max(float(np.median(reach)), 1e-6)
