"""Who is connected, and what each of them still owes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from ..support.arrays import Indices
from .messages import Description, Prepare, Request
from .site_marks import PIECES, DataMark

_NAMES_SHOWN = 8


@dataclass
class Link:
    """One controller's connection."""

    site: int
    peer: bytes
    description: Description
    data: DataMark
    extensions: frozenset[str]
    prepared: bool = False
    owed: tuple[int, Request] | None = None
    """The exchange that it has not answered yet. Until it does, it is asked nothing else."""
    asked_s: float = 0.0
    late: bool = False
    """Its exchange has gone on without it."""
    strikes: Counter[str] = field(default_factory=Counter)
    """How many of its replies in a row were refused, for each kind of request."""

    @property
    def takes_pieces(self) -> bool:
        return PIECES in self.extensions


class Roster:
    """What the training sees of the fleet. The coordinator keeps it up to date."""

    def __init__(self, names: Sequence[str], observation: str | None = None) -> None:
        self.names = list(names)
        self.observation = observation
        """What the server's scenario has the sites observe."""
        self.index = {name: site for site, name in enumerate(names)}
        self.by_site: dict[int, Link] = {}
        self.by_peer: dict[bytes, Link] = {}
        self.fleet: Description | None = None
        """What a site must fit in order to join. The first sites settle it."""
        self.prepare: Prepare | None = None
        """Sent to every site before anything else, once the training has set it."""
        self.parameter_count: int | None = None
        """How many of the weights, from the first, gradient descent trains."""
        self.site_data: dict[str, DataMark] = {}
        """The data with which each site was first prepared, and must go on."""
        self.sitting_out: set[int] = set()
        """Sites whose update for this round was refused."""
        self.now_s = 0.0
        self.bytes_up = self.bytes_down = self.exchanges = 0
        self.refusals: Counter[int] = Counter()
        self.lacks_quorum = False

    def add(self, link: Link) -> None:
        self.by_site[link.site] = self.by_peer[link.peer] = link

    def remove(self, link: Link) -> None:
        del self.by_site[link.site], self.by_peer[link.peer]

    def present(self) -> Indices:
        """The sites that can be asked now, in order."""
        return np.array(sorted(site for site, link in self.by_site.items() if link.owed is None), np.intp)

    def present_count(self) -> int:
        return sum(link.owed is None for link in self.by_site.values())

    def state(self, site: int) -> Literal["absent", "ready", "working", "late"]:
        if (link := self.by_site.get(site)) is None:
            return "absent"
        return "ready" if link.owed is None else "late" if link.late else "working"

    def listed(self, sites: Iterable[int]) -> str:
        """The first few names, for a message."""
        names = [self.names[site] for site in sorted(sites)]
        rest = len(names) - _NAMES_SHOWN
        return ", ".join(names[:_NAMES_SHOWN]) + f" and {rest} more" * (rest > 0)

    def absent_names(self) -> str:
        return self.listed(set(range(len(self.names))) - set(self.present().tolist()))
