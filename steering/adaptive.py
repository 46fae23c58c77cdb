"""An adaptive model's search: it is asked after each reading, and says what to read next or to stop."""

from collections.abc import Callable, Sequence

import numpy as np

from ..models.features import AdaptiveFeatures
from ..support.arrays import Floats, Indices
from .strategy import NOTHING, SiteKnowledge, Steps, Strategy

type Advice = Callable[[Indices, Floats], Floats | Indices]
"""From the rows read so far (n, k) and their readings in dBm: a score for each row of the list, then one for
stopping, (n, C + P + 1)."""


class AskAgain(Strategy):
    """Reads the `opening` rows, then whatever unread pattern scores highest, until stopping does.

    Of equal scores the earlier wins. The choice is the strongest codebook pattern that was read, so there is
    no stopping before one has been. firmware/core/search.c does the same.
    """

    def __init__(
        self, site: SiteKnowledge, opening: Sequence[int], max_readings: int, advice: Advice
    ) -> None:
        super().__init__(site)
        self._opening, self._max_readings, self._advice = opening, max_readings, advice

    @classmethod
    def by_network(
        cls, site: SiteKnowledge, features: AdaptiveFeatures, scores: Callable[[Floats], Floats]
    ) -> AskAgain:
        """`scores` is the network, from (n, C + P + 1) to (n, C + P + 1)."""

        def advice(rows: Indices, power_dbm: Floats) -> Floats:
            advised = scores(features.inputs(rows, power_dbm))
            advised[:, -1] += features.stop_bias
            return advised

        return cls(site, features.opening, features.max_readings, advice)

    def run(self, receivers: int) -> Steps:
        first_probe, opening = self.site.pattern_count, len(self._opening)
        rows = np.full((receivers, self._max_readings), NOTHING)
        power_dbm = np.zeros(rows.shape, np.float32)
        rows[:, :opening] = self._opening
        power_dbm[:, :opening] = (yield rows[:, :opening]).power_dbm
        going = np.arange(receivers)
        for count in range(opening, self._max_readings):
            read = rows[going, :count]
            scores = np.array(self._advice(read, power_dbm[going, :count]), np.float64)
            if not np.isfinite(scores.sum()):  # A diverged network still ends its search.
                scores[:] = 0
            np.put_along_axis(scores, read, -np.inf, axis=1)
            stop, has_no_choice = scores.shape[1] - 1, (read >= first_probe).all(axis=1)
            scores[has_no_choice, first_probe if count == self._max_readings - 1 else stop :] = -np.inf
            wanted = scores.argmax(axis=1)
            going, wanted = going[wanted != stop], wanted[wanted != stop]
            if not len(going):
                break
            rows[going, count] = wanted
            power_dbm[going, count] = (yield rows[:, count]).power_dbm[going]
        can_be_chosen = (rows != NOTHING) & (rows < first_probe)
        return np.asarray(
            rows[np.arange(receivers), np.where(can_be_chosen, power_dbm, -np.inf).argmax(axis=1)]
        )
