"""Our variant of FGDRA, whose duals follow each site's recent loss in a fleet of any size."""

import numpy as np

from ..support.arrays import Floats
from .algorithm import Algorithm, Exchanges, Round
from .settings import TrainingSettings

_MEMORY = 0.7
_LIMIT = 4.0


class FgdraSmooth(Algorithm):
    """`state` is E, a moving average of each site's loss over its round's mean. λ ∝ clip(E, ¼, 4)^p.

    λ decides who is drawn and stays out of the step, which therefore does not shrink as the fleet grows.
    """

    def __init__(self, settings: TrainingSettings, site_count: int) -> None:
        super().__init__(settings, site_count)
        self.state = np.ones(site_count)

    @property
    def duals(self) -> Floats:
        weights = self.state.clip(1 / _LIMIT, _LIMIT) ** self.settings.dual_power
        return np.asarray(weights / weights.sum())

    def run(self, round: Round) -> Exchanges[Floats]:
        updates = yield dict.fromkeys(round.sites, round.train(report_loss=True))
        sites, losses = list(updates), np.array([update.loss for update in updates.values()])
        if losses.any():
            self.state[sites] = _MEMORY * self.state[sites] + (1 - _MEMORY) * losses / losses.mean()
        return round.average(updates)
