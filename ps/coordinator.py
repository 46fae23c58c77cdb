"""The server's side of the protocol, with no I/O: bytes and the time go in, and bytes come out.

It carries the training's requests to the controllers and decides when an exchange is over. What to ask is the
training's business, and whom to believe is that of `Links`.
"""

import math
from collections import Counter
from collections.abc import Mapping

from ..support.errors import RisfleetError
from . import agreement
from .algorithm import Exchanges, QuorumMissedError
from .links import Links, Outgoing
from .messages import Measure, Prepare, Reply, Request, Stop, Train
from .roster import Link, Roster
from .screening import Screen
from .settings import FaultSettings
from .wire import encode

_SLOW_LINK_BYTES_PER_S = 25_000
_SMALL_MESSAGE_BYTES = 1_000_000


class Coordinator[Result]:
    """Drives `training` to its result. Times are in seconds since it was made.

    With `needs_everyone`, every request is answered or the run fails, so that the result is always the same.
    A site that loses its connection then has `silence_s` to come back, and is asked again.
    """

    def __init__(
        self,
        roster: Roster,
        training: Exchanges[Result],
        faults: FaultSettings,
        sites_per_round: int,
        needs_everyone: bool,
    ) -> None:
        self.roster = roster
        self.result: Result | None = None
        self._faults = faults
        self._needs_everyone = needs_everyone
        self._quorum = len(roster.names) if needs_everyone else self._share_of(sites_per_round)
        self._links = Links(roster, self, needs_everyone)
        self._screen = Screen(roster, self._links, self._share_of, not needs_everyone)
        self._training = self._screen.around(training)
        self._started = False
        self._asked = 0
        self._waiting: dict[int, Request] = {}
        self._replies: dict[int, Reply] = {}
        self._missed_beats: Counter[int] = Counter()
        """Silence is counted in the server's own pings, so that a pause of the server blames no site."""
        self._deadline_s = faults.task_deadline_s if needs_everyone else faults.join_wait_s
        self._stalled_s: float | None = None
        self._next_beat_s = 0.0

    def receive(self, peer: bytes, user: str | None, payload: bytes, now_s: float) -> Outgoing:
        """Take a message. `user` is the site that the connection's key or password belongs to, if any."""
        self.roster.now_s = now_s
        self._links.receive(peer, user, payload)
        return self._advance()

    def lose(self, peer: bytes, now_s: float) -> Outgoing:
        """Learn that a connection is gone."""
        self.roster.now_s = now_s
        self._links.lose(peer)
        return self._advance()

    def tick(self, now_s: float) -> Outgoing:
        """Let time pass. Call it several times a second."""
        self.roster.now_s = now_s
        if now_s >= self._next_beat_s:
            self._next_beat_s = now_s + self._faults.heartbeat_interval_s
            self._beat()
        return self._advance()

    def farewell(self, error: str | None = None) -> Outgoing:
        """What to send last, to end every controller."""
        payload = encode(0, Stop(error=error and error[:4096]))
        return self._links.outbox + [(peer, payload) for peer in self.roster.by_peer]

    # What `Links` reports

    def heard(self, site: int) -> None:
        self._missed_beats.pop(site, None)

    def answered(self, site: int, request: Request, reply: Reply | None) -> None:
        self.heard(site)
        if self._waiting.get(site) is request:
            del self._waiting[site]
            if reply:
                self._replies[site] = reply
                self._screen.measure(site, request, reply)

    def freed(self, link: Link) -> None:
        if request := self._waiting.get(link.site):
            self._links.ask(link, request)

    def left(self, site: int) -> None:
        if not self._needs_everyone:
            self._waiting.pop(site, None)

    def _share_of(self, count: int) -> int:
        return math.ceil(round(self._faults.quorum * count, 9))

    def _beat(self) -> None:
        roster, faults = self.roster, self._faults
        self._links.ping()
        watched = set(self._waiting)
        if self._needs_everyone and self._started:
            watched |= {site for site in range(len(roster.names)) if roster.state(site) != "ready"}
        self._missed_beats = Counter({site: self._missed_beats[site] + 1 for site in watched})
        limit = faults.silence_s / faults.heartbeat_interval_s
        if silent := [site for site, missed in self._missed_beats.items() if missed > limit]:
            self._go_on_without(silent, f"heard nothing for {faults.silence_s:g} s")
        longest_s = max(faults.task_deadline_s, faults.round_deadline_s)
        for link in list(roster.by_site.values()):
            if link.owed and link.site not in self._waiting and roster.now_s - link.asked_s > longest_s:
                self._links.dismiss(link, f"no answer to {link.owed[1].kind} in {longest_s:g} s")

    def _go_on_without(self, sites: list[int], why: str) -> None:
        for site in sites:
            self._waiting.pop(site, None)
            if link := self.roster.by_site.get(site):
                link.late = True
        self._links.fault(f"site {self.roster.listed(sites)}: {why}")

    def _advance(self) -> Outgoing:
        while self.result is None and self._is_exchange_over() and self._has_quorum():
            self._move_on()
        outgoing, self._links.outbox = self._links.outbox, []
        return outgoing

    def _is_exchange_over(self) -> bool:
        """Joining counts as the first."""
        roster = self.roster
        in_time = roster.now_s < self._deadline_s
        if self._waiting:
            if in_time:
                return False
            self._go_on_without(list(self._waiting), "no answer within the deadline that [faults] sets")
        if not self._started and len(roster.by_site) < len(roster.names):
            if in_time:
                return False
            if self._needs_everyone:
                raise RisfleetError(f"these sites did not join in time: {roster.absent_names()}")
        return True

    def _enough_replied(self) -> bool:
        return self._started and len(self._replies) >= self._share_of(self._asked)

    def _has_quorum(self) -> bool:
        """Whether enough sites are present for the next exchange. Ends a run that has stalled too long."""
        roster, give_up_s = self.roster, self._faults.give_up_s
        lacked, roster.lacks_quorum = roster.lacks_quorum, roster.present_count() < self._quorum
        if self._enough_replied() and not roster.lacks_quorum:
            self._stalled_s = None
        elif self._stalled_s is None:
            self._stalled_s = roster.now_s if self._started or roster.lacks_quorum else None
        elif roster.now_s - self._stalled_s > give_up_s:
            raise RisfleetError(
                f"no quorum for {give_up_s:g} s: it takes {self._quorum} sites "
                f"with sound replies; absent: {roster.absent_names() or 'none'}"
            )
        if roster.lacks_quorum and not lacked and not self._needs_everyone:
            absent = roster.absent_names()
            self._links.warn(
                f"waiting up to {give_up_s:g} s for a quorum of {self._quorum}; absent: {absent}"
            )
        return not roster.lacks_quorum

    def _move_on(self) -> None:
        roster = self.roster
        if roster.fleet is None:
            descriptions = [link.description for _, link in sorted(roster.by_site.items())]
            roster.fleet = agreement.common_description(descriptions)
            self._links.refuse_misfits()
            self._deadline_s = roster.now_s  # Count the quorum again, without waiting for the refused.
            return
        try:
            if not self._started:
                self._started = True
                if absent := roster.absent_names():
                    self._links.warn(f"starting without {absent}; a site can join at any time")
                requests = next(self._training)
            elif self._enough_replied():
                requests = self._training.send(dict(sorted(self._replies.items())))
            else:
                requests = self._training.throw(QuorumMissedError())
        except StopIteration as end:
            self.result = end.value
        else:
            self._begin(requests)

    def _begin(self, requests: Mapping[int, Request]) -> None:
        roster, links, faults = self.roster, self._links, self._faults
        first = next(iter(requests.values()), None)
        if isinstance(first, Prepare):
            roster.prepare = first
            links.refuse_misfits()
        links.exchange += 1
        roster.exchanges += 1
        self._asked, self._replies = max(len(requests), 1), {}
        limit_s = faults.round_deadline_s if isinstance(first, Train | Measure) else faults.task_deadline_s
        payloads: dict[int, bytes] = {}
        for site, request in requests.items():
            if (link := roster.by_site.get(site)) and link.owed is None:
                if id(request) not in payloads:
                    payloads[id(request)] = encode(links.exchange, request)
                links.ask(link, request, payloads[id(request)])
                self._waiting[site] = request
        # A deadline is for the work, so a large model gets time to travel there and back as well.
        excess_bytes = max(map(len, payloads.values()), default=0) - _SMALL_MESSAGE_BYTES
        self._deadline_s = roster.now_s + limit_s + 2 * max(excess_bytes, 0) / _SLOW_LINK_BYTES_PER_S
