"""Weighs hypotheses by the readings so far, and draws the sweeps that are still likely.

With errors whitened, levels y that were read and m that hypothesis h predicts, t readings give h the weight

    prior · (u / roughness)^(t−1) · (ν + |u·y − m|² / roughness²)^(−(ν+t−1)/2),

where 1/u is the gain that fits best. That is Student's t: the size of the errors is itself in doubt, so
readings that fit no hypothesis widen every prediction in place of singling out the least bad one.
"""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.seeding import random_stream
from .hypotheses import Hypotheses

_NU = 4.0
"""ν: the expected size of the errors counts as much as this many readings."""
_TEMPER = 0.6
"""Draws follow this power of the weights, so that unlikely but costly hypotheses are among them."""
_LEVELS_COPIED = 16_000_000


@dataclass(frozen=True, eq=False)
class Draws:
    """M likely sweeps for each of n receivers, of K patterns of which C are the codebook."""

    weights: Floats
    """(n, M), with a sum of 1 for each receiver."""
    expected: Floats
    """(n, M, K): the level of each pattern, on the scale of the readings."""
    scales: Floats
    """(n, M): how far a level may stray from that, in units of √variances."""
    variances: Floats
    """(n, K)"""
    sweeps: Floats
    """(n, M, C): the codebook's levels with such errors drawn."""


class Posterior:
    def __init__(self, hypotheses: Hypotheses, pattern_count: int, draws: int, most_readings: int) -> None:
        self._hypotheses, self._pattern_count = hypotheses, pattern_count
        levels, shared = hypotheses.levels, hypotheses.shared_errors
        self._sweeps = levels.T.copy() if levels.size <= _LEVELS_COPIED else levels.T
        self._covariance = shared.T @ shared
        self._covariance[np.diag_indices(len(levels))] += hypotheses.own_variance
        self._log_prior = np.log(hypotheses.prior)
        # The same draws serve every receiver, so that a choice depends on its readings alone.
        normal = random_stream(0, "posterior").standard_normal
        self._errors = normal((draws, len(shared)), np.float32) @ shared
        self._errors += normal(self._errors.shape, np.float32) * np.sqrt(hypotheses.own_variance)
        self._errors *= np.exp(hypotheses.tail * normal((draws, 1), np.float32))
        self._noise = normal((draws, most_readings), np.float32) * hypotheses.noise_variance**0.5
        self._marks = (np.arange(draws, dtype=np.float32) + 0.5) / draws

    def draw(self, read: Indices, levels: Floats) -> Draws:
        """After the patterns `read` (n, t) have shown `levels` (n, t), at any gain."""
        hypotheses, (count, readings) = self._hypotheses, read.shape
        rows, codebook = np.arange(count)[:, None], slice(self._pattern_count)
        covariance = self._covariance[read]
        among_read = np.take_along_axis(covariance, read[:, None], axis=2).astype(float)
        among_read += np.eye(readings) * (hypotheses.noise_variance + 1e-7)
        whitening = np.linalg.inv(np.linalg.cholesky(among_read)).astype(np.float32)
        seen, predicted = whitening @ levels[..., None], whitening @ hypotheses.levels[read]

        log_weights, inverse_gains, misfits = self._fit(seen, predicted)
        log_weights -= log_weights.max(axis=1, keepdims=True)
        totals = np.exp(np.maximum(_TEMPER * log_weights, -40)).cumsum(axis=1)
        drawn = np.array([total.searchsorted(self._marks * total[-1]) for total in totals])
        weights = np.exp((1 - _TEMPER) * log_weights[rows, drawn])

        # Gaussian conditioning: what a hypothesis missed in the readings carries over to related patterns.
        gains, carried = 1 / inverse_gains[rows, drawn], whitening @ covariance
        expected = self._sweeps[drawn] * gains[..., None]
        expected += (seen.mT - gains[..., None] * predicted[rows, :, drawn]) @ carried
        scales = gains * hypotheses.roughness[drawn]
        scales *= np.sqrt(misfits[rows, drawn] / (_NU + max(readings - 1, 0)))
        errors_read = self._errors.T[read].mT + self._noise[:, :readings]
        sweeps = self._errors[:, codebook] - (errors_read @ whitening.mT) @ carried[..., codebook]
        sweeps *= scales[..., None]
        sweeps += expected[..., codebook]
        variances = np.maximum(self._covariance.diagonal() - np.square(carried).sum(axis=1), 1e-9)
        weights /= weights.sum(axis=1, keepdims=True)
        return Draws(weights, expected, scales, variances + hypotheses.noise_variance, sweeps)

    def _fit(self, seen: Floats, predicted: Floats) -> tuple[Floats, Floats, Floats]:
        """Each hypothesis's log weight, u, and ν + misfit, all (n, H), of `seen` (n, t, 1) and (n, t, H)."""
        count, readings, _ = seen.shape
        roughness, free = self._hypotheses.roughness, readings - 1
        if not readings:
            ones = np.ones((count, len(roughness)), np.float32)
            return ones * self._log_prior, ones, ones * _NU
        # u solves u²·|y|² − u·(y·m) = (t−1)·roughness², which keeps it positive.
        energy, slack = np.square(seen).sum(axis=1), free * roughness**2 + 1e-3
        half_cross = (seen.mT / 2 @ predicted)[:, 0]
        inverse_gains = np.sqrt(np.square(half_cross) + energy * slack)
        inverse_gains += half_cross
        inverse_gains /= energy
        np.maximum(inverse_gains, 1e-12, out=inverse_gains)
        misfits = np.einsum("nth,nth->nh", predicted, predicted)
        half_cross *= inverse_gains
        misfits -= 2 * half_cross
        misfits *= roughness**-2
        misfits += _NU + free
        np.maximum(misfits, _NU, out=misfits)
        log_weights = np.log(misfits) * (-(_NU + free) / 2)
        log_weights += free * np.log(inverse_gains)
        log_weights += self._log_prior - free * np.log(roughness)
        return log_weights, inverse_gains, misfits
