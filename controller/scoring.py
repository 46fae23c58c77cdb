"""Tests a model on a site's test samples, and beside it what a lab could do without a fleet."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..models.features import AdaptiveFeatures, Features, ReadingFeatures
from ..ps.messages import Score
from ..radio.channel import power_dbm
from ..steering.catalogue import find_strategy
from ..steering.model_choice import Model, model_strategy, network_strategy
from ..steering.neighbours import nearest
from ..steering.runner import RecordedSweeps, run_strategy
from ..steering.searches import Sweep, best_subset
from ..steering.strategy import Patterns, SiteKnowledge, Strategy, drops_db
from ..support.arrays import Floats
from ..support.errors import InputError
from .channel_data import SimulatedData
from .samples import Samples, SiteData
from .settings import Site

_NEAREST_TESTS = 4000


class Scoring:
    def __init__(self, site: Site, data: SiteData, features: Features) -> None:
        self._site, self._data, self._features = site, data, features
        self._test = data.samples(features, "test")

    def of_model(self, model: Model) -> Score:
        if isinstance(self._features, ReadingFeatures):
            return self._on_sweeps(model_strategy(model))
        return self._test.score(model.scores(self._test.features).argmax(axis=1), self._site.radio)

    def of_baselines(
        self, train: Samples, readings: int, alone: Callable[[Floats], Floats] | None
    ) -> dict[str, Score]:
        """`readings` is what the model took, and `alone` the network that the site trained by itself."""
        features, (sweeps_dbm, probes_dbm) = self._features, train.sweeps
        assert isinstance(features, ReadingFeatures)
        site = replace(self._knowledge, sweeps_dbm=sweeps_dbm, probes_dbm=probes_dbm)
        subset = best_subset(drops_db(sweeps_dbm), min(readings, site.pattern_count))
        # These meet the very noise that the model met.
        fixed = {
            "exhaustive": Sweep(site),
            "best_probe": Sweep(site, subset),
            "nearest": nearest(site, features, readings),
        }
        if alone:
            fixed["alone"] = network_strategy(site, features, alone)
        tests = dict.fromkeys(fixed, self._test)
        if isinstance(features, AdaptiveFeatures):
            # It compares each test sweep with each training sweep, and fewer of those would weaken it.
            tests["nearest"] = self._test.thinned(_NEAREST_TESTS)
        scores = {name: self._on_sweeps(strategy, tests[name]) for name, strategy in fixed.items()}
        for reference in dict.fromkeys(("bayes", *self._site.evaluation.strategies)):
            name = reference.rpartition(":")[2]
            if name in scores:
                raise InputError(f"evaluation.strategies: two ways of choosing are named {name!r}")
            scores[name] = self.of_search(reference, train)
        return scores

    def of_search(self, reference: str, train: Samples | None) -> Score:
        """A search by name, or the user's own. With no `train`, it has only the site's drawing to go by."""
        site = self._knowledge
        if train:
            site = replace(site, sweeps_dbm=train.sweeps[0], probes_dbm=train.sweeps[1])
        return self._on_receivers(find_strategy(reference)(site), reference.rpartition(":")[2])

    @cached_property
    def _knowledge(self) -> SiteKnowledge:
        known = self._site.knowledge(
            len(self._data.description.pattern_names), self._data.patterns(self._features)
        )
        return replace(known, any_pattern=isinstance(self._data, SimulatedData))

    def _on_sweeps(self, strategy: Strategy, test: Samples | None = None) -> Score:
        test = test or self._test
        steered = run_strategy(strategy, RecordedSweeps(*test.sweeps))
        if steered.choice.states is not None:
            raise InputError("on recorded sweeps, a strategy can choose only among their patterns")
        return test.score(steered.choice.rows, self._site.radio, steered.readings)

    def _on_receivers(self, strategy: Strategy, name: str) -> Score:
        """Where the channels are known, any pattern can be read, and as often as wanted."""
        listed, radio = strategy.site.patterns, self._site.radio
        if not isinstance(self._data, SimulatedData) or listed is None:
            return self._on_sweeps(strategy)
        assert self._test.true_dbm is not None
        chosen_dbm, readings, rates, start = [], [], [], 0
        for receivers in self._data.test_receivers(listed, name):
            steered = run_strategy(strategy, receivers)
            rows, states = steered.choice.rows, steered.choice.states
            if states is None:
                chosen_dbm.append(self._test.true_dbm[start + np.arange(len(rows)), rows])
            else:
                chosen_dbm.append(power_dbm(radio, receivers.fields(Patterns(rows[:, None], states)))[:, 0])
            readings.append(steered.readings)
            if (band_rates := receivers.band_rates_bit_per_s(steered.choice)) is not None:
                rates.append(band_rates)
            start += len(rows)
        return self._test.score_power(
            np.concatenate(chosen_dbm),
            radio,
            np.concatenate(readings),
            np.concatenate(rates) if rates else None,
        )
