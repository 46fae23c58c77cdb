"""The solver: chooses who uploads by branch and bound, and optimises the phases for each candidate."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations
from math import comb

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.seeding import random_stream
from .baselines import Held
from .channels import Channels
from .compiled import Compiled
from .continuous import optimise_phases
from .model import Mask, Outcome, Plan, Problem, assess, nearest_states, phases_of, rounded, safe_redundancy
from .objective import best_splits, make_link
from .quantised import optimise_states

_BUDGET = 6e8
"""Evaluations times paths. Counting work, not time, makes a plan the same on a busy machine."""
_FEW_SELECTIONS = 64
_RESTARTS = 4
_CLOSE_TO_BOUND = 1.01
_POLISHING_NOISE = 1000.0
_SMALL_DEVICES, _SMALL_PATHS = 8, 512
_UNCOMPILED_EVALUATIONS = 1000
"""A small plan seldom needs more, and these take under a second."""


@dataclass(frozen=True)
class Solver:
    """Plans with continuous phases, or with phases of `bits` bits. The same input gives the same plan.

    Shares: for a latency T, a participant needs the larger of the share that finishes its upload by T and the
    share that gives it enough secrecy. Newton's method finds the T at which the shares sum to 1.

    Selection: giving each device the best channel that the surface could give it alone bounds a selection's
    latency from below. Selections are tried in that order until none can win. Past 64 selections, ranked sets
    of jammers and single swaps go first; past 5,000, only those are tried.

    Phases: L-BFGS minimises log latency, with an augmented Lagrangian for secrecy. The surface mostly serves
    to cancel the jammers at the base station. That is a narrow valley, so the noise starts high and falls
    tenfold at each stage. Past 64 selections, the best plan gets one more descent from a higher noise. With
    few bits, a tabu search starts from the rounded phases. Work is capped by a count, and never by a clock.
    """

    bits: int = 0
    once: bool = False
    """For a process that makes one plan: a small one then needs no compiler. Its last digits may differ."""

    def __post_init__(self) -> None:
        if self.bits not in (0, 1, 2, 3):
            raise InputError(f"phases have 1, 2 or 3 bits, or 0 for continuous ones, not {self.bits}")

    def plan(self, problem: Problem, channels: Channels, held: Held | None = None) -> Outcome:
        """The fastest secure plan found. If none is, the outcome is not `feasible`, and says why."""
        search = _Search(problem, channels, held or Held(), self.bits, self.once)
        selections = every_selection(problem) if search.held.x is None else search.held.x[None]
        is_large = selections is None or len(selections) > _FEW_SELECTIONS
        if is_large:
            search.climb()
        if selections is not None:
            search.try_by_bound(selections)
        search.restart()
        if is_large:
            search.polish()
        return assess(problem, channels, search.best_plan())


class _Search:
    """The search for one plan: what has been tried, and the best so far."""

    def __init__(self, problem: Problem, channels: Channels, held: Held, bits: int, once: bool) -> None:
        if held.theta is not None:
            held = replace(held, theta=rounded(held.theta, bits))
        self.problem, self.channels, self.held, self.bits = problem, channels, held, bits
        self.link = make_link(problem, channels, held.equal_shares)
        sizes = np.hypot(self.link.real, self.link.imag)
        direct, reach = sizes[:, -1], sizes[:, :-1].sum(axis=1)
        self.typical = (sizes**2).sum(axis=1)
        self.weakest, self.strongest = np.maximum(direct - reach, 0) ** 2, (direct + reach) ** 2
        if held.theta is not None:
            self.weakest = self.strongest = self.typical = self._snr(held.theta)
        self.first_noise = max(1.0, float(self.typical[: problem.devices].mean()) / 100)
        self.evaluations_left = _BUDGET / (self.link.real.size + 2000)
        is_small = problem.devices <= _SMALL_DEVICES and problem.devices * channels.elements <= _SMALL_PATHS
        self.uncompiled_left = _UNCOMPILED_EVALUATIONS if once and is_small and not bits else 0
        self.tried: dict[bytes, tuple[float, float, Mask]] = {}
        self.best_s = math.inf
        self.best_x = np.ones(problem.devices, bool) if held.x is None else held.x
        self.best_theta = np.zeros(channels.elements) if held.theta is None else held.theta

    def try_by_bound(self, selections: Mask, *, within_budget: bool = True) -> None:
        """Try the selections in order of a lower bound on their latency, until none can win."""
        bounds_s = self._bounds_s(selections)
        for index in bounds_s.argsort(kind="stable"):
            if bounds_s[index] >= self.best_s or (within_budget and self.evaluations_left <= 0):
                break
            self._try(selections[index], bounds_s[index])

    def climb(self) -> None:
        """Try ranked sets of jammers, and then neighbours of the best selection while that helps."""
        at_station, at_eavesdropper = np.log1p(self.typical.reshape(2, -1))
        # A good jammer is faint at the base station and loud at the eavesdropper, or slow to upload.
        as_jammer = at_station - at_eavesdropper
        alone_s = self.link.compute_s + self.problem.devices * self.link.upload / (at_station + 1e-9)
        # The bounds favour many jammers, which the surface may fail to cancel, so few get a try as well.
        self.try_by_bound(ranked_selections(self.problem, [as_jammer]), within_budget=False)
        self.try_by_bound(ranked_selections(self.problem, [at_station, -alone_s]))
        while self.evaluations_left > 0:
            before_s = self.best_s
            nearby = neighbours(self.problem, self.best_x, as_jammer)
            for x, bound_s in zip(nearby, self._bounds_s(nearby), strict=True):
                if bound_s < self.best_s:
                    self._try(x, bound_s)
                if self.best_s < before_s or self.evaluations_left <= 0:
                    break
            if self.best_s == before_s:
                return

    def restart(self) -> None:
        """Try the leading selections from other phases, where their bounds leave room for a better plan."""
        leaders = sorted(self.tried.values(), key=lambda result: result[:2])[:_RESTARTS]
        for latency_s, bound_s, x in leaders:
            for attempt in range(1, _RESTARTS + 1):
                if bound_s * _CLOSE_TO_BOUND >= self.best_s or self.evaluations_left <= 0:
                    break
                again_s = self._optimise(x, _starting_phases(self.channels.elements, attempt))
                if abs(again_s - latency_s) < 1e-3 * again_s:
                    break

    def polish(self) -> None:
        """Many jammers make so narrow a valley that the best plan stops short. Go on in a wider one."""
        if self.held.theta is None:
            self._optimise(self.best_x, self.best_theta, _POLISHING_NOISE)

    def best_plan(self) -> Plan:
        """The best plan; without a secure one, equal shares, for the model to name what fails."""
        x, snr, link = self.best_x.copy(), self._snr(self.best_theta), self.link
        if self.problem.errors:
            # The search allowed for the eavesdropper roughly. The band is split for the very margin.
            devices = len(x)
            snr[devices:] = 2 ** safe_redundancy(self.problem, self.channels, x, self.best_theta) - 1
            link = link._replace(margin=link.margin * (np.arange(2 * devices) < devices))
        latency_s, shares = self._runner(best_splits)(link, x[None], snr, snr)
        b = shares[0] if latency_s[0] < math.inf else x
        return Plan(x, b / b.sum(), self.best_theta)

    def _try(self, x: Mask, bound_s: float) -> None:
        if x.tobytes() in self.tried:
            return
        if self.held.theta is None:
            latency_s = self._optimise(x, _starting_phases(self.channels.elements, 0))
            self.tried[x.tobytes()] = latency_s, bound_s, x
        else:
            self.best_s, self.best_x = bound_s, x

    def _optimise(self, x: Mask, start: Floats, noise_factor: float = 1.0) -> float:
        noise = noise_factor * self.first_noise
        latency_s, theta, evaluations = self._runner(optimise_phases)(self.link, x, start, noise, self.best_s)
        self.uncompiled_left -= evaluations
        self.evaluations_left -= evaluations
        if self.bits and latency_s < self.best_s:
            nearest, moves = nearest_states(theta, self.bits), 300 + self.channels.elements // 2
            latency_s, states = optimise_states(self.link, x, nearest, 2**self.bits, moves)
            theta = phases_of(states, self.bits)
            self.evaluations_left -= moves
        if latency_s < self.best_s:
            self.best_s, self.best_x, self.best_theta = latency_s, x, theta % (2 * np.pi)
        return latency_s

    def _bounds_s(self, selections: Mask) -> Floats:
        return self._runner(best_splits)(self.link, selections, self.weakest, self.strongest)[0]

    def _runner[**Arguments, Result](
        self, function: Compiled[Arguments, Result]
    ) -> Callable[Arguments, Result]:
        return function.uncompiled if self.uncompiled_left > 0 else function

    def _snr(self, theta: Floats) -> Floats:
        return self.problem.snr(self.channels, theta).ravel()


@lru_cache(maxsize=32)
def _starting_phases(elements: int, attempt: int) -> Floats:
    return random_stream(0, "starting phases", attempt).uniform(0, 2 * np.pi, elements)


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
