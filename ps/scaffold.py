"""SCAFFOLD (Karimireddy et al. 2020, option II): each local step is corrected for the site's drift."""

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from .algorithm import Algorithm, Exchanges, Round
from .local_round import LocalRound

_MAX_CONTROL_VALUES = 250_000_000


class Scaffold(Algorithm):
    """`state` (sites, weights) holds each site's control c_n, its mean gradient when it last trained.

    The server keeps them, so that a controller stays stateless. It can work each new one out from the
    site's update, so only the weights go up.
    """

    @property
    def duals(self) -> Floats:
        return np.full(len(self.state), 1 / len(self.state))

    def run(self, round: Round) -> Exchanges[Floats]:
        controls = self.state if self.state.ndim == 2 else self._first_controls(len(round.weights))
        fleet = (round.shares / round.shares.sum()).astype(np.float32) @ controls
        corrections = {site: fleet - controls[site] for site in round.sites}
        updates = yield {site: round.train(vectors={"correction": corrections[site]}) for site in round.sites}
        travel = self.settings.local_steps * round.step
        for site, update in updates.items():
            controls[site] = (round.weights - update.weights) / travel - corrections[site]
        self.state = controls
        return round.average(updates)

    @staticmethod
    def train_locally(site: LocalRound) -> None:
        for batch in site.batches():
            site.weights -= site.step * (site.gradient(batch) + site.vectors["correction"])

    def _first_controls(self, weight_count: int) -> Floats:
        if (values := len(self.state) * weight_count) > _MAX_CONTROL_VALUES:
            raise InputError(
                f"scaffold would keep {values:,} values, a model for each site; "
                f"the limit is {_MAX_CONTROL_VALUES:,}"
            )
        return np.zeros((len(self.state), weight_count), np.float32)
