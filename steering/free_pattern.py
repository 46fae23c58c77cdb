"""The search for the strongest of all patterns, which no codebook holds."""

import numpy as np

from ..radio.calibration import Calibration
from ..support.arrays import States
from ..support.seeding import random_stream
from .diagnosis import Diagnose, OneReceiver, leaning_patterns, side_by_side
from .strategy import Patterns, SiteKnowledge, Steps, Strategy

_CHECK_READINGS = 128
_MOST_MISFIT = 1.2
"""Against the scatter when the calibration was made."""
_DUEL_READINGS = 16


class FreePattern(Strategy):
    """Aligns every element by its measured part in the field.

    If the site's calibration still foretells the readings, the receiver has not moved, and nothing need be
    measured anew. If the measurement fails, its choice has to beat the codebook.
    """

    def __init__(self, site: SiteKnowledge) -> None:
        super().__init__(site)
        self._diagnose = Diagnose(site)

    def run(self, receivers: int) -> Steps:
        return Patterns.of(np.array((yield from side_by_side([self._search() for _ in range(receivers)]))))

    def _search(self) -> OneReceiver[States]:
        site, panel = self.site, self._diagnose.panel
        calibration = site.drawing.calibration if site.drawing else None
        if calibration and (yield from self._still_holds(calibration)):
            return calibration.last_response.best_pattern(panel)
        found = yield from self._diagnose.measure()
        best = found.response.best_pattern(panel)
        if found.problem is None or site.patterns is None:
            return best
        codebook = site.patterns[: site.pattern_count]
        rivals = np.vstack([best, codebook[np.argsort((yield codebook))[-3:]]])
        power_dbm = yield np.tile(rivals, (_DUEL_READINGS, 1))
        return np.asarray(rivals[(10 ** (power_dbm / 10)).reshape(_DUEL_READINGS, -1).sum(axis=0).argmax()])

    def _still_holds(self, calibration: Calibration) -> OneReceiver[bool]:
        panel, rng = self._diagnose.panel, random_stream(0, "free pattern")
        response, scatter = calibration.last_response, 10 ** (calibration.scatter_dbm / 20)
        patterns = leaning_patterns(panel, response, scatter, rng.uniform(0, 2 * np.pi, _CHECK_READINGS), rng)
        read, foretold = 10 ** ((yield patterns) / 20), np.abs(response.fields(panel, patterns))
        gain = min(
            read @ foretold / (foretold @ foretold), 2.0
        )  # Which pattern is best does not depend on it.
        allowed = _MOST_MISFIT * scatter + 0.01 * read.mean()
        return bool(gain > 0.5 and np.sqrt(np.mean((read - gain * foretold) ** 2)) < allowed)
