"""What the federated algorithms share. Each is one small class: whom to draw, what to ask, how to combine."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from ..support.arrays import Floats, Indices
from .messages import Request, Train, Update
from .settings import TrainingSettings

type Exchanges[Result] = Generator[Mapping[int, Request], Mapping[int, Any], Result]
"""Work that talks to sites. It yields a request for each site's index, and is sent the checked replies.

Replies come in site order. Some may be missing, but a quorum is always there.
"""


class QuorumMissedError(Exception):
    """Thrown into the training when too few answered and enough are present to try again."""


@dataclass(frozen=True)
class Round:
    """What the server knows in one round. `weights` is the global model, as one flat float32 vector."""

    number: int
    """Counted from 1."""
    weights: Floats
    step: float
    """α, after its decay."""
    jitter: float
    sites: Sequence[int]
    """Who trains. A site that stands here twice counts twice."""
    present: Indices
    """Everyone who could be asked."""
    rng: np.random.Generator
    """The round's random numbers. With no other source, a run repeats exactly."""
    samples: Indices
    """Every site's count of training samples; 0 until it has first joined."""
    by_samples: bool = False

    @property
    def shares(self) -> Floats:
        """What each site's model counts for, by `training.weighting`. They need not sum to 1."""
        return np.maximum(self.samples, 1.0) if self.by_samples else np.ones(len(self.samples))

    def average(
        self, updates: Mapping[int, Update], of: Callable[[Update], Any] = attrgetter("weights")
    ) -> Floats:
        """The mean of their weights, or `of` another vector, by `shares` and by how often each is drawn."""
        times = Counter(self.sites)
        sites = [site for site in updates for _ in range(times[site] or 1)]
        vectors = [of(updates[site]) for site in sites]
        return average(vectors, self.shares[sites] if self.by_samples else None)

    def train(self, **options: Any) -> Train:
        """The request for τ local steps from `weights`. Its reply has the site's new `weights`.

        Keywords replace `weights`, `step` or `jitter`. With `report_loss=True` the reply also has the first
        batch's `loss`, from before the steps, and with `snapshot_step=t` a `snapshot` of the weights after t
        steps.

        The dicts `numbers` and `vectors` go to `train_locally`. `returns={"name": length}` asks it for
        vectors, which arrive as the reply's `vectors`. They are charged to the uplink, and those as long as
        the weights are compressed like them.
        """
        usual: dict[str, Any] = {
            "round": self.number,
            "weights": self.weights,
            "step": self.step,
            "jitter": self.jitter,
        }
        return Train(**usual | options)


class Algorithm(ABC):
    """Everything that outlives a round is in `state`, by default a number for each site; checkpoints save it.

    To change the local steps, add a static method `train_locally(site: LocalRound)`, which controllers run.
    It may return a dict of the extra vectors that `round.train(returns=...)` asks for.
    """

    def __init__(self, settings: TrainingSettings, site_count: int) -> None:
        self.settings = settings
        """The `[training]` table. Its `options` hold your own values."""
        self.state: Floats = np.full(site_count, 1 / site_count)
        """An array of any shape, by default 1/N for each site. It may be sized in the first round."""

    @property
    def duals(self) -> Floats:
        """λ, one number for each site, which sum to 1. Reports show them."""
        return self.state

    def draw(self, present: Indices, count: int, rng: np.random.Generator) -> list[int]:
        """`count` distinct sites, drawn by λ: the winners of a race with exponential times of rate λ."""
        times = rng.standard_exponential(len(present)) / np.maximum(self.duals[present], 1e-300)
        return sorted(present[times.argsort()[:count]].tolist())

    @abstractmethod
    def run(self, round: Round) -> Exchanges[Floats]:
        """Return the trained weights. Change `state` only after the last exchange: a round may be retried.

        Each `yield` sends a request to each site's index, and receives the checked replies in site order. On
        separate hosts some may be missing. The server applies `training.momentum` to the result.
        """


def average(vectors: Sequence[Floats], shares: Floats | None = None) -> Floats:
    """Summed in the order given, so that the result never depends on who answered first."""
    if shares is not None:
        factors = (shares / shares.mean()).tolist()
        vectors = [vector * factor for vector, factor in zip(vectors, factors, strict=True)]
    total = vectors[0].copy()
    for vector in vectors[1:]:
        total += vector
    total /= len(vectors)
    return total
