"""Follows an algorithm through a round, to learn who really trained."""

from collections.abc import Sequence
from contextlib import closing

from ..support.arrays import Floats
from .algorithm import Algorithm, Exchanges, Round
from .messages import Update


def followed(algorithm: Algorithm, round: Round) -> Exchanges[tuple[Floats, Sequence[int]]]:
    """The trained weights, and the sites whose updates the algorithm was given."""
    trained: set[int] = set()
    with closing(algorithm.run(round)) as exchanges:
        try:
            requests = next(exchanges)
            while True:
                replies = yield requests
                trained.update(site for site, reply in replies.items() if isinstance(reply, Update))
                requests = exchanges.send(replies)
        except StopIteration as end:
            drawn = [site for site in round.sites if site in trained]
            return end.value, drawn + sorted(trained.difference(drawn))
