"""FedProx (Li et al. 2020): FedAvg whose sites add (μ/2)·‖w − w₀‖² to their loss, and so stay near w₀."""

from ..support.arrays import Floats
from .algorithm import Algorithm, Exchanges, Round
from .local_round import LocalRound


class FedProx(Algorithm):
    def run(self, round: Round) -> Exchanges[Floats]:
        request = round.train(numbers={"mu": self.settings.proximal_weight})
        updates = yield dict.fromkeys(round.sites, request)
        return round.average(updates)

    @staticmethod
    def train_locally(site: LocalRound) -> None:
        for batch in site.batches():
            pull = site.numbers["mu"] * (site.weights - site.start)
            site.weights -= site.step * (site.gradient(batch) + pull)
