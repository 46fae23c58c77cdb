"""The server's side of each connection: admitting a controller, asking it, and checking what it answers."""

import logging
from collections import Counter
from collections.abc import Hashable
from typing import Protocol

from ..support.errors import InputError, RisfleetError, suggestion
from . import agreement, reply_checks
from .compression import packing_of
from .messages import (
    Busy,
    Describe,
    Description,
    Evaluate,
    Failure,
    Packed,
    Ping,
    Prepare,
    Reply,
    Request,
    Stop,
    Train,
    Update,
)
from .roster import Link, Roster
from .site_marks import lack, unmarked
from .wire import ProtocolError, decode_reply, encode

MAX_DESCRIPTION_BYTES = 8 * 2**20
MAX_UNASKED_PER_S = 100
MAX_STRIKES = 3
_WILD = "wild update"
MAX_WARNINGS_PER_S = 20
REFUSAL = "the server refused this controller: "

_log = logging.getLogger("risfleet.server")

Outgoing = list[tuple[bytes, bytes]]
"""Peers and what to send to each."""


class Listener(Protocol):
    def heard(self, site: int) -> None:
        """The site is alive."""

    def answered(self, site: int, request: Request, reply: Reply | None) -> None:
        """The site has replied; with None, unacceptably."""

    def freed(self, link: Link) -> None:
        """The site is prepared, and can be asked."""

    def left(self, site: int) -> None: ...


class Links:
    """Keeps `roster` true. With `strict`, refusing a site or a reply is an error and not a warning."""

    def __init__(self, roster: Roster, listener: Listener, strict: bool) -> None:
        self.outbox: Outgoing = []
        self.exchange = 0
        """The number of the latest exchange."""
        self._roster = roster
        self._listener = listener
        self._strict = strict
        self._unasked = Throttle(MAX_UNASKED_PER_S)
        self._warnings = Throttle(MAX_WARNINGS_PER_S)

    def receive(self, peer: bytes, user: str | None, payload: bytes) -> None:
        link = self._roster.by_peer.get(peer)
        if link and (not payload or user not in (None, link.description.site)):
            # A peer may choose its routing id, so a new connection can arrive under an old one's.
            self.lose(peer)
            link = None
        if link:
            self._take(link, payload)
        elif self._unasked.allows(peer, self._roster.now_s):
            if not payload:
                self.outbox.append((peer, encode(0, Describe())))
            elif len(payload) <= MAX_DESCRIPTION_BYTES:
                self._admit(peer, user, payload)

    def lose(self, peer: bytes) -> None:
        if link := self._roster.by_peer.get(peer):
            self._drop(link)
            if not self._strict:
                self.warn(f"site {link.description.site} lost its connection")

    def ask(self, link: Link, request: Request, payload: bytes | None = None) -> None:
        """`payload` is the request, if it is already encoded."""
        payload = payload or encode(self.exchange, request)
        link.owed, link.asked_s, link.late = (self.exchange, request), self._roster.now_s, False
        self._roster.bytes_down += len(payload)
        self.outbox.append((link.peer, payload))

    def ping(self) -> None:
        payload = encode(0, Ping())
        self.outbox += [(peer, payload) for peer in self._roster.by_peer]

    def dismiss(self, link: Link, reason: str, error: type[RisfleetError] = RisfleetError) -> None:
        self._drop(link)
        self._stop(link.peer, reason)
        self.fault(f"site {link.description.site}: {reason}", error)

    def refuse_update(self, site: int, problem: str) -> None:
        """For an update that was well formed, but has proved wild."""
        if link := self._roster.by_site.get(site):
            self._strike(link, _WILD, problem)

    def accept_update(self, site: int) -> None:
        if link := self._roster.by_site.get(site):
            link.strikes.pop(_WILD, None)

    def refuse_misfits(self) -> None:
        for _, link in sorted(self._roster.by_site.items()):
            if found := self._misfit(link.description, link.extensions):
                self._drop(link)
                self._refuse(link.peer, link.description.site, found)

    def fault(self, text: str, error: type[RisfleetError] = RisfleetError) -> None:
        if self._strict:
            raise error(text)
        self.warn(text)

    def warn(self, text: str, about: bytes | None = None) -> None:
        """A noisy peer, named as `about`, uses up its own share of warnings and nobody else's."""
        if self._warnings.allows(about, self._roster.now_s):
            _log.warning("%s", text)

    def _admit(self, peer: bytes, user: str | None, payload: bytes) -> None:
        try:
            _, description = decode_reply(payload)
        except ProtocolError as error:
            if error.exchange == 0:
                self._refuse(peer, user or "unknown", str(error))
            return
        if not isinstance(description, Description):
            return  # Left over from an earlier connection.
        description, data, extensions = unmarked(description)
        name, roster = description.site, self._roster
        if user is not None and user != name:
            self._refuse(peer, user, f"its key is for {user}, but it calls itself {name!r}")
        elif name not in roster.index:
            hint = suggestion(name, roster.names[:20])
            self._refuse(peer, repr(name), f"the scenario has no such site; {hint}")
        elif found := reply_checks.description_problem(description) or self._misfit(description, extensions):
            self._refuse(peer, name, found)
        elif name in roster.site_data and (found := data.change_since(roster.site_data[name])):
            self._stop(peer, REFUSAL + found)
            self.fault(f"site {name}: {found}", InputError)
        else:
            if earlier := roster.by_site.get(roster.index[name]):
                self._drop(earlier)
                self._stop(earlier.peer, f"another controller joined as {name}")
            link = Link(roster.index[name], peer, description, data, extensions)
            roster.add(link)
            _log.info("site %s joined", name)
            self._catch_up(link)

    def _misfit(self, description: Description, extensions: frozenset[str]) -> str | None:
        roster = self._roster
        if roster.observation not in (None, description.observation):
            return f"it observes {description.observation!r} where the fleet observes {roster.observation!r}"
        found = agreement.difference(roster.fleet, description, roster.prepare) if roster.fleet else None
        return found or lack(extensions, roster.prepare)

    def _catch_up(self, link: Link) -> None:
        if self._roster.prepare and not link.prepared:
            self.ask(link, self._roster.prepare)
        else:
            self._listener.freed(link)

    def _take(self, link: Link, payload: bytes) -> None:
        reply: Reply | ProtocolError
        try:
            exchange, reply = decode_reply(payload)
        except ProtocolError as error:
            exchange, reply = -1 if error.exchange is None else error.exchange, error
        if isinstance(reply, Busy):  # Not limited, since they pile up while the server is paused.
            self._listener.heard(link.site)
        elif link.owed and exchange == link.owed[0]:
            self._roster.bytes_up += len(payload)
            self._settle(link, link.owed[1], self._unpacked(link.owed[1], reply))
        elif not self._unasked.allows(link.peer, self._roster.now_s):
            self.dismiss(link, f"it sent over {MAX_UNASKED_PER_S} unasked messages in a second")
        else:
            detail = reply if isinstance(reply, ProtocolError) else f"{reply.kind} that was not asked for"
            self.warn(f"ignored a message from site {link.description.site}: {detail}", link.peer)

    def _unpacked(self, request: Request, reply: Reply | ProtocolError) -> Reply | ProtocolError:
        roster = self._roster
        packing = roster.prepare and packing_of(roster.prepare.update_bits, roster.parameter_count or 0)
        if not (packing and isinstance(request, Train)) or request.plain:
            return reply
        if isinstance(reply, Update):
            return ProtocolError(f"its update is not packed into {packing.bits} bits")
        try:
            return packing.unpack(request, reply) if isinstance(reply, Packed) else reply
        except ValueError as error:
            return ProtocolError(str(error))

    def _settle(self, link: Link, request: Request, reply: Reply | ProtocolError) -> None:
        name, link.owed = link.description.site, None
        # The last two tests are retried together, so passing the first must not excuse failing the second.
        kind = "baselines" if isinstance(request, Evaluate) and request.baselines else request.kind
        if isinstance(reply, Failure):
            self.dismiss(link, reply.error, InputError if reply.bad_input else RisfleetError)
            return
        if isinstance(reply, ProtocolError):
            self._listener.answered(link.site, request, None)
            self._strike(link, kind, str(reply))
        elif found := reply_checks.problem(request, reply, self._roster.prepare):
            hint = "; if training diverged, lower training.step" * (reply.kind in ("update", "tuned"))
            self._listener.answered(link.site, request, None)
            self._strike(link, kind, found + hint)
        else:
            link.strikes.pop(kind, None)
            if isinstance(request, Prepare):
                link.prepared, self._roster.site_data[name] = True, link.data
            if link.late:
                _log.info("site %s is back", name)
            self._listener.answered(link.site, request, reply)
        if link.strikes[kind] < MAX_STRIKES:
            self._catch_up(link)

    def _strike(self, link: Link, kind: str, problem: str) -> None:
        link.strikes[kind] += 1
        self._roster.refusals[link.site] += 1
        self.fault(f"refused a reply from site {link.description.site}: {problem}")
        # A retried round draws the same sites, so one that is always wrong would hold up the run for ever.
        if link.strikes[kind] >= MAX_STRIKES:
            self.dismiss(link, f"dismissed after {MAX_STRIKES} refused replies in a row: {problem}")

    def _stop(self, peer: bytes, reason: str) -> None:
        self.outbox.append((peer, encode(0, Stop(error=reason[:4096]))))

    def _refuse(self, peer: bytes, name: str, reason: str) -> None:
        self._stop(peer, REFUSAL + reason)
        self.fault(f"site {name} does not fit the fleet: {reason}", InputError)

    def _drop(self, link: Link) -> None:
        self._roster.remove(link)
        self._listener.left(link.site)


class Throttle:
    """Allows each key `per_s` events in each second. It remembers no key for longer than that."""

    def __init__(self, per_s: int) -> None:
        self._per_s = per_s
        self._counts: Counter[Hashable] = Counter()
        self._renewal_s = 0.0

    def allows(self, key: Hashable, now_s: float) -> bool:
        if now_s >= self._renewal_s:
            self._counts.clear()
            self._renewal_s = now_s + 1
        self._counts[key] += 1
        return self._counts[key] <= self._per_s
