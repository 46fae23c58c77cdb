"""What probes cost a surface whose channels are known: how often it mistakes one receiver for another.

Receivers i and j are confused when their probe amplitudes differ, at the best common scale, by less than the
noise. The cost is a union bound: Σ exp(−distance² / spread)·(dB lost at i by acting as if at j).
"""

import numpy as np

from ..radio.channel import Channels
from ..radio.codebook import Codebook
from ..support.arrays import Floats, States
from ..support.probe import Probe
from .strategy import drops_db

RECEIVERS = 768
_PAIRS = 6000
"""A further probe only ever tells receivers further apart, so only the worst pairs without it matter."""
_SAMPLING = 13
_ROWS_AT_ONCE = 40
_PAIRS_AT_ONCE = 320
"""Pieces this small stay in the cache."""
_NOISE_MARGIN = 4.0
_MODEL_ERROR = 0.02
"""The share of the probes' power that is uncertain, for scatterers and an imperfect classifier."""
_MAX_LOSS_DB = 15.0


class Confusion:
    """For a sample of receivers. `noise_amplitude` is on the scale of their `channels`."""

    def __init__(self, codebook: Codebook, channels: Channels, noise_amplitude: float) -> None:
        self.receivers = len(channels.g)
        self._codebook = codebook
        self._channels = channels
        self._scale = 1 / max(
            noise_amplitude, 1e-4 * float(np.abs(channels.h * channels.g).sum(axis=-1).mean())
        )
        self._drops_db = drops_db(20 * np.log10(self._amplitudes(codebook.patterns) + 1e-6))
        self._risks = np.empty((len(channels.g), len(channels.g)), np.float32)
        self._pair_losses_db: dict[int, Floats] = {}

    def _amplitudes(self, patterns: States) -> Floats:
        """(n, len(patterns)), in units of the noise."""
        reflection = self._codebook.panel.states.astype(np.complex64)[patterns]
        return np.asarray(np.abs(self._channels.fields(reflection)) * self._scale, np.float32)

    def _loss_db(self, checks: int) -> Floats:
        """(n, n): the dB lost at i by checking the patterns that are best at j."""
        if checks not in self._pair_losses_db:
            best = self._drops_db.argsort(axis=1)[:, : max(checks, 1)]
            loss_db = np.full((len(best), len(best)), _MAX_LOSS_DB, np.float32)
            for patterns in best.T:
                np.minimum(loss_db, self._drops_db[:, patterns], out=loss_db)
            self._pair_losses_db[checks] = loss_db
        return self._pair_losses_db[checks]

    def losses_db(self, probes: tuple[Probe, ...], rivals: tuple[Probe, ...], checks: int) -> Floats:
        """For each of `rivals` as one more probe beside `probes`, the dB lost in sum over the receivers."""
        amplitudes = self._amplitudes(self._codebook.probe_patterns(probes + rivals))
        chosen, candidates = map(np.ascontiguousarray, np.hsplit(amplitudes, [len(probes)]))
        energies, loss_db = np.einsum("ij,ij->i", chosen, chosen), self._loss_db(checks)
        for rows in _pieces(len(chosen), _ROWS_AT_ONCE):
            overlap = _overlap(energies[rows, None], energies, chosen[rows] @ chosen.T)
            np.multiply(overlap, loss_db[rows], out=self._risks[rows])
        sampled = self._risks.ravel()[::_SAMPLING]
        least = np.sort(sampled)[-min(_PAIRS // _SAMPLING, len(sampled))]
        first, second = np.divmod(np.flatnonzero(self._risks > least), len(chosen))

        grown, sums = energies[:, None] + candidates**2, np.zeros(len(rivals))
        for pairs in _pieces(len(first), _PAIRS_AT_ONCE):
            i, j = first[pairs], second[pairs]
            products = np.einsum("ij,ij->i", chosen[i], chosen[j])[:, None] + candidates[i] * candidates[j]
            sums += loss_db[i, j] @ _overlap(grown[i], grown[j], products)
        return sums


def _pieces(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def _overlap(own_energy: Floats, other_energy: Floats, product: Floats) -> Floats:
    exponent = product**2 / (other_energy + 1e-12)
    exponent -= own_energy
    exponent /= _NOISE_MARGIN + _MODEL_ERROR * own_energy
    return np.asarray(np.exp(exponent, out=exponent))
