"""What every way of choosing a pattern is: a generator that asks for readings and returns its choice."""

from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..radio.codebook import Codebook, Drawing
from ..support.arrays import Floats, Indices, States

NOTHING = -1
"""In place of a pattern: this receiver of the batch takes no reading."""


@dataclass(frozen=True, eq=False)
class SiteKnowledge:
    """All that a strategy may know before its first reading. None of it is the room's truth.

    The site's list of patterns is its codebook of C, followed by P probes. Only the first C can be chosen.
    """

    pattern_count: int
    """C, the patterns of the codebook."""
    patterns: States | None = None
    """(C + P, Q): the list's states. A bare table of sweeps does not tell them."""
    shape: tuple[int, int] | None = None
    """The surface's rows and columns."""
    state_count: int = 2
    codebook: Codebook | None = None
    """With `drawing`, where the scenario gives the site a `surface`."""
    drawing: Drawing | None = None
    sweeps_dbm: Floats | None = None
    """(n, C): the site's own training sweeps."""
    probes_dbm: Floats | None = None
    """(n, P): what the probes read at the same places."""
    any_pattern: bool = True
    """Whether patterns beyond the list can be read. On recorded sweeps they cannot."""


@dataclass(frozen=True, eq=False)
class Patterns:
    """Patterns for n receivers: `rows`, (n,) or (n, k), of `states` (R, Q) or of the site's list."""

    rows: Indices
    states: States | None = None

    @classmethod
    def of(cls, states: States) -> Self:
        """Any pattern for each receiver, given as states (n, Q)."""
        return cls(np.arange(len(states)), np.asarray(states, np.uint8))


@dataclass(frozen=True, eq=False)
class Reading:
    """What a strategy is sent for its request."""

    power_dbm: Floats
    """Shaped like the request's rows, (n,) or (n, k), and NaN where `NOTHING` was read."""
    time_s: float
    """When the last of them ended, from any start."""


type Request = int | Indices | Patterns
"""An index into the site's list for all receivers, indices (n,) or (n, k) for each, or `Patterns`."""
type Steps = Generator[Request, Reading, Request]


class Strategy(ABC):
    """Serves a batch of receivers at once; a bench is a batch of one. A tracker never returns."""

    def __init__(self, site: SiteKnowledge) -> None:
        self.site = site
        """The `SiteKnowledge` that it starts from."""

    @abstractmethod
    def run(self, receivers: int) -> Steps:
        """Yield what to read next, be sent its `Reading`, and return one pattern for each receiver.

        An index, or indices (n,), mean that pattern of the codebook, for all n receivers or for each. Indices
        (n, k) ask for k readings each, and `NOTHING` among them for none. `Patterns.of(states)` means any
        pattern, unless `site.any_pattern` is false. Such a pattern can beat the codebook, and its loss is
        then negative.
        """


def drops_db(power_dbm: Floats) -> Floats:
    """How far each pattern lies below the best of its row."""
    return np.asarray(power_dbm.max(axis=-1, keepdims=True) - power_dbm)
