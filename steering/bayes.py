"""`bayes`: a search that chooses each reading from the earlier ones, and stops when little is left to win."""

import math

import numpy as np

from ..support.arrays import Floats, Indices
from .hypotheses import levels_below
from .posterior import Draws, Posterior
from .site_hypotheses import hypotheses_of
from .strategy import NOTHING, Patterns, SiteKnowledge, Steps, Strategy

_STOP_DB, _IMPATIENCE = 0.22, 1.3
"""It stops when it expects to lose less than _STOP_DB · (readings / log2(C))^_IMPATIENCE."""
_MOST_READINGS_PER_BIT = 12
_WORST_DB = 10.0
"""A larger loss counts as this much, so that chance nulls do not steer the search."""
_LEAST_CURIOSITY = 1.25
"""What telling all draws apart is worth, in expected losses. Among thousands of beams it is worth more."""
_FEWEST_DRAWS, _MOST_DRAWS, _DRAWN_LEVELS = 32, 96, 8192
_PAIRED_WITH = 11
"""Each draw is paired with the one that lies so far before it; next neighbours are too alike."""
_VALUES_AT_ONCE = 200_000


class Bayes(Strategy):
    """Needs no training, and no knowledge of the link's gain. Making one takes longer than a search."""

    def __init__(self, site: SiteKnowledge) -> None:
        super().__init__(site)
        self.hypotheses = hypotheses_of(site)
        self._bits = math.log2(max(site.pattern_count, 2))
        self._curiosity = max(_LEAST_CURIOSITY, self._bits - 8)
        self._most_readings = min(site.pattern_count, round(_MOST_READINGS_PER_BIT * self._bits))
        pattern_count = len(self.hypotheses.levels)
        draws = min(max(_DRAWN_LEVELS // pattern_count, _FEWEST_DRAWS), _MOST_DRAWS)
        self._posterior = Posterior(self.hypotheses, site.pattern_count, draws, self._most_readings)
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
        below_db = power_dbm.max(axis=1, keepdims=True, initial=-np.inf) - power_dbm
        levels = levels_below(below_db, self.hypotheses.exponent)
        pieces = [slice(start, start + self._at_once) for start in range(0, count, self._at_once)]
        choices, wanted = np.hstack([self._advise_few(read[some], levels[some]) for some in pieces])
        return choices, wanted

    def _advise_few(self, read: Indices, levels: Floats) -> tuple[Indices, Indices]:
        draws, (count, readings) = self._posterior.draw(read, levels), read.shape
        losses_db, codebook = _losses_db(draws.sweeps, self.hypotheses.exponent), self.site.pattern_count
        risks_db = (draws.weights[:, None] @ losses_db)[:, 0]
        best, risk_db = risks_db.argmin(axis=1), risks_db.min(axis=1)
        if readings >= self._most_readings:
            return best, np.full(count, NOTHING)
        unread = np.ones(draws.variances.shape, bool)
        unread[np.arange(count)[:, None], read] = False

        worth_db = self._curiosity * risk_db[:, None] * _share_told_apart(draws, losses_db)
        worth_db[:, :codebook] += _improvement_db(draws.weights, losses_db, read) * unread[:, :codebook]
        if self.hypotheses.patterns is None:  # A recorded sweep would read the same again.
            worth_db[~unread] = -1
        # It stops only on a pattern that it has read, where a wrong hypothesis shows most of all.
        limit_db = _STOP_DB * (readings / self._bits) ** _IMPATIENCE if readings > 1 else 0
        wanted = np.where(risk_db < limit_db, best, worth_db.argmax(axis=1))
        risks_db[unread[:, :codebook]] = np.inf
        done = risks_db.min(axis=1) < limit_db
        return np.where(done, risks_db.argmin(axis=1), best), np.where(done, NOTHING, wanted)


def _losses_db(sweeps: Floats, exponent: float) -> Floats:
    """How far each of the levels (n, M, C) lies below the best of its sweep."""
    losses_db = np.log(np.maximum(sweeps, 1e-9))
    losses_db -= losses_db.max(axis=2, keepdims=True)
    losses_db *= -20 / math.log(10) / exponent
    return np.asarray(np.minimum(losses_db, _WORST_DB, out=losses_db))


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
    other = own - _PAIRED_WITH
    costs = losses_db[rows, own, best[:, other]] + losses_db[rows, other, best] + 1e-3
    costs *= weights * weights[:, other] + 1e-20
    # A pair stays confused by 1 / (1 + gap² / the gap's variance).
    gaps = draws.expected.take(other, axis=1)
    gaps -= draws.expected
    gaps *= gaps
    gaps /= draws.variances[:, None]
    gaps += (spreads := draws.scales**2 + draws.scales[:, other] ** 2)[..., None]
    confused = ((costs * spreads)[:, None] @ np.reciprocal(gaps, out=gaps))[:, 0]
    return np.asarray(1 - confused / costs.sum(axis=1, keepdims=True))
