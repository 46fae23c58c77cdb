"""The features, and so the probes, that a run of a scenario would use, found without training."""

from threadpoolctl import threadpool_limits

from ..controller.controller import open_data
from ..models.features import Features
from ..models.runtime import Classifier
from ..ps.agreement import common_description, difference
from ..ps.messages import Survey
from ..ps.probe_search import choose_features
from ..support.errors import InputError
from .scenario import Scenario


def planned_features(scenario: Scenario) -> Features:
    if scenario.training.start_from:
        return scenario.observation.inherited(Classifier.load(scenario.training.start_from).card.features)
    sites = scenario.sites() if scenario.observation.kind == "probes" else []
    data = [open_data(site) for site in sites]
    descriptions = [each.description for each in data]
    fleet = common_description(descriptions) if descriptions else None
    for description in descriptions:
        if fleet and (found := difference(fleet, description, None)):
            raise InputError(f"site {description.site} does not fit the fleet: {found}")

    search = choose_features(scenario.observation, dict(enumerate(descriptions)), scenario.seed)
    try:
        with threadpool_limits(1):
            requests = next(search)
            while True:
                surveys = {site: request for site, request in requests.items() if isinstance(request, Survey)}
                requests = search.send({site: data[site].survey(survey) for site, survey in surveys.items()})
    except StopIteration as end:
        features: Features = end.value
        return features
