"""Both halves of an algorithm: every local step also follows the fleet's momentum, as in MimeLite.

risfleet run --algorithm examples/own_local_step.py:SharedMomentum --set training.momentum=0
"""

import numpy as np

from risfleet.ps.algorithm import Algorithm, Exchanges, Round
from risfleet.ps.local_round import LocalRound
from risfleet.support.arrays import Floats


class SharedMomentum(Algorithm):
    def __init__(self, settings, site_count: int) -> None:
        super().__init__(settings, site_count)
        self.uniform, self.state = self.state, np.zeros(0)

    @property
    def duals(self) -> Floats:
        return self.uniform

    def run(self, round: Round) -> Exchanges[Floats]:
        momentum = self.state if len(self.state) else np.zeros_like(round.weights)
        beta = self.settings.options.get("beta", 0.5)
        request = round.train(
            numbers={"beta": beta}, vectors={"momentum": momentum}, returns={"gradient": len(momentum)}
        )
        updates = yield dict.fromkeys(round.sites, request)
        gradient = round.average(updates, lambda update: update.vectors["gradient"])
        self.state = beta * momentum + (1 - beta) * gradient
        return round.average(updates)

    @staticmethod
    def train_locally(site: LocalRound) -> dict[str, Floats]:
        beta, at_start = site.numbers["beta"], []
        for batch in site.batches():
            at_start.append(site.gradient(batch, at=site.start))
            site.weights -= site.step * ((1 - beta) * site.gradient(batch) + beta * site.vectors["momentum"])
        return {"gradient": np.mean(at_start, axis=0)}
