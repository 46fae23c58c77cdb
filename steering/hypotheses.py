"""What `bayes` expects before its first reading: sweeps that could occur, and how real ones stray from them.

They come from the site's drawing, from its own sweeps, or from both.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..radio.codebook import Drawing
from ..radio.panel import phasor
from ..support.arrays import Complexes, Floats, Indices, States
from ..support.errors import InputError
from ..support.seeding import random_stream
from .directions import Directions, wide_probes
from .strategy import SiteKnowledge

_PER_BEAM = 4.0
_ECHOES_PER_BEAM = 1.5
_MOST_DIRECTIONS = 10_000
_MOST_LEVELS = 64_000_000
_PROBES_PER_BEAM, _FEWEST_PROBES, _MOST_PROBES = 3, 64, 1024
_FEW_PATTERNS = 16
"""So few are sooner read one by one than told apart by probes."""

_ECHO_AMPLITUDE = 0.3
"""All echoes together, against the line of sight. Like the next values, it is a guess for any room."""
_BEAM_ERROR = 0.07
"""How far a strong reading strays from the drawing, as a share of its amplitude."""
_LEAKS_DB = (-26.0, -6.0)
"""Direct paths, against the best beam."""
_LEAK_PRIOR, _LEAK_ROUGHNESS = 0.2, 1.5
_GOLDEN_ANGLE_RAD = 2.39996
_FLOOR_ERROR = 0.48
"""How far the amplitude of noise and echoes strays, against its root mean square."""

_MOST_SWEEPS, _MOST_SWEEP_LEVELS = 4096, 4_000_000
_FEW_SWEEPS = 4
_NEIGHBOURS = 2
_NEIGHBOUR_ERROR = 0.5
"""Many similar sweeps together predict a new one better than each does."""
_LEAST_ERROR, _MOST_ERROR = 0.003, 0.15
"""Larger errors would hide a beam's peak, and come of sweeps that are no neighbours at all."""
_OWN_SHARE = 0.3
"""Of the variance of a pattern's error, what it shares with no other pattern."""
_POOLED_SHARE = 0.2
"""Of the mean variance, what every pattern has besides, even one that was always weak."""
_DRAWN_TAIL, _RECORDED_TAIL = 0.2, 0.4
_MUCH_BETTER = 3.0
"""A ratio of squared errors."""
_LEAST_DRAWING_PRIOR = 0.15
_SHIFTS_PER_PATTERN, _MOST_SHIFTS, _SHIFTED_PRIOR, _SHIFTED_ROUGHNESS = 4, 1024, 0.01, 1.5
_UNKNOWN_PRIOR, _LEAST_UNKNOWN_ERROR = 0.05, 0.1


@dataclass(frozen=True, eq=False)
class Hypotheses:
    """H sweeps of K patterns, of which the first C are the codebook.

    A level is an amplitude to the power `exponent`, with a sweep's best near 1. Under hypothesis h, pattern k
    reads gain · (levels[k, h] + roughness[h] · (error[k] + noise)), with Gaussian errors and an unknown gain.
    """

    levels: Floats
    """(K, H)"""
    prior: Floats
    """(H,), with a sum of 1."""
    roughness: Floats
    """(H,)"""
    shared_errors: Floats
    """(m, K): the errors' covariance is shared_errorsᵀ·shared_errors + diag(own_variance)."""
    own_variance: Floats
    """(K,)"""
    tail: float
    """A few sweeps stray much further than most: the deviation of the logarithm of their errors' size."""
    noise_variance: float = 0.0
    """Of what changes when a pattern is read again."""
    exponent: float = 1.0
    patterns: States | None = None
    """(K, Q), where the patterns are not those of the site's list."""
    rows: Indices | None = None
    """(K,): each pattern's place in the site's list, where some were left out."""

    def joined(self, levels: Floats, roughness: Floats | float, share: float) -> Hypotheses:
        """With more hypotheses (K, n), which together take `share` of the prior."""
        prior = np.full(levels.shape[1], share / max(levels.shape[1], 1))
        return replace(
            self,
            levels=np.hstack([self.levels, levels], dtype=np.float32),
            prior=np.concatenate([self.prior * (1 - prior.sum()), prior], dtype=np.float32),
            roughness=np.concatenate(
                [self.roughness, np.broadcast_to(roughness, len(prior))], dtype=np.float32
            ),
        )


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
        found = _with_shifted(from_sweeps(sweeps), site.pattern_count)
    else:
        raise InputError(
            "the search bayes needs the site's `surface`, or its `patterns` and sweeps in `data`"
        )
    return _with_unknown(replace(found, rows=rows) if found.patterns is None else found, site.pattern_count)


def from_drawing(drawing: Drawing, patterns: States, pattern_count: int, *, add_probes: bool) -> Hypotheses:
    """A receiver in each direction, without and with a direct path. `patterns` start with the codebook."""
    rng, coarse = random_stream(0, "hypotheses"), Directions.covering(drawing, _ECHOES_PER_BEAM, 2000)
    beams = len(coarse.cells) / _ECHOES_PER_BEAM**2  # So many fit side by side into the range.
    if add_probes:
        count = int(np.clip(_PROBES_PER_BEAM * beams, _FEWEST_PROBES, _MOST_PROBES))
        patterns = np.vstack([patterns, wide_probes(drawing, count, rng)])
    most = _MOST_LEVELS // len(patterns)
    fields = Directions.covering(drawing, _PER_BEAM, min(_MOST_DIRECTIONS, most)).fields(patterns)
    directions = fields.shape[1]
    peak = float(np.median(np.abs(fields[:pattern_count, :: 1 + directions // 500]).max(axis=0)))
    noise = 10 ** (drawing.radio.reading_noise_db / 20) / peak
    floor = math.sqrt(noise**2 + _ECHO_AMPLITUDE**2 / beams)
    # With this exponent, readings at the floor stray as far as those of the best beam.
    exponent = min(max(math.log(2 * _BEAM_ERROR) / math.log(min(floor, 0.5)), 0.3), 1)

    def levels_of(fields: Complexes) -> Floats:
        """The floor lifts a null to the mean of a Rayleigh amplitude."""
        return np.asarray((np.square(np.abs(fields) / peak) + np.pi / 4 * floor**2) ** (exponent / 2))

    leaky = np.arange(0, directions, 1 if 2 * directions <= most else 4)
    leaks = peak * 10 ** (rng.uniform(*_LEAKS_DB, len(leaky)) / 20)
    leaks = (leaks * phasor(np.arange(len(leaky)) * _GOLDEN_ANGLE_RAD)).astype(np.complex64)
    levels = np.empty((len(patterns), directions + len(leaky)), np.float32)
    for row, each in zip(levels, fields, strict=True):
        row[:] = levels_of(np.concatenate([each, each[leaky] + leaks]))

    # An echo from one direction moves all the patterns that point there, and the others a little.
    echoes = levels_of(coarse.fields(patterns)).T
    echoes -= 0.8 * echoes.mean(axis=0)
    variance = (_FLOOR_ERROR * exponent * floor**exponent) ** 2
    noise_variance = variance * (1 - _OWN_SHARE) * (noise / floor) ** 2
    lasting, counts = variance - noise_variance, [directions, len(leaky)]
    return Hypotheses(
        levels,
        np.repeat(np.array([1 - _LEAK_PRIOR, _LEAK_PRIOR]) / counts, counts).astype(np.float32),
        np.repeat(np.array([1, _LEAK_ROUGHNESS], np.float32), counts),
        echoes * (math.sqrt(lasting * (1 - _OWN_SHARE)) / np.linalg.norm(echoes, axis=0)),
        np.full(len(patterns), lasting * _OWN_SHARE, np.float32),
        _DRAWN_TAIL,
        noise_variance,
        exponent,
        patterns if add_probes else None,
    )


def from_sweeps(amplitudes: Floats) -> Hypotheses:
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
        errors * math.sqrt(trusted * (1 - _OWN_SHARE)),
        trusted * _OWN_SHARE * variances
        + (doubt + _POOLED_SHARE * trusted) * variances.mean()
        + _LEAST_ERROR**2,
        _RECORDED_TAIL,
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
        return from_sweeps(amplitudes).joined(drawn_amplitudes, math.sqrt(ratio), _LEAST_DRAWING_PRIOR)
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


def levels_below(below_db: Floats, exponent: float) -> Floats:
    """Levels that lie `below_db` under 1. Rounding takes out the last digits, which depend on the gain."""
    return np.asarray(10 ** (np.fmin(below_db.round(3), 100).clip(min=-100) * (-exponent / 20)), np.float32)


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
