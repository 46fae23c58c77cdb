"""Tries a new model against the one in use, on the site's own held-out samples."""

import math
from dataclasses import dataclass

import numpy as np

from ..models.card import SitePatterns
from ..models.features import ReadingFeatures
from ..ps.messages import Score
from ..radio.channel import power_dbm
from ..steering.model_choice import Model, model_strategy
from ..steering.runner import run_strategy
from ..steering.strategy import Patterns
from ..support.errors import RisfleetError
from .channel_data import SimulatedData
from .samples import TIE_DB, SiteData
from .scoring import Scoring
from .settings import Site

_CLOSE_DB = 0.1
_CLOSE_ACCURACY = 0.01
_FIRST_MODEL_DB = 0.5
"""A search only hands the beam to a tracker, which makes up this much within a few readings."""


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    new: Score
    old: Score | None = None
    """What the new model had to match, if anything."""
    rival: str = "the model in use"
    """Whose score `old` is."""

    def __str__(self) -> str:
        return f"{'switched to the new model' if self.accepted else 'kept the old model'}: {self.figures}"

    @property
    def figures(self) -> str:
        against = f", against {_figure(self.old)} for {self.rival}" if self.old else ""
        return f"on held-out samples the new one has {_figure(self.new)}{against}"


def _figure(score: Score) -> str:
    if score.loss_db is None:
        return f"an accuracy of {score.accuracy:.1%}"
    return f"a loss of {score.loss_db:.3f} dB"


class ModelTrial:
    """Each model reads its own probes, of the same receivers."""

    def __init__(self, site: Site, data: SiteData) -> None:
        self._site, self._data = site, data

    def patterns(self, model: Model) -> SitePatterns | None:
        """The site's codebook and the model's probes, as states of the surface."""
        return self._data.patterns(model.card.features)

    def judge(
        self, new: Model, old: Model | None, score: Score | None = None, *, close_is_enough: bool = False
    ) -> Verdict:
        """Whether `new`, whose `score` may be known, does as well as `old`."""
        score = score or self.score(new)
        if score is None:
            raise RisfleetError(f"the new model was not made for the patterns of site {self._site.name}")
        bar, rival = self.score(old) if old else None, "the model in use"
        if old and bar is None:
            bar = self._without_training(new, score)
            rival = "the best fixed subset, since the model in use does not fit the site's data"
        if bar is None:
            return Verdict(True, score)
        if score.loss_db is None or bar.loss_db is None:
            accepted = score.accuracy >= bar.accuracy - _CLOSE_ACCURACY * close_is_enough
        else:
            accepted = score.loss_db <= bar.loss_db + _CLOSE_DB * close_is_enough
        return Verdict(accepted, score, bar, rival)

    def judge_first(self, new: Model, score: Score | None = None) -> Verdict:
        """At a site that has steered with no model, `new` must come close to the search that it displaces."""
        verdict = self.judge(new, None, score)
        bar = self._without_training(new, verdict.new, "bayes")
        if bar is None or bar.loss_db is None or verdict.new.loss_db is None:
            return verdict
        accepted = verdict.new.loss_db <= bar.loss_db + _FIRST_MODEL_DB
        return Verdict(accepted, verdict.new, bar, "the search with no model")

    def score(self, model: Model) -> Score | None:
        """None if the site's samples cannot tell how `model` would do."""
        card, described = model.card, self._data.description
        if card.features.observation != described.observation or card.features.misfit(
            described.recorded_probes
        ):
            return None
        if not self._has_sites_patterns(model):
            return self._with_other_patterns(model)
        try:
            return Scoring(self._site, self._data, card.features).of_model(model)
        except RisfleetError:  # It takes other features than the site now makes.
            return None

    def _has_sites_patterns(self, model: Model) -> bool:
        card, described = model.card, self._data.description
        if described.observation == "features":  # A site's labels need not reach the last class.
            return True
        if card.pattern_names != described.pattern_names:
            return False
        own = self.patterns(model)
        return not (own and card.patterns) or np.array_equal(own.states, card.patterns.states)

    def _with_other_patterns(self, model: Model) -> Score | None:
        """Known channels can be read through a codebook that the site no longer has."""
        site, data, features, listed = self._site, self._data, model.card.features, model.card.patterns
        if not (isinstance(data, SimulatedData) and isinstance(features, ReadingFeatures) and listed):
            return None
        panel = site.panel
        if (listed.rows, listed.columns, listed.state_count) != (
            panel.rows,
            panel.columns,
            len(panel.states),
        ):
            return None
        strategy, codebook = model_strategy(model), site.codebook.patterns
        losses_db, readings = [], []
        for receivers in data.test_receivers(listed.states, "trial"):
            steered = run_strategy(strategy, receivers)
            chosen = Patterns(steered.choice.rows[:, None], steered.choice.states)
            every = Patterns(np.tile(np.arange(len(codebook)), (receivers.count, 1)), codebook)
            best_dbm = power_dbm(site.radio, receivers.fields(every)).max(axis=1)
            losses_db.append(best_dbm - power_dbm(site.radio, receivers.fields(chosen))[:, 0])
            readings.append(steered.readings)
        loss_db = np.concatenate(losses_db)
        return Score(
            accuracy=float(np.mean(loss_db < TIE_DB)),
            loss_db=float(loss_db.mean()),
            readings=float(np.concatenate(readings).mean()),
        )

    def _without_training(self, model: Model, score: Score, baseline: str = "best_probe") -> Score | None:
        features = model.card.features
        if not isinstance(features, ReadingFeatures):
            return None
        scoring, train = Scoring(self._site, self._data, features), self._data.samples(features, "train")
        return scoring.of_baselines(train, math.ceil(score.readings), None)[baseline]
