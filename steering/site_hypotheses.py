"""A site's hypotheses: its own sweeps, its drawing, or both as far as each predicts the sweeps."""

import math
from dataclasses import replace

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from ..support.seeding import random_stream
from .hypotheses import OWN_SHARE, Hypotheses, from_drawing, levels_below
from .strategy import SiteKnowledge

_FEW_PATTERNS = 16
"""So few are sooner read one by one than told apart by probes."""
_MOST_SWEEPS, _MOST_SWEEP_LEVELS = 4096, 4_000_000
_FEW_SWEEPS = 4
_NEIGHBOURS = 2
_NEIGHBOUR_ERROR = 0.5
"""Many similar sweeps together predict a new one better than each does."""
_LEAST_ERROR, _MOST_ERROR = 0.003, 0.15
"""Larger errors would hide a beam's peak, and come of sweeps that are no neighbours at all."""
_POOLED_SHARE = 0.2
"""Of the mean variance, what every pattern has besides, even one that was always weak."""
_TAIL = 0.4
_MUCH_BETTER = 3.0
"""A ratio of squared errors."""
_LEAST_DRAWING_PRIOR = 0.15
_SHIFTS_PER_PATTERN, _MOST_SHIFTS, _SHIFTED_PRIOR, _SHIFTED_ROUGHNESS = 4, 1024, 0.01, 1.5
_UNKNOWN_PRIOR, _LEAST_UNKNOWN_ERROR = 0.05, 0.1


def hypotheses_of(site: SiteKnowledge) -> Hypotheses:
    """From all that is known of `site`."""
    sweeps, rows = _recorded_amplitudes(site)
    drawn = None
    if site.drawing and site.patterns is not None:
        patterns = site.patterns[: site.pattern_count] if site.any_pattern else site.patterns[rows]
        add_probes = site.any_pattern and site.pattern_count > _FEW_PATTERNS
        drawn = from_drawing(site.drawing, patterns, site.pattern_count, add_probes=add_probes)
    if drawn and len(sweeps) > _NEIGHBOURS:
        found = _from_both(drawn, sweeps[:, : site.pattern_count] if site.any_pattern else sweeps)
    elif drawn:
        found = drawn
    elif len(sweeps):
        found = _with_shifted(_from_sweeps(sweeps), site.pattern_count)
    else:
        raise InputError(
            "the search bayes needs the site's `surface`, or its `patterns` and sweeps in `data`"
        )
    return _with_unknown(replace(found, rows=rows) if found.patterns is None else found, site.pattern_count)


def _from_sweeps(amplitudes: Floats) -> Hypotheses:
    """Each sweep (n, K) is a hypothesis, and errors are like its differences from the most similar ones."""
    errors = _neighbour_errors(amplitudes) if len(amplitudes) > 1 else amplitudes[:, None] / 2
    roughness = _roughness(errors)
    errors = (errors / roughness[:, None, None]).reshape(-1, amplitudes.shape[1])
    errors *= min(_MOST_ERROR / math.sqrt(np.square(errors).mean() + 1e-12), 1) / math.sqrt(len(errors))
    # A few sweeps say little of how the errors of patterns differ or go together.
    variances, doubt = np.square(errors).sum(axis=0), _FEW_SWEEPS / (_FEW_SWEEPS + len(amplitudes))
    trusted = (1 - doubt) * _NEIGHBOUR_ERROR**2
    return Hypotheses(
        amplitudes.T.copy(),
        np.full(len(amplitudes), 1 / len(amplitudes), np.float32),
        roughness,
        errors * math.sqrt(trusted * (1 - OWN_SHARE)),
        trusted * OWN_SHARE * variances
        + (doubt + _POOLED_SHARE * trusted) * variances.mean()
        + _LEAST_ERROR**2,
        _TAIL,
    )


def _from_both(drawn: Hypotheses, amplitudes: Floats) -> Hypotheses:
    """Whichever predicts the sweeps (n, R) better gets more of the prior. They hold the first R patterns."""
    levels, recorded = amplitudes**drawn.exponent, amplitudes.shape[1]
    fitted = drawn.levels.T[_most_similar(levels, drawn.levels[:recorded].T, 1)]
    errors = _neighbour_errors(levels)
    by_drawing, by_sweep = (
        np.square(each[:, 0]).mean(axis=1) + _LEAST_ERROR**2
        for each in (_differences(levels, fitted[..., :recorded]), errors)
    )
    if (ratio := np.median(by_drawing) / np.median(by_sweep)) > _MUCH_BETTER:
        # The drawing cannot be trusted with probes, but it alone knows the places that were not swept.
        drawn_amplitudes = drawn.levels[:recorded] ** (1 / drawn.exponent)
        return _from_sweeps(amplitudes).joined(drawn_amplitudes, math.sqrt(ratio), _LEAST_DRAWING_PRIOR)
    # Probes that were never recorded read as in the drawing's most similar sweep.
    gains = np.linalg.norm(levels, axis=1) / np.linalg.norm(fitted[:, 0, :recorded], axis=1)
    levels = np.hstack([levels, gains[:, None] * fitted[:, 0, recorded:]])
    # Sweeps that lie too far apart to predict each other would only draw weight from the drawing.
    useful, trust = by_sweep < 2 * by_drawing, min(float(ratio), 1)
    share = min(np.count_nonzero(useful) / (len(useful) + 1), 1 - _LEAST_DRAWING_PRIOR) * trust**3
    return drawn.joined(levels[useful].T, _roughness(errors)[useful] / math.sqrt(trust), share)


def _with_shifted(found: Hypotheses, pattern_count: int) -> Hypotheses:
    """For places that were never swept: sweeps shifted along the codebook, so that any pattern is a best."""
    count = min(_SHIFTS_PER_PATTERN * pattern_count, _MOST_SHIFTS)
    levels = found.levels[:, random_stream(0, "shifts").integers(len(found.prior), size=count)]
    shifts = levels[:pattern_count].argmax(axis=0) - np.arange(count) * pattern_count // count
    rows = (np.arange(pattern_count)[:, None] + shifts) % pattern_count
    levels[:pattern_count] = np.take_along_axis(levels, rows, axis=0)
    return found.joined(levels, _SHIFTED_ROUGHNESS, max(_SHIFTED_PRIOR, 1 / (len(found.prior) + 1)))


def _with_unknown(found: Hypotheses, pattern_count: int) -> Hypotheses:
    """Adds "none of these", under which any pattern may be best. A few sweeps leave much room for it."""
    mean = (found.levels @ found.prior)[:, None]
    mean[:pattern_count] = mean[:pattern_count].mean()
    spread = np.square(found.levels[:, :: 1 + len(found.prior) // 256] - mean).mean()
    error = np.square(found.shared_errors).sum(axis=0).mean() + found.own_variance.mean()
    roughness = math.sqrt(max(spread, _LEAST_UNKNOWN_ERROR**2) / error)
    return found.joined(mean, max(roughness, 3), max(_UNKNOWN_PRIOR, 2 / (len(found.prior) + 2)))


def _recorded_amplitudes(site: SiteKnowledge) -> tuple[Floats, Indices]:
    """The site's sweeps (n, K), or an even share of them, and the rows (K,) of its list that they hold."""
    rows = np.arange(site.pattern_count)
    if site.sweeps_dbm is None or not len(site.sweeps_dbm):
        return np.empty((0, len(rows))), rows
    most = min(_MOST_SWEEPS, _MOST_SWEEP_LEVELS // site.pattern_count)
    few = slice(None, None, -(-len(site.sweeps_dbm) // most))
    power_dbm = np.hstack([each[few] for each in (site.sweeps_dbm, site.probes_dbm) if each is not None])
    # A probe that is a pattern of the codebook has that pattern's column, and tells nothing more.
    firsts = {column.tobytes(): row for row, column in reversed(list(enumerate(power_dbm.T)))}
    rows = np.union1d(rows, list(firsts.values()))
    below_db = site.sweeps_dbm[few].max(axis=1, keepdims=True) - power_dbm[:, rows].astype(float)
    return levels_below(below_db, 1.0), rows


def _neighbour_errors(levels: Floats) -> Floats:
    """(n, k, K): how each of the sweeps (n, K) differs from its k most similar ones."""
    return _differences(levels, levels[_most_similar(levels, None, min(_NEIGHBOURS, len(levels) - 1))])


def _most_similar(levels: Floats, known: Floats | None, count: int) -> Indices:
    """(n, count): for each row of `levels`, the rows of `known`, or its other rows, of most similar shape."""
    others = levels if known is None else known
    norms, found = np.sqrt(np.einsum("hk,hk->h", others, others)), np.empty((len(levels), count), np.intp)
    for start in range(0, len(levels), 128):
        alike = levels[start : start + 128] @ others.T
        alike /= norms
        if known is None:
            np.fill_diagonal(alike[:, start:], -1)
        for best in found[start : start + 128].T:
            best[:] = alike.argmax(axis=1)
            alike[np.arange(len(alike)), best] = -1
    return found


def _differences(levels: Floats, similar: Floats) -> Floats:
    """(n, k, K): what is left of `similar` (n, k, K) once `levels` (n, K) is taken away at its best gain."""
    gains = (similar @ levels[..., None]) / np.square(levels).sum(axis=1)[:, None, None]
    return np.asarray(gains * levels[:, None] - similar)


def _roughness(errors: Floats) -> Floats:
    """Each sweep's errors (n, k, K) against the typical sweep's, drawn half way towards 1."""
    variances = np.square(errors).mean(axis=(1, 2)) + _LEAST_ERROR**2
    return np.asarray(np.sqrt((1 + variances / np.median(variances)) / 2))
