"""Choosing a run's features, and so its probes: with the sites over the wire, or here without training."""

from collections.abc import Mapping

import numpy as np
from threadpoolctl import threadpool_limits

from ..controller.controller import open_data
from ..models.features import ChannelFeatures, Features, GivenFeatures
from ..models.runtime import Classifier
from ..ps.agreement import common_description, difference
from ..ps.algorithm import Exchanges
from ..ps.messages import Description, Survey
from ..steering.probe_search import search_adaptive_probes, search_probes
from ..steering.settings import ObservationSettings
from ..support.errors import InputError
from ..support.seeding import random_stream
from .scenario import Scenario

_SITES_SURVEYED = 8
_ADAPTIVE_CHECKS = 4
"""About what an adaptive model reads after its opening."""


def choose_features(
    observation: ObservationSettings,
    seed: int,
    earlier: Features | None,
    descriptions: Mapping[int, Description],
) -> Exchanges[Features]:
    """For probes, some of the sites say what each candidate would cost them, summed over their samples."""
    if earlier:
        return observation.inherited(earlier)
    if observation.kind == "channel":
        return ChannelFeatures(align_phase=observation.align_phase, function=observation.features_name)
    if observation.kind == "features":
        return GivenFeatures()
    sites = sorted(descriptions)
    surveyed = sites[:: -(-len(sites) // _SITES_SURVEYED)]
    tables = [each.recorded_probes for each in descriptions.values() if each.recorded_probes is not None]
    patterns, checks = len(descriptions[sites[0]].pattern_names), observation.checks
    search = (search_adaptive_probes if checks is None else search_probes)(
        observation, patterns, tables, random_stream(seed, "probes")
    )
    try:
        chosen, candidates = next(search)
        while True:
            survey = Survey(
                chosen=chosen, candidates=candidates, checks=_ADAPTIVE_CHECKS if checks is None else checks
            )
            costs = yield dict.fromkeys(surveyed, survey)
            chosen, candidates = search.send(
                np.mean([each.sums / each.samples for each in costs.values()], axis=0)
            )
    except StopIteration as end:
        if checks is None:
            return observation.adaptive_features(end.value, patterns)
        return observation.probe_features(end.value, checks)


def planned_features(scenario: Scenario) -> Features:
    """The features that a run of `scenario` would use."""
    if scenario.training.start_from:
        return scenario.observation.inherited(Classifier.load(scenario.training.start_from).card.features)
    sites = scenario.sites() if scenario.observation.kind == "probes" else []
    data = [open_data(site) for site in sites]
    descriptions = [each.description for each in data]
    fleet = common_description(descriptions) if descriptions else None
    for description in descriptions:
        if fleet and (found := difference(fleet, description, None)):
            raise InputError(f"site {description.site} does not fit the fleet: {found}")

    search = choose_features(scenario.observation, scenario.seed, None, dict(enumerate(descriptions)))
    try:
        with threadpool_limits(1):
            requests = next(search)
            while True:
                surveys = {site: request for site, request in requests.items() if isinstance(request, Survey)}
                requests = search.send({site: data[site].survey(survey) for site, survey in surveys.items()})
    except StopIteration as end:
        features: Features = end.value
        return features
