"""A site's side of a rollout: the model that waits for its turn, its probation, and the way back."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from pydantic import ValidationError

from ..controller.kept_models import PREVIOUS, KeptModels
from ..controller.model_trial import ModelTrial, Verdict
from ..models.runtime import MAX_MODEL_BYTES, Classifier
from ..ps.messages import Part, Score
from ..support.errors import RisfleetError
from ..support.files import read_bytes, write_atomically
from .alarms import Service
from .log import NO_MODEL, model_name
from .messages import Orders, Trial

_EARLY_SHARE, _EARLY_SLACK = 1 / 3, 2.0
"""A model that is twice as much worse need not see out more than a third of its probation."""


class Candidate(Part):
    """The verdict on `NAME.candidate.onnx`, by which the training process tells the steering one."""

    model: str
    passed: bool
    figures: str
    sweeps: str | None = None
    """A digest of the recorded sweeps that it was trained and tried on."""


class SiteModels(KeptModels):
    """While `is_staged`, a new model is tried and then waits as a candidate until the server calls on it."""

    def __init__(self, name: str, folder: Path, is_staged: Callable[[], bool] = lambda: True) -> None:
        super().__init__(name, folder)
        self.sweeps_path = folder / f"{name}.sweeps.csv"
        self.trained_on: str | None = None
        self._candidate_path = folder / f"{name}.candidate.onnx"
        self._is_staged = is_staged
        self._named: tuple[Classifier | None, str] = None, NO_MODEL

    @property
    def named_best(self) -> tuple[Classifier | None, str]:
        _, kept = self._in_use()
        if (classifier := kept.classifier if kept else None) is not self._named[0]:
            self._named = classifier, model_name(kept.content if kept else None)
        return self._named

    @property
    def best_path(self) -> Path | None:
        slot, _ = self._in_use()
        return self._path(slot) if slot else None

    @property
    def can_roll_back(self) -> bool:
        return self.best is not None or PREVIOUS in self._models

    def sweeps_digest(self) -> str | None:
        return (
            hashlib.sha256(self.sweeps_path.read_bytes()).hexdigest() if self.sweeps_path.exists() else None
        )

    def offer(self, model: bytes, trial: ModelTrial, score: Score | None = None) -> Verdict | None:
        if not self._is_staged():
            return super().offer(model, trial, score)
        if (new := Classifier(model)).card.site is None:
            return None
        verdict = trial.judge(new, old, score) if (old := self.best) else trial.judge_first(new, score)
        candidate = Candidate(
            model=model_name(model), passed=verdict.accepted, figures=verdict.figures, sweeps=self.trained_on
        )
        write_atomically(self._candidate_path, model)
        write_atomically(self._candidate_path.with_suffix(".json"), candidate.model_dump_json().encode())
        return verdict

    def candidate(self, name: str) -> tuple[Candidate, bytes]:
        try:
            model = read_bytes(self._candidate_path, MAX_MODEL_BYTES)
            found = Candidate.model_validate_json(
                read_bytes(self._candidate_path.with_suffix(".json"), 10**6)
            )
        except ValidationError as error:
            raise RisfleetError("the verdict of its trial is damaged") from error
        if not name == found.model == model_name(model):
            raise RisfleetError("the site has not tried it")
        return found, model


class Probation:
    """Carries out the server's orders on `models`, and goes back by itself if a new model does worse.

    `service(since_s)` tells how the link has been held since then.
    """

    def __init__(self, models: SiteModels, span_s: float, service: Callable[[float], Service | None]) -> None:
        self.trial: Trial | None = None
        self.tried_on: str | None = None
        """The digest of the sweeps behind `trial`."""
        self._models, self._span_s, self._service = models, span_s, service
        self._before: Service | None = None
        self._began_s = 0.0

    def obey(self, orders: Orders, now_s: float) -> None:
        if orders.leave and orders.leave == self._models.named_best[1] and self._models.can_roll_back:
            self._models.roll_back(or_to_none=True)
        if (name := orders.take) is None or (self.trial and self.trial.model == name):
            return
        try:
            candidate, model = self._models.candidate(name)
            self.tried_on, figures = candidate.sweeps, candidate.figures
            if candidate.passed:
                self._models.adopt(model)
        except RisfleetError as error:
            self.trial = Trial(model=name, outcome="refused", text=f"refused model {name}: {error}"[:4096])
            return
        if candidate.passed:
            self._before, self._began_s = self._service(now_s - self._span_s), now_s
            self.trial = Trial(
                model=name, outcome="on_probation", text=f"took model {name} on probation: {figures}"
            )
        else:
            self.trial = Trial(model=name, outcome="refused", text=f"refused model {name}: {figures}")

    def watch(self, now_s: float, is_in_service: bool) -> None:
        """Time counts only while the model is in service: loaded, flashed, and on hardware that answers."""
        if not (self.trial and self.trial.outcome == "on_probation"):
            return
        name, served_s = self.trial.model, now_s - self._began_s
        if self._models.named_best[1] != name:
            self.trial = Trial(
                model=name, outcome="went_back", text=f"was taken back from model {name} by hand"
            )
        elif not is_in_service:
            self._began_s = now_s
        elif served_s >= _EARLY_SHARE * self._span_s and (service := self._service(self._began_s)):
            is_over = served_s >= self._span_s
            if why := service.worse_than(self._before, 1.0 if is_over else _EARLY_SLACK):
                self.fail(why)
            elif is_over:
                self.trial = Trial(model=name, outcome="kept", text=f"kept model {name} after its probation")

    def fail(self, why: str) -> bool:
        """Go back, if a model is on probation."""
        if not (self.trial and self.trial.outcome == "on_probation"):
            return False
        self._models.roll_back(or_to_none=True)
        name = self.trial.model
        self.trial = Trial(model=name, outcome="went_back", text=f"went back from model {name}: {why}"[:4096])
        return True
