"""What `bayes` expects before its first reading: sweeps that could occur, and how real ones stray from them.

Here are those that a drawing gives; `site_hypotheses` adds the site's own sweeps.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..radio.codebook import Drawing
from ..radio.panel import phasor
from ..support.arrays import Complexes, Floats, Indices, States
from ..support.seeding import random_stream
from .directions import Directions, wide_probes

_PER_BEAM = 4.0
_ECHOES_PER_BEAM = 1.5
_MOST_DIRECTIONS = 10_000
_MOST_LEVELS = 64_000_000
_PROBES_PER_BEAM, _FEWEST_PROBES, _MOST_PROBES = 3, 64, 1024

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
OWN_SHARE = 0.3
"""Of the variance of a pattern's error, what it shares with no other pattern."""
_TAIL = 0.2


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


def levels_below(below_db: Floats, exponent: float) -> Floats:
    """Levels that lie `below_db` under 1. Rounding takes out the last digits, which depend on the gain."""
    return np.asarray(10 ** (np.fmin(below_db.round(3), 100).clip(min=-100) * (-exponent / 20)), np.float32)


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
    noise_variance = variance * (1 - OWN_SHARE) * (noise / floor) ** 2
    lasting, counts = variance - noise_variance, [directions, len(leaky)]
    return Hypotheses(
        levels,
        np.repeat(np.array([1 - _LEAK_PRIOR, _LEAK_PRIOR]) / counts, counts).astype(np.float32),
        np.repeat(np.array([1, _LEAK_ROUGHNESS], np.float32), counts),
        echoes * (math.sqrt(lasting * (1 - OWN_SHARE)) / np.linalg.norm(echoes, axis=0)),
        np.full(len(patterns), lasting * OWN_SHARE, np.float32),
        _TAIL,
        noise_variance,
        exponent,
        patterns if add_probes else None,
    )
