"""`bayes`: a search that chooses each reading from the earlier ones, and stops when little is left to win."""

import math

import numpy as np

from ..support.arrays import Floats, Indices
from .hypotheses import hypotheses_of
from .posterior import Draws, Posterior
from .strategy import NOTHING, Patterns, SiteKnowledge, Steps, Strategy

_STOP_DB = 0.2
"""The loss that it may still expect when it stops after log2(C) readings. Twice as many allow twice that."""
_MOST_READINGS_PER_BIT = 12
_WORST_DB = 10.0
"""A larger loss counts as this much, so that chance nulls do not steer the search."""
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWN_LEVELS = 32, 96, 8192
_PAIRINGS = (1, 7, 13)
_WIDTH, _BETA, _CONFIRM, _FEWEST = 2.0, 2.0, 1, 2
_VALUES_AT_ONCE = 200_000
_WIDEST_DB = 100.0


class Bayes(Strategy):
    """Needs no training, and no knowledge of the link's gain. Making one takes longer than a search."""

    def __init__(self, site: SiteKnowledge) -> None:
        super().__init__(site)
        self.hypotheses = hypotheses_of(site)
        self._bits = math.log2(max(site.pattern_count, 2))
        self._most_readings = min(site.pattern_count, round(_MOST_READINGS_PER_BIT * self._bits))
        pattern_count = len(self.hypotheses.levels)
        draws = min(max(_DRAWN_LEVELS // pattern_count, _FEWEST_DRAWS), _MOST_DRAWS)
        self.posterior = Posterior(self.hypotheses, site.pattern_count, draws, self._most_readings)
        self._at_once = max(_VALUES_AT_ONCE // max(draws * pattern_count, len(self.hypotheses.prior)), 1)

    def run(self, receivers: int) -> Steps:
        choices, searching = np.zeros(receivers, np.intp), np.arange(receivers)
        read, power_dbm = np.empty((receivers, 0), np.intp), np.empty((receivers, 0))
        listed = self.hypotheses.rows
        while True:
            choices[searching], wanted = self.advise(read, power_dbm)
            if not (going := wanted != NOTHING).any():
                return choices
            searching, wanted, request = searching[going], wanted[going], np.full(receivers, NOTHING)
            request[searching] = wanted if listed is None else listed[wanted]
            reading = yield Patterns(request, self.hypotheses.patterns)
            read = np.column_stack([read[going], wanted])
            power_dbm = np.column_stack([power_dbm[going], reading.power_dbm[searching]])

    def advise(self, read: Indices, power_dbm: Floats) -> tuple[Indices, Indices]:
        """The best pattern (n,) after readings (n, t) of the hypotheses' patterns, and what to read next.

        That is `NOTHING` once the search should stop.
        """
        count, readings = read.shape
        if readings < 2 and count > 1 and (read == read[0]).all():  # One reading tells only the gain.
            choice, wanted = self.advise(read[:1], power_dbm[:1])
            return choice.repeat(count), wanted.repeat(count)
        # Rounding takes out the last digits, which alone depend on the gain.
        below_db = (power_dbm.max(axis=1, keepdims=True, initial=-np.inf) - power_dbm).round(3)
        levels = (10 ** (np.fmin(below_db, _WIDEST_DB) * (-self.hypotheses.exponent / 20))).astype(np.float32)
        pieces = [slice(start, start + self._at_once) for start in range(0, count, self._at_once)]
        choices, wanted = np.hstack([self._advise_few(read[some], levels[some]) for some in pieces])
        return choices, wanted

    def _advise_few(self, read: Indices, levels: Floats) -> tuple[Indices, Indices]:
        draws, (count, readings) = self.posterior.draw(read, levels), read.shape
        codebook, rows = self.site.pattern_count, np.arange(count)
        losses_db = np.log(
            np.maximum(draws.sweeps, 1e-4 * draws.sweeps.max(axis=2, keepdims=True, initial=1e-9))
        )
        np.subtract(losses_db.max(axis=2, keepdims=True), losses_db, out=losses_db)
        losses_db *= 20 / math.log(10) / self.hypotheses.exponent
        np.minimum(losses_db, _WORST_DB, out=losses_db)
        risks_db = (draws.weights[:, None] @ losses_db)[:, 0]
        seen = np.zeros(draws.variances.shape, bool)
        seen[rows[:, None], read] = True
        choices, risk_db = risks_db.argmin(axis=1), risks_db.min(axis=1)
        if readings >= self._most_readings:
            return choices, np.full(count, NOTHING)

        # It never ends on a pattern that it has not read: a wrong hypothesis shows there most of all.
        limit_db = _STOP_DB * readings / self._bits * (readings >= _FEWEST)
        checked_db = np.where(seen[:, :codebook] | (not _CONFIRM), risks_db, np.inf)
        done = checked_db.min(axis=1) < limit_db
        choices = np.where(done, checked_db.argmin(axis=1), choices)

        worth_db = _BETA * risk_db[:, None] * _share_told_apart(draws, losses_db)
        worth_db[:, :codebook] += _improvement_db(draws.weights, losses_db, read) * ~seen[:, :codebook]
        if not (self.site.any_pattern and self.hypotheses.noise_variance):
            worth_db[seen] = -1
        wanted = np.where((risk_db < limit_db), choices, worth_db.argmax(axis=1))
        return choices, np.where(done, NOTHING, wanted)


def _improvement_db(weights: Floats, losses_db: Floats, read: Indices) -> Floats:
    """(n, C): by how much each pattern is expected to beat the best that was read."""
    in_codebook = read[:, None] < losses_db.shape[2]
    read_db = np.take_along_axis(losses_db, read[:, None] * in_codebook, axis=2)
    held_db = read_db.min(axis=2, keepdims=True, where=in_codebook, initial=_WORST_DB)
    return np.asarray((weights[:, None] @ (held_db - np.minimum(losses_db, held_db)))[:, 0])


def _share_told_apart(draws: Draws, losses_db: Floats) -> Floats:
    """(n, K): the share of pairs of draws that a reading would tell apart, by what confusing them costs."""
    weights, best = draws.weights, losses_db.argmin(axis=2)
    rows, own = np.arange(len(best))[:, None], np.arange(best.shape[1])
    expected = draws.expected / np.sqrt(_WIDTH * draws.variances)[:, None]
    confused, total = np.zeros_like(draws.variances), np.full((len(best), 1), 1e-30, np.float32)
    for shift in _PAIRINGS:
        other = own - shift
        costs = losses_db[rows, own, best[:, other]] + losses_db[rows, other, best] + 1e-3
        costs *= weights * weights[:, other]
        spreads = (draws.scales**2 + draws.scales[:, other] ** 2) / 2
        gaps = expected.take(other, axis=1)
        gaps -= expected
        gaps *= gaps
        gaps += spreads[..., None]
        confused += ((costs * spreads)[:, None] @ np.reciprocal(gaps, out=gaps))[:, 0]
        total += costs.sum(axis=1, keepdims=True)
    return 1 - confused / total
