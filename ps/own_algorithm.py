"""The user's own algorithm, which a scenario names as `training.algorithm`."""

import numpy as np

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from ..support.user_code import blamed_on, short_reference
from .algorithm import Algorithm, Exchanges, QuorumMissedError, Round
from .catalogue import algorithm_class
from .compression import upload_bytes
from .messages import Measure, Request, Train
from .settings import TrainingSettings
from .wire import MAX_MESSAGE_BYTES


class OwnAlgorithm(Algorithm):
    """Stands between the user's class and the training, so that a slip in the class gets a clear error."""

    def __init__(self, settings: TrainingSettings, site_count: int) -> None:
        self._reference, self._site_count = settings.algorithm, site_count
        self._name = short_reference(self._reference)
        own = algorithm_class(self._reference)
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
                    for request in requests.values():
                        self._check_extras(request)
                    requests = exchanges.send((yield requests))
            except StopIteration as end:
                weights = np.asarray(end.value, np.float32)
        if weights.shape != round.weights.shape:
            raise InputError(f"{self._name}: `run` must return {len(round.weights):,} weights")
        return weights

    def _check_extras(self, request: Request) -> None:
        if not (isinstance(request, Train) and (request.numbers or request.vectors or request.returns)):
            return
        if request.plain or not hasattr(self._own, "train_locally"):
            raise InputError(
                f"{self._name}: `numbers`, `vectors` and `returns` are for `train_locally`, which "
                + ("a plain request does not run" if request.plain else "it lacks")
            )
        sent = sum(vector.nbytes for vector in (request.weights, *(request.vectors or {}).values()))
        if (size := max(sent, upload_bytes(request, None))) >= MAX_MESSAGE_BYTES:
            raise InputError(
                f"{self._name}: its vectors take {size:,} bytes; a message holds {MAX_MESSAGE_BYTES:,}"
            )
