"""FGDRA, algorithm 1 of Ben Issaid, Samarakoon, Bennis and Poor."""

from ..support.arrays import Floats
from .algorithm import Algorithm, Exchanges, Round


class Fgdra(Algorithm):
    """A site steps with α·λ_n, then sets λ_n ← λ_n·exp(γ·loss). The server averages, and normalises λ."""

    def run(self, round: Round) -> Exchanges[Floats]:
        duals, dual_step = self.duals.tolist(), self.settings.dual_step
        updates = yield {
            site: round.train(step=round.step * duals[site], dual=duals[site], dual_step=dual_step)
            for site in round.sites
        }
        for site, update in updates.items():
            self.state[site] = update.dual
        self.state /= self.state.sum()
        return round.average(updates)
