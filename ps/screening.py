"""Keeps a wild site's updates out of the model, and leaves an honest one alone however unusual it is.

Size alone cannot tell the two apart: a site with data unlike the others' may move thirty times as far as they
do. So an update that stands out is only a suspect, and its site is asked what any descent gets right.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np

from ..support.arrays import Floats
from .algorithm import Exchanges, QuorumMissedError
from .links import Links
from .messages import Measure, Reply, Request, Train, Update
from .roster import Roster

SUSPECT_RATIO = 3.0
"""Of an update's change per unit of step, to that of the others in its round or of recent rounds."""
_SUSPECT_SHARE = 0.15
"""Of its change to the length of the weights."""
_SUSPECT_ALIGNMENT = 0.3
"""The cosine between its change and the weights. Scaled weights have 1."""
_HARMLESS_SHARE = 1e-3
_RECENT_ROUNDS = 5
_SMALL_FLEET = 16
"""In one of up to so many, even a fault too slight to stand out does harm."""


@dataclass(frozen=True)
class _Change:
    """How far an update, or its snapshot if that is further, lies from the weights that were sent."""

    distance: float
    length: float
    alignment: float
    step: float

    @property
    def speed(self) -> float:
        return self.distance / self.step

    @property
    def is_harmless(self) -> bool:
        return self.distance <= _HARMLESS_SHARE * self.length


class Screen:
    """Stands between the training and the coordinator. `quorum_of` says how many of n asked must answer.

    With `has_strangers`, controllers may be anyone's, so a small fleet audits each one's first update.
    """

    def __init__(
        self, roster: Roster, links: Links, quorum_of: Callable[[int], int], has_strangers: bool
    ) -> None:
        self._roster, self._links, self._quorum_of = roster, links, quorum_of
        self._untried = set(
            roster.index.values() if has_strangers and len(roster.names) <= _SMALL_FLEET else ()
        )
        self._recent_speeds: deque[float] = deque(maxlen=_RECENT_ROUNDS)
        self._cleared: dict[int, tuple[float, float]] = {}
        """The speed and alignment up to which a site needs no new audit."""
        self._caught: set[int] = set()
        self._changes: dict[int, _Change] = {}

    def measure(self, site: int, request: Request, reply: Reply) -> None:
        """Call it as each reply comes: its weights are then in the cache, and other sites still work."""
        if isinstance(request, Train) and isinstance(reply, Update):
            self._changes[site] = self._change(request, reply)

    def around[Result](self, training: Exchanges[Result]) -> Exchanges[Result]:
        """`training`, which never sees a wild update."""
        try:
            requests = next(training)
            while True:
                try:
                    replies = yield from self._sound(requests, (yield requests))
                except QuorumMissedError as missed:
                    requests = training.throw(missed)
                else:
                    requests = training.send(replies)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    def _sound(
        self, requests: Mapping[int, Request], replies: Mapping[int, Any]
    ) -> Exchanges[Mapping[int, Any]]:
        asked = {site: request for site in replies if isinstance(request := requests[site], Train)}
        if not asked:
            return replies
        changes = {site: self._changes[site] for site in asked}
        speeds, sound = sorted(change.speed for change in changes.values()), dict(replies)
        for site, change in changes.items():
            usual = self._usual_speeds(change, speeds)
            stands_out = self._stands_out(site, change, usual)
            if stands_out or self._is_first(site, change):
                if found := (yield from self._audit(site, asked[site], replies[site], change, usual)):
                    del sound[site]
                    self._caught.add(site)
                    self._links.refuse_update(site, f"{_described(change, usual)}, and {found}")
                    continue
                self._untried.discard(site)
            if stands_out:
                speed, alignment = self._cleared.get(site, (0.0, 0.0))
                self._cleared[site] = max(speed, 1.5 * change.speed), max(alignment, change.alignment + 0.1)
            self._links.accept_update(site)
        roster, quorum = self._roster, self._quorum_of(len(requests))
        if wild := set(replies) - set(sound):
            # The round is drawn again as if they were away, so that they leave no trace in the model.
            if len(set(roster.present().tolist()) - wild - roster.sitting_out) >= quorum:
                roster.sitting_out |= wild
                raise QuorumMissedError
            if len(sound) < quorum:
                raise QuorumMissedError
        if kept := [change.speed for site, change in changes.items() if site in sound]:
            self._recent_speeds.append(median_low(kept))
        return sound

    def _change(self, request: Train, update: Update) -> _Change:
        # A network's running statistics, which come last, move whatever the step is.
        trained = slice(self._roster.parameter_count)
        sent = request.weights[trained]
        change = update.weights[trained] - sent
        if request.snapshot_step is not None and update.snapshot is not None:
            change = max(change, update.snapshot[trained] - sent, key=_norm)
        distance, length = _norm(change), _norm(sent)
        alignment = abs(float(np.vdot(change, sent))) / max(distance * length, 1e-30)
        return _Change(distance, length, alignment, max(abs(request.step), 1e-30))

    def _usual_speeds(self, change: _Change, speeds: list[float]) -> list[float]:
        """The median of the others in the round, whose `speeds` are sorted, and that of recent rounds."""
        usual = [median_low(self._recent_speeds)] if self._recent_speeds else []
        if len(speeds) > 1:
            middle = (len(speeds) - 2) // 2
            usual.append(speeds[middle + (change.speed <= speeds[middle])])
        return usual

    def _is_first(self, site: int, change: _Change) -> bool:
        # The user's own network may change its weights as it runs, as an embedding with a greatest norm does.
        is_mlp = self._roster.prepare is not None and self._roster.prepare.layout is None
        return site in self._untried and is_mlp and not change.is_harmless

    def _stands_out(self, site: int, change: _Change, usual: list[float]) -> bool:
        if change.is_harmless:
            return False
        if site in self._caught:
            return True
        speed, alignment = self._cleared.get(site, (0.0, 0.0))
        is_far = change.distance > _SUSPECT_SHARE * change.length
        is_fast = change.speed > SUSPECT_RATIO * min(usual, default=math.inf)
        return ((is_far or is_fast) and change.speed > speed) or change.alignment > max(
            alignment, _SUSPECT_ALIGNMENT
        )

    def _audit(
        self, site: int, request: Train, update: Update, change: _Change, usual: list[float]
    ) -> Exchanges[str | None]:
        """What the site gets wrong, if anything. Like any other test, it is no part of a run's traffic."""
        roster = self._roster
        traffic = roster.exchanges, roster.bytes_up, roster.bytes_down
        # An algorithm's own steps, or rounding, may move with a step of 0 or uphill. Plain descent may not.
        is_special = roster.prepare and (roster.prepare.algorithm or roster.prepare.update_bits)
        plain = request.made_plain() if is_special else request
        try:
            still = plain.model_copy(update={"step": 0.0})
            if not self._change(still, (yield {site: still})[site]).is_harmless:
                return "they also move with a step of 0"
            repeated = (yield {site: request})[site]
            if self._change(request, repeated).distance < change.distance / 2:
                return "they move far less when it is asked again"
            if usual and change.speed > SUSPECT_RATIO * max(usual):
                if plain is not request:
                    update = (yield {site: plain})[site]
                losses = []
                for weights in (request.weights, update.weights):
                    losses.append((yield {site: Measure(round=request.round, weights=weights)})[site].loss)
                if losses[1] > 2 * losses[0] + 1:
                    return f"its own loss rose from {losses[0]:.3g} to {losses[1]:.3g}"
        except QuorumMissedError:
            return "it gave no sound answer when it was asked again"
        finally:
            roster.exchanges, roster.bytes_up, roster.bytes_down = traffic
        return None


def _norm(vector: Floats) -> float:
    return math.sqrt(np.vdot(vector, vector))


def _described(change: _Change, usual: list[float]) -> str:
    against = f" where {usual[-1] * change.step:.3g} is usual" if usual else ""
    return f"its weights moved by {change.distance:.3g}{against}"
