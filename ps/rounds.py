"""Follows an algorithm through a round, to learn who really trained and how much each had to upload."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from copy import deepcopy
from dataclasses import replace

from ..support.arrays import Floats
from .algorithm import Algorithm, Exchanges, Round
from .compression import Packing, upload_bytes
from .messages import Request, Train, Update


class UploadExceededError(Exception):
    """The algorithm has come to ask a site for more bytes than the round was planned for."""

    def __init__(self, needed_bytes: int) -> None:
        self.needed_bytes = needed_bytes


def _bytes_asked(requests: Mapping[int, Request], packing: Packing | None) -> Counter[int]:
    trains = {site: request for site, request in requests.items() if isinstance(request, Train)}
    return Counter({site: upload_bytes(train, packing) for site, train in trains.items()})


def bytes_asked_first(algorithm: Algorithm, round: Round, packing: Packing | None) -> int:
    """The most that the round's first exchange would ask of a site. Nothing is sent, and nothing changes."""
    state = algorithm.state.copy()
    rehearsal = replace(round, sites=round.sites or round.present[:1].tolist(), rng=deepcopy(round.rng))
    with closing(algorithm.run(rehearsal)) as exchanges:
        asked = _bytes_asked(next(exchanges, {}), packing)
    if algorithm.state.tobytes() != state.tobytes():
        algorithm.state = state
    return max(asked.values(), default=0)


def followed(
    algorithm: Algorithm, round: Round, packing: Packing | None, bytes_allowed: int | None
) -> Exchanges[tuple[Floats, Sequence[int]]]:
    """The trained weights, and the sites whose updates the algorithm was given."""
    trained: set[int] = set()
    asked: Counter[int] = Counter()
    with closing(algorithm.run(round)) as exchanges:
        try:
            requests = next(exchanges)
            while True:
                if bytes_allowed is not None:
                    asked += _bytes_asked(requests, packing)
                    if (most := max(asked.values(), default=0)) > bytes_allowed:
                        raise UploadExceededError(most)
                replies = yield requests
                trained.update(site for site, reply in replies.items() if isinstance(reply, Update))
                requests = exchanges.send(replies)
        except StopIteration as end:
            drawn = [site for site in round.sites if site in trained]
            return end.value, drawn + sorted(trained.difference(drawn))
