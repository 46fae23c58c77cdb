"""How a model steers. With fixed probes: read them, infer, read the best guesses, keep the strongest."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from ..models.card import ModelCard
from ..models.features import AdaptiveFeatures, ProbeFeatures, ReadingFeatures
from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .adaptive import AskAgain
from .strategy import SiteKnowledge, Steps, Strategy


class ProbeAndCheck(Strategy):
    """`scores` maps features (n, P) to scores (n, C). The site's list ends in the probes."""

    def __init__(
        self, site: SiteKnowledge, features: ProbeFeatures, scores: Callable[[Floats], Floats]
    ) -> None:
        super().__init__(site)
        self._features = features
        self._scores = scores

    def run(self, receivers: int) -> Steps:
        features, pattern_count = self._features, self.site.pattern_count
        probes = pattern_count + np.arange(len(features.probes))
        probes_dbm = (yield np.broadcast_to(probes, (receivers, len(probes)))).power_dbm
        scores = self._scores(features.make(probes_dbm))
        if not features.checks:
            return np.asarray(scores.argmax(axis=1))

        # A pattern that was read as a probe competes anyway, so no check is spent on it.
        known = [(at, probe.pattern) for at, probe in enumerate(features.probes) if probe.pattern is not None]
        columns, patterns = np.array(known, np.intp).reshape(-1, 2).T
        read, readings_dbm = np.broadcast_to(patterns, (receivers, len(patterns))), probes_dbm[:, columns]
        if checks := min(features.checks, pattern_count - len(set(patterns.tolist()))):
            left = scores.copy()
            left[:, patterns] = -np.inf
            guesses = best_guesses(left, checks)
            read, readings_dbm = (
                np.hstack([read, guesses]),
                np.hstack([readings_dbm, (yield guesses).power_dbm]),
            )
        return np.asarray(read[np.arange(receivers), readings_dbm.argmax(axis=1)])


def best_guesses(scores: Floats, count: int) -> Indices:
    """(n, count): the patterns with the highest `scores` (n, C), which this overwrites."""
    guesses, each = np.empty((len(scores), count), np.intp), np.arange(len(scores))
    for guess in guesses.T:  # For a few this is several times faster than a partition.
        guess[:] = scores.argmax(axis=1)
        scores[each, guess] = -np.inf
    return guesses


class Model(Protocol):
    """An exported model, such as `models.runtime.Classifier`."""

    @property
    def card(self) -> ModelCard: ...

    def scores(self, features: Floats) -> Floats: ...


def model_strategy(model: Model) -> Strategy:
    """How `model` steers. It knows the site by its card alone."""
    card, patterns = model.card, model.card.patterns
    if not isinstance(card.features, ReadingFeatures):
        raise InputError(
            f'this model observes {card.features.kind!r}; steering needs observation.kind = "probes"'
        )
    site = SiteKnowledge(len(card.pattern_names))
    if patterns:
        shape = patterns.rows, patterns.columns
        site = SiteKnowledge(site.pattern_count, patterns.states, shape, patterns.state_count)
    return network_strategy(site, card.features, model.scores)


def network_strategy(
    site: SiteKnowledge, features: ReadingFeatures, scores: Callable[[Floats], Floats]
) -> Strategy:
    """How the network `scores`, which was trained on `features`, steers."""
    if isinstance(features, AdaptiveFeatures):
        return AskAgain.by_network(site, features, scores)
    return ProbeAndCheck(site, features, scores)
