"""`evaluate`: any model on a site's test samples, beside the baselines."""

import math
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ..controller.controller import open_data
from ..controller.scoring import Scoring
from ..models.runtime import Classifier
from ..ps.agreement import difference
from ..ps.model_files import described_by
from ..support.errors import InputError
from .scenario import Scenario


def evaluate(model: Classifier | Path | str, scenario: Scenario, name: str | None = None) -> dict[str, Any]:
    """The figures of a site in summary.json, less `alone`, which takes training. One site needs no `name`.

    The samples are those that `run` holds out at the scenario's seed.
    """
    if name is None and len(scenario.site) > 1:
        raise InputError(f"pick one with --site: {', '.join(scenario.names[:20])}")
    site = scenario.site_named(name or scenario.names[0])
    classifier = model if isinstance(model, Classifier) else Classifier.load(model)
    data, features = open_data(site), classifier.card.features
    description = data.description
    trained_for = described_by(classifier.card, classifier.feature_count, description)
    if found := difference(trained_for, description, None) or features.misfit(description.recorded_probes):
        raise InputError(f"site {site.name} does not fit the fleet that trained this model: {found}")
    with threadpool_limits(1):
        scoring = Scoring(site, data, features)
        score, baselines = scoring.of_model(classifier), {}
        if description.observation == "probes":
            baselines = scoring.of_baselines(data.samples(features, "train"), math.ceil(score.readings), None)
    return {
        "name": site.name,
        **score.figures(),
        "baselines": {method: each.figures() for method, each in baselines.items()},
        "test_samples": description.test_samples,
        "notes": list(description.notes),
    }
