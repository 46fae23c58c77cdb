"""Reads every eighth pattern, and then the neighbours of the strongest.

risfleet hil steer bench.toml --search examples/own_strategy.py:CoarseToFine
risfleet run beams --set evaluation.strategies=examples/own_strategy.py:CoarseToFine
"""

import numpy as np

from risfleet import Strategy


class CoarseToFine(Strategy):
    def run(self, receivers):
        count = self.site.pattern_count
        coarse = np.arange(min(4, count - 1), count, 8)
        reading = yield np.tile(coarse, (receivers, 1))
        strongest = coarse[reading.power_dbm.argmax(axis=1)]
        fine = (strongest[:, None] + np.arange(-4, 5)).clip(0, count - 1)
        reading = yield fine
        return fine[np.arange(receivers), reading.power_dbm.argmax(axis=1)]
