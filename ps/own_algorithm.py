"""The user's own algorithm, which a scenario names as `training.algorithm`."""

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from ..support.user_code import blamed_on, load_callable, short_reference
from .algorithm import Algorithm, Exchanges, QuorumMissedError, Round
from .messages import Measure, Train
from .settings import TrainingSettings


class OwnAlgorithm(Algorithm):
    """Stands between the user's class and the training, so that a slip in the class gets a clear error."""

    def __init__(self, settings: TrainingSettings, site_count: int) -> None:
        self._reference, self._site_count = settings.algorithm, site_count
        self._name = short_reference(self._reference)
        own = load_callable(self._reference)
        if not (isinstance(own, type) and issubclass(own, Algorithm)):
            raise InputError(f"{self._name} must be a subclass of risfleet.ps.algorithm.Algorithm")
        with blamed_on(self._reference):
            self._own = own(settings, site_count)

    @property
    def state(self) -> Floats:
        """Of whatever shape it now has: a class may size it only once it has seen the weights."""
        with blamed_on(self._reference):
            state = np.asarray(self._own.state)
            return state if state.dtype.kind in "fiub" else state.astype(float)

    @state.setter
    def state(self, state: Floats) -> None:
        if not (self._own.state is None and state.size == 1 and np.isnan(state).all()):
            self._own.state = state

    @property
    def duals(self) -> Floats:
        with blamed_on(self._reference):
            duals = np.asarray(self._own.duals, float)
        if duals.shape != (self._site_count,) or not np.isfinite(duals).all():
            raise InputError(f"{self._name}: `duals` must hold one finite number for each site")
        return duals

    def draw(self, present: Indices, count: int, rng: np.random.Generator) -> list[int]:
        with blamed_on(self._reference):
            sites = [int(site) for site in self._own.draw(present, count, rng)]
        if not np.isin(sites, present).all():
            raise InputError(f"{self._name}: `draw` must pick among the sites that are present")
        return sites

    def run(self, round: Round) -> Exchanges[Floats]:
        with blamed_on(self._reference, QuorumMissedError):
            exchanges = self._own.run(round)
            try:
                requests, present = next(exchanges), set(round.present.tolist())
                while True:
                    if not requests or any(
                        site not in present or not isinstance(request, Train | Measure)
                        for site, request in requests.items()
                    ):
                        raise InputError(
                            f"{self._name}: `run` must yield {{site: Train or Measure}} for present sites"
                        )
                    requests = exchanges.send((yield requests))
            except StopIteration as end:
                weights = np.asarray(end.value, np.float32)
        if weights.shape != round.weights.shape:
            raise InputError(f"{self._name}: `run` must return {len(round.weights):,} weights")
        return weights
