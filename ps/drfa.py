"""DRFA (Deng, Kamani and Mahdavi 2020), which takes two exchanges a round."""

import numpy as np

from ..support.arrays import Floats, Indices
from .algorithm import Algorithm, Exchanges, Round
from .messages import Measure


class Drfa(Algorithm):
    """Sites drawn by λ train. Others, drawn uniformly, report a loss at the mean model of a random step."""

    def draw(self, present: Indices, count: int, rng: np.random.Generator) -> list[int]:
        """By λ, with replacement. The floor matters only when every site with a dual is away."""
        chances = np.maximum(self.duals[present], 1e-300)
        return sorted(rng.choice(present, count, p=chances / chances.sum()).tolist())

    def run(self, round: Round) -> Exchanges[Floats]:
        local_steps = self.settings.local_steps
        snapshot_step = int(round.rng.integers(1, local_steps, endpoint=True))
        updates = yield dict.fromkeys(round.sites, round.train(snapshot_step=snapshot_step))

        count = min(self.settings.sites_per_round, len(round.present))
        measure = Measure(round=round.number, weights=round.average(updates, lambda update: update.snapshot))
        losses = yield dict.fromkeys(round.rng.choice(round.present, count, replace=False).tolist(), measure)
        gradient = np.zeros_like(self.state)
        for site, reply in losses.items():
            gradient[site] = len(gradient) / len(losses) * reply.loss
        self.state = project_to_simplex(self.state + local_steps * self.settings.dual_step * gradient)
        return round.average(updates)


def project_to_simplex(point: Floats) -> Floats:
    """The nearest point whose entries are not negative and sum to 1."""
    shifts = (np.cumsum(np.sort(point)[::-1]) - 1) / np.arange(1, len(point) + 1)
    return np.asarray(np.maximum(point - shifts.max(), 0))
