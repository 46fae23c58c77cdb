"""What `bayes` expects before its first reading: sweeps that could occur, and how real ones stray from them.

They come from the site's drawing, from its own sweeps, or from both.
"""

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
_COARSE_PER_BEAM = 1.5
_MOST_DIRECTIONS = 10_000
_MOST_LEVELS = 64_000_000
_PROBES_PER_CELL, _FEWEST_PROBES, _MOST_PROBES = 4, 64, 1024

_ECHO_AMPLITUDE = 0.3
"""All echoes together, against the line of sight."""
_BEAM_ERROR = 0.07
"""How far a strong reading strays from the drawing, as a share of its amplitude."""
_LEAKS_DB = (-26.0, -6.0)
"""Direct paths, against the best beam."""
_LEAKS_PER_DIRECTION, _LEAK_PRIOR, _LEAK_ROUGHNESS = 2, 0.2, 1.5
_ROUGH, _OWN, _CENTRE, _NOISY = 0.6, 0.3, 0.8, 0.7

_MOST_SWEEPS, _MOST_SWEEP_LEVELS = 4096, 4_000_000
_NEIGHBOURS = 2
_SCALE, _SHRINK = 0.6, 0.25
_LEAST_ERROR = 0.003
_KEEP, _WRONG, _IMPUTED = 1.0, 3.0, 1.0
_VAGUE, _VAGUE_ROUGH = 0.02, 1.0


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
    noise_variance: float = 0.0
    """Of what changes when a pattern is read again."""
    exponent: float = 1.0
    patterns: States | None = None
    """(K, Q), where the patterns are not those of the site's list."""
    rows: Indices | None = None
    """(K,): each pattern's place in the site's list, where some were left out."""

    def joined(self, levels: Floats, roughness: Floats, share: float) -> Hypotheses:
        """With more hypotheses (K, n), which together take `share` of the prior."""
        prior = np.full(len(roughness), share / max(len(roughness), 1))
        return replace(
            self,
            levels=np.hstack([self.levels, levels], dtype=np.float32),
            prior=np.concatenate([self.prior * (1 - prior.sum()), prior], dtype=np.float32),
            roughness=np.concatenate([self.roughness, roughness], dtype=np.float32),
        )


def hypotheses_of(site: SiteKnowledge) -> Hypotheses:
    """From all that is known of `site`. A drawing that its sweeps contradict is left out."""
    found = None
    if site.drawing and site.patterns is not None:
        patterns = site.patterns[: site.pattern_count] if site.any_pattern else site.patterns
        found = from_drawing(site.drawing, patterns, site.pattern_count, add_probes=site.any_pattern)
    if site.sweeps_dbm is not None and len(site.sweeps_dbm):
        found = (found and _with_sweeps(found, site)) or _from_sweeps(site)
    if found is None:
        raise InputError("the search bayes needs the site's `surface`, or sweeps in its `data`")
    return _with_anything(found)


def from_drawing(drawing: Drawing, patterns: States, pattern_count: int, *, add_probes: bool) -> Hypotheses:
    """A receiver in each direction, without and with a direct path. `patterns` start with the codebook."""
    rng, coarse = random_stream(0, "hypotheses"), Directions.covering(drawing, _COARSE_PER_BEAM, 2000)
    cells = len(coarse.cells) / _COARSE_PER_BEAM**2
    if add_probes:
        count = int(np.clip(_PROBES_PER_CELL * cells, _FEWEST_PROBES, _MOST_PROBES))
        patterns = np.vstack([patterns, wide_probes(drawing, count, rng)])
    room = _MOST_LEVELS // len(patterns)
    fields = Directions.covering(drawing, _PER_BEAM, min(_MOST_DIRECTIONS, room)).fields(patterns)
    directions = fields.shape[1]
    peak = float(np.quantile(np.abs(fields[:pattern_count, :: 1 + directions // 500]).max(axis=0), 0.5))
    noise = 10 ** (drawing.radio.reading_noise_db / 20) / peak
    floor = float(np.sqrt(noise**2 + _ECHO_AMPLITUDE**2 / cells))
    # With this exponent, readings at the floor stray as far as those of the best beam.
    exponent = float(np.clip(np.log(2 * _BEAM_ERROR) / np.log(min(floor, 0.5)), 0.3, 1))

    def levels_of(fields: Complexes) -> Floats:
        return np.asarray((np.square(np.abs(fields) / peak) + 0.8 * floor**2) ** (exponent / 2))

    leaky_count = int(np.clip(room - directions, directions // 4, _LEAKS_PER_DIRECTION * directions))
    leaky = np.linspace(0, directions - 1, leaky_count).round().astype(np.intp)
    leaks = peak * 10 ** (rng.uniform(*_LEAKS_DB, leaky_count) / 20)
    leaks = (leaks * phasor(np.arange(leaky_count) * 2.39996)).astype(np.complex64)
    levels = np.empty((len(patterns), directions + leaky_count), np.float32)
    for row, some in zip(levels, fields, strict=True):
        row[:] = levels_of(np.concatenate([some, some[leaky] + leaks]))

    # An echo from any one direction moves all patterns that point there.
    echoes = levels_of(coarse.fields(patterns)).T
    echoes -= _CENTRE * echoes.mean(axis=0)
    variance, noisy = (_ROUGH * exponent * floor**exponent) ** 2, _NOISY * (noise / floor) ** 2
    lasting = variance * (1 - noisy)
    counts = [directions, leaky_count]
    return Hypotheses(
        levels,
        np.repeat(np.array([1 - _LEAK_PRIOR, _LEAK_PRIOR]) / counts, counts).astype(np.float32),
        np.repeat(np.array([1, _LEAK_ROUGHNESS], np.float32), counts),
        echoes * ((lasting * (1 - _OWN)) ** 0.5 / np.linalg.norm(echoes, axis=0)),
        np.full(len(patterns), lasting * _OWN, np.float32),
        variance * noisy,
        exponent,
        patterns if add_probes else None,
    )


def _from_sweeps(site: SiteKnowledge) -> Hypotheses:
    """Each sweep is a hypothesis, and errors are like the differences between the most similar ones."""
    levels = _recorded_levels(site, 1.0)
    # A probe that is a pattern of the codebook has that pattern's column.
    rows = np.union1d(np.arange(site.pattern_count), np.unique(levels, axis=1, return_index=True)[1])
    levels = levels[:, rows]
    errors = _differences(levels, levels[_most_similar(levels, None, _NEIGHBOURS)])
    if len(levels) == 1:
        errors = levels[:, None] / 2
    roughness = _roughness(errors)
    errors = (errors / roughness[:, None, None]).reshape(-1, len(rows))
    errors *= _SCALE / len(errors) ** 0.5
    own_variance = _SHRINK * np.square(errors).sum(axis=0) + _LEAST_ERROR**2
    prior = np.full(len(levels), 1 / len(levels), np.float32)
    return Hypotheses(
        levels.T.copy(), prior, roughness, errors * (1 - _SHRINK) ** 0.5, own_variance, rows=rows
    )


def _with_sweeps(drawn: Hypotheses, site: SiteKnowledge) -> Hypotheses | None:
    """Adds the sweeps that resemble each other more than the drawing. None if it resembles none of them."""
    levels = _recorded_levels(replace(site, probes_dbm=None) if site.any_pattern else site, drawn.exponent)
    recorded = levels.shape[1]
    fitted = drawn.levels.T[_most_similar(levels, drawn.levels[:recorded].T, 1)]
    errors = _differences(levels, levels[_most_similar(levels, None, _NEIGHBOURS)])
    by_drawing, by_sweep = (
        np.square(each[:, 0]).mean(axis=1) for each in (_differences(levels, fitted[..., :recorded]), errors)
    )
    if len(levels) <= _NEIGHBOURS:
        return drawn
    if np.median(by_drawing) > _WRONG * np.median(by_sweep):
        return None
    # Probes that were never recorded read as in the drawing's most similar sweep.
    gains = np.linalg.norm(levels, axis=1) / np.linalg.norm(fitted[:, 0, :recorded], axis=1)
    levels = np.hstack([levels, gains[:, None] * fitted[:, 0, recorded:]])
    kept = by_sweep < _KEEP * by_drawing
    return drawn.joined(
        levels[kept].T, _IMPUTED * _roughness(errors)[kept], min(kept.sum() / (len(kept) + 1), 0.85)
    )


def _with_anything(found: Hypotheses) -> Hypotheses:
    """Adds "none of these": the mean sweep, so rough that any pattern may be best."""
    mean = found.levels @ found.prior
    spread = np.sqrt(np.square(found.levels[:, :: 1 + len(found.prior) // 256] - mean[:, None]).mean())
    error = np.sqrt(np.square(found.shared_errors).sum(axis=0).mean() + found.own_variance.mean())
    return (
        found.joined(mean[:, None], np.array([max(_VAGUE_ROUGH * spread / error, 3)]), _VAGUE)
        if _VAGUE
        else found
    )


def _recorded_levels(site: SiteKnowledge, exponent: float) -> Floats:
    """(n, C + P), of an even share of the sweeps where they are many."""
    assert site.sweeps_dbm is not None
    most = min(_MOST_SWEEPS, _MOST_SWEEP_LEVELS // site.pattern_count)
    few = slice(None, None, -(-len(site.sweeps_dbm) // most))
    power_dbm = np.hstack([each[few] for each in (site.sweeps_dbm, site.probes_dbm) if each is not None])
    below_db = (power_dbm[:, : site.pattern_count].max(axis=1, keepdims=True) - power_dbm).round(3)
    return np.asarray(10 ** (np.clip(below_db, -60, 120) * (-exponent / 20)), np.float32)


def _most_similar(levels: Floats, known: Floats | None, count: int) -> Indices:
    """(n, count): for each row of `levels`, the rows of `known`, or its other rows, of most similar shape."""
    others = levels if known is None else known
    norms, found = np.sqrt(np.einsum("hk,hk->h", others, others)), np.empty((len(levels), count), np.intp)
    for start in range(0, len(levels), 128):
        alike = levels[start : start + 128] @ others.T
        alike /= norms
        if known is None:
            np.fill_diagonal(alike[:, start:], 0)
        for best in found[start : start + 128].T:
            best[:] = alike.argmax(axis=1)
            alike[np.arange(len(alike)), best] = 0
    return found


def _differences(levels: Floats, similar: Floats) -> Floats:
    """(n, k, K): what is left of `similar` (n, k, K) once `levels` (n, K) is taken away at its best gain."""
    gains = (similar @ levels[..., None]) / np.square(levels).sum(axis=1)[:, None, None]
    return np.asarray(gains * levels[:, None] - similar)


def _roughness(errors: Floats) -> Floats:
    """Each sweep's errors (n, k, K) against the typical sweep's, drawn half way towards 1."""
    variances = np.square(errors).mean(axis=(1, 2)) + _LEAST_ERROR**2
    return np.asarray(np.sqrt((1 + variances / np.median(variances)) / 2))
