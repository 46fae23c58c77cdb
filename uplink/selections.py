"""The selections that the solver tries: all of them if they are few, or else likely ones."""

from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np

from ..support.arrays import Floats
from .model import Mask, Problem

_MOST_LISTED = 5000


def every_selection(problem: Problem) -> Mask | None:
    """(n, K): all that hold the required devices and meet the convergence bound; None if too many."""
    return _listed(tuple(problem.required.tolist()), problem.most_jammers)


@lru_cache(maxsize=64)
def _listed(required: tuple[bool, ...], most_jammers: int) -> Mask | None:
    optional = [k for k, must in enumerate(required) if not must]
    counts = range(most_jammers + 1)
    if sum(comb(len(optional), count) for count in counts) > _MOST_LISTED:
        return None
    jammers = (chosen for count in counts for chosen in combinations(optional, count))
    return np.array([[k not in chosen for k in range(len(required))] for chosen in jammers])


def ranked_selections(problem: Problem, rankings: list[Floats]) -> Mask:
    """(n, K): for each ranking (K,), the devices with the lowest values jam, in growing numbers."""
    most = problem.most_jammers
    counts = sorted({0, min(1, most), min(3, most), most // 4, most // 2, 3 * most // 4, most})
    places = [np.where(problem.required, np.inf, ranking).argsort().argsort() for ranking in rankings]
    return np.array([place >= count for count in counts for place in places])


def neighbours(problem: Problem, x: Mask, as_jammer: Floats) -> Mask:
    """(n, K): `x` with a jammer more, fewer or swapped. Lower `as_jammer` (K,) makes a likelier jammer."""
    order = as_jammer.argsort()
    leaving = [k for k in order if x[k] and not problem.required[k]]
    joining = [k for k in order[::-1] if not x[k]]
    moves = [(i + j, [k, other]) for i, k in enumerate(leaving) for j, other in enumerate(joining)]
    moves += [(j, [k]) for j, k in enumerate(joining)]
    if len(joining) < problem.most_jammers:
        moves += [(i, [k]) for i, k in enumerate(leaving)]
    found = np.tile(x, (len(moves), 1))
    for row, (_, flipped) in zip(found, sorted(moves), strict=True):
        row[flipped] ^= True
    return found
