"""summary.json: the figures of a finished run."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..ps.messages import Evaluation, Score
from ..ps.training import Outcome
from ..steering.settings import READING_COST_DB
from ..support.user_code import short_reference
from .scenario import Scenario

Summary = dict[str, Any]

_YARDSTICKS = ("best_probe", "nearest", "alone")
"""Baselines that a run measures, but that no command can steer a board by."""


def summarise(scenario: Scenario, outcome: Outcome) -> Summary:
    """A site's figures are those of its own model; `global` holds those of the fleet's."""
    reading_cost_db = scenario.observation.reading_cost_db or READING_COST_DB
    sites: list[dict[str, Any]] = [
        {
            "name": result.description.site,
            **result.evaluation.score.figures(),
            "dual": float(outcome.duals[site]),
            "global": result.global_score.figures(),
            "baselines": {name: score.figures() for name, score in result.evaluation.baselines.items()},
            "best_method": best_method(result.evaluation, reading_cost_db),
            "train_samples": result.description.train_samples,
            "test_samples": result.description.test_samples,
            "notes": list(result.description.notes),
        }
        for site, result in outcome.sites.items()
    ]
    state = outcome.state
    return {
        "format": 1,
        "algorithm": short_reference(scenario.training.algorithm),
        "recipe": scenario.training.recipe,
        "seed": scenario.seed,
        "split": scenario.evaluation.split if any(site.data for site in scenario.site) else None,
        "fine_tuned": scenario.fine_tuning.rounds > 0,
        "reading_cost_db": reading_cost_db,
        "rounds": state.round,
        "exchanges": state.exchanges,
        "bytes_up": state.bytes_up,
        "bytes_down": state.bytes_down,
        "train_seconds": state.train_seconds,
        **fleet_figures([result.evaluation.score for result in outcome.sites.values()]),
        "sites": sites,
        "missing_sites": [name for site, name in enumerate(scenario.names) if site not in outcome.sites],
    }


def best_method(evaluation: Evaluation, reading_cost_db: float) -> str | None:
    """The name of what does best, "model" or a baseline, once each reading counts as so much loss."""
    costs_db = {
        name: score.loss_db + reading_cost_db * score.readings
        for name, score in ({"model": evaluation.score} | evaluation.baselines).items()
        if score.loss_db is not None and name not in _YARDSTICKS
    }
    return min(costs_db, key=costs_db.__getitem__) if len(costs_db) > 1 else None


def with_added_sites(earlier: Summary, later: Summary, names: Sequence[str]) -> Summary:
    """`earlier`, and those sites of `later` that it lacks."""
    by_name = {site["name"]: site for site in (*later["sites"], *earlier["sites"])}
    sites = [by_name[name] for name in names if name in by_name]
    scores = [Score(accuracy=site["accuracy"], loss_db=site.get("loss_db")) for site in sites]
    missing = [name for name in names if name not in by_name]
    return earlier | fleet_figures(scores) | {"sites": sites, "missing_sites": missing}


def fleet_figures(scores: Sequence[Score]) -> dict[str, float | None]:
    """The mean and the worst over sites."""
    accuracies = [score.accuracy for score in scores]
    losses_db = [score.loss_db for score in scores if score.loss_db is not None]
    return {
        "mean_accuracy": fmean(accuracies),
        "worst_accuracy": min(accuracies),
        "mean_loss_db": fmean(losses_db) if losses_db else None,
        "worst_loss_db": max(losses_db, default=None),
    }
