"""Which site gets its new model when: one site, then a few, then the rest. No I/O."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .messages import Trial

_FEW_SHARE = 0.1


class Rollout:
    """`models` names each site's new model. The sites in `first` lead, since they asked for it.

    A stage ends once each of its sites has refused its model or has seen it through probation. Unless the
    first site keeps its model, no other gets one; and any site that goes back stops all that have not begun.
    """

    def __init__(
        self, models: Mapping[str, str], first: Sequence[str], patience_s: float, now_s: float
    ) -> None:
        self.models = dict(models)
        order = sorted(models, key=lambda name: name not in first)
        few = 1 + math.ceil(_FEW_SHARE * len(order))
        self._stages = [stage for stage in (order[:1], order[1:few], order[few:]) if stage]
        self._stage = 0
        self._outcomes: dict[str, str] = {}
        self._patience_s = patience_s
        self._deadline_s = now_s + patience_s
        self.ending: str | None = None
        """How it ended, in words."""
        self.succeeded = False

    def model_for(self, site: str) -> str | None:
        """The model that `site` should now take, if it is its turn."""
        is_due = not self.ending and site in self._stages[self._stage] and site not in self._outcomes
        return self.models[site] if is_due else None

    def advance(self, trials: Mapping[str, Trial | None], now_s: float) -> None:
        """`trials` holds what each site last said of a new model."""
        if self.ending:
            return
        reached = [site for stage in self._stages[: self._stage + 1] for site in stage]
        for site in reached:
            trial = trials.get(site)
            if trial and trial.model == self.models[site] and trial.outcome != "on_probation":
                self._outcomes[site] = trial.outcome
            elif now_s > self._deadline_s:
                self._outcomes.setdefault(site, "silent")
        outcomes, leader = self._outcomes, reached[0]
        if failed := [site for site in reached if outcomes.get(site) == "went_back"]:
            self.ending = f"stopped, because {failed[0]} went back to its previous model"
        elif outcomes.get(leader) in ("refused", "silent"):
            why = "refused its model" if outcomes[leader] == "refused" else "gave no verdict in time"
            self.ending = f"stopped, because the first site, {leader}, {why}"
        elif all(site in outcomes for site in reached):
            if len(reached) < len(self.models):
                self._stage, self._deadline_s = self._stage + 1, now_s + self._patience_s
            else:
                self.ending = f"finished: {self._kept} of {len(self.models)} sites took a new model"
                self.succeeded = True

    @property
    def _kept(self) -> int:
        return list(self._outcomes.values()).count("kept")

    def figures(self) -> dict[str, Any]:
        return {
            "stage": self._stage + 1,
            "stages": len(self._stages),
            "sites": len(self.models),
            "decided": len(self._outcomes),
            "kept": self._kept,
            "ending": self.ending,
        }
