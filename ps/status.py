"""What a server tells `risfleet status`."""

from collections.abc import Sequence
from typing import Literal

from .messages import Name, Part
from .roster import Roster


class Status(Part):
    """Asks for a `Report`, in place of a knock."""

    kind: Literal["status"] = "status"


class SiteReport(Part):
    name: Name
    state: Literal["absent", "ready", "working", "late"]
    last_round: int
    """The last round in which it trained; 0 if none."""
    refused: int
    """How many of its replies were refused since the server started."""
    dual: float | None = None
    accuracy: float | None = None
    """Of the global model, when it was last tested there."""


class Report(Part):
    kind: Literal["report"] = "report"
    phase: Name
    round: int
    rounds: int
    sites: tuple[SiteReport, ...]


class RunState:
    """How far a run has got. Whoever observes the training keeps it up to date."""

    def __init__(self, rounds: int) -> None:
        self.rounds = rounds
        self.phase = "waiting for controllers"
        self.round = 0
        self.last_turns: Sequence[int] = ()
        self.duals: Sequence[float] = ()
        self.accuracies: dict[int, float] = {}

    def report(self, roster: Roster) -> Report:
        sites = tuple(
            SiteReport(
                name=name,
                state=roster.state(site),
                last_round=self.last_turns[site] if self.last_turns else 0,
                refused=roster.refusals[site],
                dual=self.duals[site] if self.duals else None,
                accuracy=self.accuracies.get(site),
            )
            for site, name in enumerate(roster.names)
        )
        phase = "waiting for a quorum" if roster.lacks_quorum else self.phase
        return Report(phase=phase, round=self.round, rounds=self.rounds, sites=sites)
