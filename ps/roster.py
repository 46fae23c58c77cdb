"""Who is connected, and what each of them still owes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..support.arrays import Indices
from .messages import Description, Prepare, Request


@dataclass
class Link:
    """One controller's connection."""

    site: int
    peer: bytes
    description: Description
    prepared: bool = False
    owed: tuple[int, Request] | None = None
    """The exchange that it has not answered yet. Until it does, it is asked nothing else."""


class Roster:
    """What the training sees of the fleet. The coordinator keeps it up to date."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self.index = {name: site for site, name in enumerate(names)}
        self.by_site: dict[int, Link] = {}
        self.by_peer: dict[bytes, Link] = {}
        self.fleet: Description | None = None
        """What a site must fit in order to join. The first sites settle it."""
        self.prepare: Prepare | None = None
        """Sent to every site before anything else, once the training has set it."""
        self.now_s = 0.0
        self.bytes_up = self.bytes_down = self.exchanges = 0

    def add(self, link: Link) -> None:
        self.by_site[link.site] = self.by_peer[link.peer] = link

    def remove(self, link: Link) -> None:
        del self.by_site[link.site], self.by_peer[link.peer]

    def present(self) -> Indices:
        """The sites that can be asked now, in order."""
        return np.array(sorted(site for site, link in self.by_site.items() if link.owed is None), np.intp)

    def absent_names(self) -> str:
        present = set(self.present().tolist())
        names = [name for site, name in enumerate(self.names) if site not in present]
        return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if len(names) > 8 else "")
