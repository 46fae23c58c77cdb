"""FedAvg (McMahan et al. 2017): draw uniformly, and take the mean."""

from ..support.arrays import Floats
from .algorithm import Algorithm, Exchanges, Round


class FedAvg(Algorithm):
    def run(self, round: Round) -> Exchanges[Floats]:
        updates = yield dict.fromkeys(round.sites, round.train())
        return round.average(updates)
