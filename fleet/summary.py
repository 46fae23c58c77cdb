"""summary.json: the figures of a finished run."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from ..ps.messages import Score
from ..ps.training import Outcome
from ..support.user_code import short_reference
from .scenario import Scenario

Summary = dict[str, Any]


def summarise(scenario: Scenario, outcome: Outcome) -> Summary:
    """A site's figures are those of its own model; `global` holds those of the fleet's."""
    sites: list[dict[str, Any]] = [
        {
            "name": result.description.site,
            **result.evaluation.score.figures(),
            "dual": float(outcome.duals[site]),
            "global": result.global_score.figures(),
            "baselines": {name: score.figures() for name, score in result.evaluation.baselines.items()},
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
        "rounds": state.round,
        "exchanges": state.exchanges,
        "bytes_up": state.bytes_up,
        "bytes_down": state.bytes_down,
        "train_seconds": state.train_seconds,
        **fleet_figures([result.evaluation.score for result in outcome.sites.values()]),
        "sites": sites,
        "missing_sites": [name for site, name in enumerate(scenario.names) if site not in outcome.sites],
    }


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
