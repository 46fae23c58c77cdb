"""An average in which a site counts for more the worse the model serves it.

risfleet run --algorithm examples/own_algorithm.py:LossWeighted --set training.options.power=2
"""

import numpy as np

from risfleet.ps.algorithm import Algorithm, Exchanges, Round
from risfleet.support.arrays import Floats


class LossWeighted(Algorithm):
    def run(self, round: Round) -> Exchanges[Floats]:
        updates = yield dict.fromkeys(round.sites, round.train(report_loss=True))
        power = self.settings.options.get("power", 1)
        shares = [(update.loss + 1e-6) ** power for update in updates.values()]
        return np.average([update.weights for update in updates.values()], axis=0, weights=shares)
