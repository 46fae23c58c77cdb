"""The server's side of the protocol, with no I/O: bytes and the time go in, and bytes come out.

It admits controllers, carries the training's requests to them, checks what they answer, and decides when an
exchange is over. What to ask is the training's business.
"""

import logging
import math
from collections.abc import Mapping
from typing import Generic, TypeVar

from ..support.errors import InputError, RisfleetError, suggestion
from . import agreement, reply_checks
from .algorithm import Exchanges
from .messages import Describe, Description, Failure, Measure, Ping, Prepare, Reply, Request, Stop, Train
from .roster import Link, Roster
from .settings import FaultSettings
from .wire import ProtocolError, decode_reply, encode

MAX_WARNINGS_PER_S = 20
MAX_DESCRIPTION_BYTES = 8 * 2**20

_log = logging.getLogger("risfleet.server")
_Result = TypeVar("_Result")

Outgoing = list[tuple[bytes, bytes]]
"""Peers and what to send to each."""


class QuorumMissedError(Exception):
    """Thrown into the training when too few answered and enough are present to try again."""


class Coordinator(Generic[_Result]):
    """Drives `training` to its result. With `needs_everyone`, losing or refusing any site is an error.

    Times are in seconds since it was made.
    """

    def __init__(
        self,
        roster: Roster,
        training: Exchanges[_Result],
        faults: FaultSettings,
        sites_per_round: int,
        needs_everyone: bool,
    ) -> None:
        self.roster = roster
        self.result: _Result | None = None
        self._training = training
        self._faults = faults
        self._needs_everyone = needs_everyone
        self._quorum = len(roster.names) if needs_everyone else math.ceil(faults.quorum * sites_per_round)
        self._started = False
        self._outbox: Outgoing = []
        self._exchange = 0
        self._asked = 0
        self._waiting: set[int] = set()
        self._replies: dict[int, Reply] = {}
        self._deadline_s = faults.task_deadline_s if needs_everyone else faults.join_wait_s
        self._quorum_met_s = self._next_ping_s = self._warnings_renewed_s = 0.0
        self._warnings_left = MAX_WARNINGS_PER_S

    def receive(self, peer: bytes, user: str | None, payload: bytes, now_s: float) -> Outgoing:
        """Take a message. `user` is the site that the connection's key or password belongs to, if any."""
        self.roster.now_s = now_s
        if link := self.roster.by_peer.get(peer):
            self._take_reply(link, payload)
        elif not payload:
            self._outbox.append((peer, encode(0, Describe())))
        elif len(payload) <= MAX_DESCRIPTION_BYTES:
            self._admit(peer, user, payload)
        return self._advance()

    def lose(self, peer: bytes, now_s: float) -> Outgoing:
        """Learn that a connection is gone."""
        self.roster.now_s = now_s
        if link := self.roster.by_peer.get(peer):
            self._drop(link)
            self._fault(f"site {link.description.site} lost its connection")
        return self._advance()

    def tick(self, now_s: float) -> Outgoing:
        """Let time pass. Call it several times a second."""
        self.roster.now_s = now_s
        if now_s >= self._next_ping_s:
            self._next_ping_s = now_s + min(1.0, self._faults.silence_s / 4)
            self._outbox += [(peer, encode(0, Ping())) for peer in self.roster.by_peer]
        return self._advance()

    def farewell(self, error: str | None = None) -> Outgoing:
        """What to send last, to end every controller."""
        return [(peer, encode(0, Stop(error=error and error[:4096]))) for peer in self.roster.by_peer]

    def _admit(self, peer: bytes, user: str | None, payload: bytes) -> None:
        try:
            _, description = decode_reply(payload)
        except ProtocolError as error:
            if error.exchange == 0:
                self._refuse(peer, user or "unknown", str(error))
            return
        if not isinstance(description, Description):
            return
        name, roster = description.site, self.roster
        if user is not None and user != name:
            self._refuse(peer, user, f"its key is for {user}, but it calls itself {name!r}")
        elif name not in roster.index:
            self._refuse(
                peer, repr(name), f"the scenario has no such site; {suggestion(name, roster.names[:20])}"
            )
        elif found := reply_checks.description_problem(description) or self._misfit(description):
            self._refuse(peer, name, found)
        else:
            if earlier := roster.by_site.get(roster.index[name]):
                self._drop(earlier)
                self._dismiss(earlier.peer, f"another controller joined as {name}")
            link = Link(roster.index[name], peer, description)
            roster.add(link)
            _log.info("site %s joined", name)
            self._catch_up(link)

    def _misfit(self, description: Description) -> str | None:
        roster = self.roster
        return agreement.difference(roster.fleet, description, roster.prepare) if roster.fleet else None

    def _catch_up(self, link: Link) -> None:
        if self.roster.prepare and not link.prepared:
            self._ask(link, self.roster.prepare, encode(self._exchange, self.roster.prepare))

    def _take_reply(self, link: Link, payload: bytes) -> None:
        name = link.description.site
        reply: Reply | ProtocolError
        try:
            exchange, reply = decode_reply(payload)
        except ProtocolError as error:
            exchange, reply = error.exchange or 0, error
        if link.owed is None or exchange != link.owed[0]:
            detail = reply if isinstance(reply, ProtocolError) else f"{reply.kind} that was not asked for"
            self._warn(f"ignored a message from site {name}: {detail}")
            return

        request, in_time = link.owed[1], link.site in self._waiting
        link.owed = None
        self._waiting.discard(link.site)
        self.roster.bytes_up += len(payload)
        if isinstance(reply, Failure):
            self._drop(link)
            self._dismiss(link.peer, reply.error)
            self._fault(f"site {name}: {reply.error}", InputError if reply.bad_input else RisfleetError)
            return
        if isinstance(reply, ProtocolError):
            self._fault(f"refused a reply from site {name}: {reply}")
        elif found := reply_checks.problem(request, reply, self.roster.prepare):
            hint = "; if training diverged, lower training.step" * (reply.kind in ("update", "tuned"))
            self._fault(f"refused a reply from site {name}: {found}{hint}")
        elif in_time:
            self._replies[link.site] = reply
        else:
            _log.info("site %s is ready", name)
        link.prepared |= isinstance(request, Prepare)
        self._catch_up(link)

    def _advance(self) -> Outgoing:
        while self.result is None and self._step():
            pass
        outgoing, self._outbox = self._outbox, []
        return outgoing

    def _step(self) -> bool:
        """Move the training on if it can move, and say whether it did."""
        now_s, roster = self.roster.now_s, self.roster
        if self._waiting:
            if now_s < self._deadline_s:
                return False
            late, self._waiting = sorted(self._waiting), set()
            names = ", ".join(roster.names[site] for site in late[:8])
            self._fault(f"no answer from {names} within the deadline that [faults] sets")
        if not self._started and len(roster.by_site) < len(roster.names):
            if now_s < self._deadline_s:
                return False
            if self._needs_everyone:
                raise RisfleetError(f"these sites did not join in time: {roster.absent_names()}")

        replies: dict[int, Reply] | None = None
        if self._started and len(self._replies) >= math.ceil(self._faults.quorum * self._asked):
            replies, self._quorum_met_s = dict(sorted(self._replies.items())), now_s
        elif now_s - self._quorum_met_s > self._faults.give_up_s:
            raise RisfleetError(
                f"no quorum for {self._faults.give_up_s:g} s: it takes {self._quorum} sites "
                f"with sound replies; absent: {roster.absent_names() or 'none'}"
            )
        elif len(roster.present()) < self._quorum:
            return False

        try:
            if replies is not None:
                requests = self._training.send(replies)
            elif self._started:
                requests = self._training.throw(QuorumMissedError())
            else:
                self._started, self._quorum_met_s = True, now_s
                roster.fleet = roster.fleet or agreement.common_description(
                    [roster.by_site[site].description for site in sorted(roster.by_site)]
                )
                self._refuse_misfits()
                requests = next(self._training)
        except StopIteration as end:
            self.result = end.value
            return False
        self._begin(requests)
        return True

    def _begin(self, requests: Mapping[int, Request]) -> None:
        first = next(iter(requests.values()), None)
        if isinstance(first, Prepare):
            self.roster.prepare = first
            self._refuse_misfits()
        self._exchange += 1
        self.roster.exchanges += 1
        self._asked, self._replies = max(len(requests), 1), {}
        limit_s = (
            self._faults.round_deadline_s
            if isinstance(first, Train | Measure)
            else self._faults.task_deadline_s
        )
        self._deadline_s = self.roster.now_s + limit_s
        payloads: dict[int, bytes] = {}
        for site, request in requests.items():
            if (link := self.roster.by_site.get(site)) and link.owed is None:
                if id(request) not in payloads:
                    payloads[id(request)] = encode(self._exchange, request)
                self._ask(link, request, payloads[id(request)])
                self._waiting.add(site)

    def _ask(self, link: Link, request: Request, payload: bytes) -> None:
        link.owed = self._exchange, request
        self.roster.bytes_down += len(payload)
        self._outbox.append((link.peer, payload))

    def _refuse_misfits(self) -> None:
        for site in sorted(self.roster.by_site):
            link = self.roster.by_site[site]
            if found := self._misfit(link.description):
                self._drop(link)
                self._refuse(link.peer, link.description.site, found)

    def _dismiss(self, peer: bytes, reason: str) -> None:
        self._outbox.append((peer, encode(0, Stop(error=reason[:4096]))))

    def _refuse(self, peer: bytes, name: str, reason: str) -> None:
        self._dismiss(peer, f"the server refused this controller: {reason}")
        self._fault(f"site {name} does not fit the fleet: {reason}", InputError)

    def _drop(self, link: Link) -> None:
        self.roster.remove(link)
        self._waiting.discard(link.site)

    def _fault(self, text: str, error: type[RisfleetError] = RisfleetError) -> None:
        if self._needs_everyone:
            raise error(text)
        self._warn(text)

    def _warn(self, text: str) -> None:
        if self.roster.now_s >= self._warnings_renewed_s + 1:
            self._warnings_left, self._warnings_renewed_s = MAX_WARNINGS_PER_S, self.roster.now_s
        if self._warnings_left:
            self._warnings_left -= 1
            _log.warning("%s", text)
