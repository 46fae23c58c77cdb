"""`evaluate`: any model on a site's test samples, beside the baselines."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from ..controller.controller import open_data
from ..controller.data_settings import as_list
from ..controller.scoring import Scoring
from ..controller.settings import EvaluationSettings, Site
from ..models.runtime import Classifier
from ..ps.agreement import difference
from ..ps.model_files import described_by
from ..support.errors import InputError
from .scenario import Scenario
from .scenario_files import read_tables


def evaluate(model: Classifier | Path | str, scenario: Scenario, name: str | None = None) -> dict[str, Any]:
    """The figures of a site in summary.json, less `alone`, which takes training. One site needs no `name`.

    A model in its run's folder is tested on the part of a site's files that the run held out. Otherwise the
    scenario's seed and split say which samples those are.
    """
    if name is None and len(scenario.site) > 1:
        raise InputError(f"pick one with --site: {', '.join(scenario.names[:20])}")
    site = scenario.site_named(name or scenario.names[0])
    classifier = model if isinstance(model, Classifier) else Classifier.load(model)
    site = _split_as_trained(site, classifier.path)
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


def _split_as_trained(site: Site, model: Path | None) -> Site:
    """Another seed or split of the same files would test on samples that the model has learnt."""
    if model is None or site.settings.data is None:
        return site
    folder = model.parent.parent if model.parent.name == "sites" else model.parent
    if not all((folder / name).is_file() for name in ("scenario.toml", "metrics.jsonl")):
        return site
    run = read_tables(folder / "scenario.toml")  # Not loaded, since other files that it names may be gone.
    data = next((each.get("data", ()) for each in run.get("site", ()) if each.get("name") == site.name), ())
    if _file_names(data) != _file_names(site.settings.data):
        return site
    split = EvaluationSettings(**run.get("evaluation", {}) | {"strategies": site.evaluation.strategies})
    return replace(site, seed=run.get("seed", 0), evaluation=split)


def _file_names(data: Any) -> list[str]:
    return [Path(path).name for path in as_list(data)]
