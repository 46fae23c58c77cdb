"""One run of a comparison: what names it, and the figures that it gives. It can run in any process."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from ...controller.controller import Controller
from ...models.features import Features
from ...ps.checkpoint import Checkpoint
from ...ps.messages import Score, Train, Update
from ...ps.training import Observer, RoundReport, SiteOutcome
from ...support.arrays import Floats
from ...support.code_digest import code_digest
from ...support.files import file_digest
from ..in_memory import run_in_memory
from ..scenario import Scenario
from ..summary import fleet_figures

FORMAT = 1
COSTS = ("rounds", "exchanges", "bytes", "air_time_s")
QUALITIES = ("mean_accuracy", "worst_accuracy", "accuracy_sd", "mean_loss_db", "worst_loss_db")

Figures = dict[str, Any]
"""A trial's result: `COSTS` and `QUALITIES` at the end and along its `curve`, and each of its `sites`."""


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    pooled: bool = False
    """Train on all sites' samples in one place, for as many steps as one site of the fleet could take."""
    gradients: bool = False
    """Also measure the mean of ‖∇F‖² over the run."""
    baselines: bool = True
    """Also test the steering baselines."""
    alone: bool = False
    """Give the figures of the baseline `alone` in place of those of the sites' models."""

    @cached_property
    def key(self) -> str:
        """Changes with every setting, with the scenario's data and code, and with risfleet's version."""
        return self._digest(
            [self.scenario.as_tables(), self.pooled, self.gradients, self.baselines, self.alone]
        )

    @property
    def features_key(self) -> str:
        """The same for trials that would choose the same probes, which how they train has no say in."""
        tables = self.scenario.as_tables()
        settings = {name: table for name, table in tables.items() if name not in _AFTER_THE_SEARCH}
        return self._digest([settings, tables["training"].get("start_from")], with_algorithm=False)

    def _digest(self, settings: list[Any], with_algorithm: bool = True) -> str:
        digest = hashlib.sha256(json.dumps([FORMAT, _VERSION, *settings]).encode())
        for path in _named_files(self.scenario):
            digest.update(_remembered_digest(path))
        for reference in _named_code(self.scenario, with_algorithm):
            digest.update(code_digest(reference))
        return digest.hexdigest()[:20]


_VERSION = version("risfleet")
_AFTER_THE_SEARCH = ("training", "fine_tuning", "alone", "uplink", "faults")
_MOST_FEATURES_KEPT = 256
_features: dict[str, Features] = {}
"""What this process's trials chose. A search for probes can take longer than the training."""
_digests: dict[tuple[Path, int, int], bytes] = {}


def _named_code(scenario: Scenario, with_algorithm: bool) -> list[str]:
    training = scenario.training
    algorithm = training.algorithm if with_algorithm else None
    code = algorithm, training.network, scenario.radio.channel, scenario.observation.features
    return [reference for reference in (*code, *scenario.evaluation.strategies) if reference]


def _named_files(scenario: Scenario) -> list[Path]:
    training = scenario.training
    files = [training.start_from, Path(scenario.uplink.schedule.planner) if scenario.uplink else None]
    for site in scenario.site:
        files += site.input_files
    return sorted(set(filter(None, files)))


def _remembered_digest(path: Path) -> bytes:
    """Hundreds of trials may share one large table, which is then read once."""
    if not path.is_file():
        return b""
    state = path, (status := path.stat()).st_mtime_ns, status.st_size
    if state not in _digests:
        _digests[state] = file_digest(path)
    return _digests[state]


def run_trial(trial: Trial) -> Figures:
    """The figures that `risfleet run` gives for the same scenario."""
    scenario = _pooled(trial.scenario) if trial.pooled else trial.scenario
    recorder = _Recorder(
        GradientNorms(scenario) if trial.gradients else None, 0.0 if scenario.uplink else None
    )
    key = trial.features_key
    outcome = run_in_memory(scenario, recorder, features=_features.get(key), baselines=trial.baselines)
    if len(_features) >= _MOST_FEATURES_KEPT:
        _features.clear()
    _features[key] = outcome.state.prepare.features
    sites, costs = list(outcome.sites.values()), recorder.costs(outcome.state)
    if trial.alone:
        sites = [_as_alone(site) for site in sites]
    curve = [*recorder.curve, costs | _qualities(site.global_score for site in sites)]
    return {
        "format": FORMAT,
        "seed": scenario.seed,
        **(dict.fromkeys(costs) if trial.pooled else costs),
        **_qualities(site.evaluation.score for site in sites),
        "mean_squared_gradient": recorder.gradients.mean() if recorder.gradients else None,
        "train_samples": fmean(site.description.train_samples for site in sites),
        "curve": [] if trial.pooled else curve,
        "methods": _methods(sites),
        "sites": [
            {
                "site": site.description.site,
                **site.evaluation.score.model_dump(include={"accuracy", "loss_db"}),
            }
            for site in sites
        ],
    }


def _as_alone(site: SiteOutcome) -> SiteOutcome:
    score = site.evaluation.baselines["alone"]
    return replace(site, evaluation=site.evaluation.model_copy(update={"score": score}), global_score=score)


def _methods(sites: list[SiteOutcome]) -> dict[str, Figures]:
    """The sites' own `model` and each steering baseline, where there are any."""
    scores = {"model": [site.evaluation.score for site in sites]} if sites[0].evaluation.baselines else {}
    for name in sites[0].evaluation.baselines:
        scores[name] = [site.evaluation.baselines[name] for site in sites]
    return {
        name: _qualities(each) | {"readings": fmean(score.readings for score in each)}
        for name, each in scores.items()
    }


def _pooled(scenario: Scenario) -> Scenario:
    """Averaging all sites after every step is gradient descent on one batch drawn from all their data."""
    training = scenario.training
    changes = {
        "algorithm": "fedavg",
        "sites_per_round": len(scenario.site),
        "local_steps": 1,
        "rounds": training.rounds * training.local_steps,
        "evaluations": 0,
        "update_bits": 32,
    }
    tuning = scenario.fine_tuning
    return scenario.model_copy(
        update={
            "training": training.model_copy(update=changes),
            "fine_tuning": tuning.model_copy(update={"rounds": tuning.rounds * training.local_steps}),
            "uplink": None,
        }
    )


class _Recorder(Observer):
    def __init__(self, gradients: GradientNorms | None, air_time_s: float | None) -> None:
        self._air_time_s = air_time_s
        self.curve: list[Figures] = []
        self.gradients = gradients

    def costs(self, state: Checkpoint) -> Figures:
        so_far = state.round, state.exchanges, state.bytes_up + state.bytes_down, self._air_time_s
        return dict(zip(COSTS, so_far, strict=True))

    def round_ended(self, report: RoundReport) -> None:
        if self._air_time_s is not None:
            self._air_time_s += report.selection.get("uplink", {}).get("air_time_s", 0.0)
        if report.scores:
            self.curve.append(self.costs(report.state) | _qualities(report.scores.values()))
        if self.gradients:
            self.gradients.measure(report.state, report.duals)


def _qualities(scores: Iterable[Score]) -> Figures:
    scores = list(scores)
    return fleet_figures(scores) | {"accuracy_sd": pstdev(score.accuracy for score in scores)}


_ROUNDS_MEASURED = 24


class GradientNorms:
    """Takes the gradient on all training samples: at the start, and after rounds ever further apart."""

    def __init__(self, scenario: Scenario) -> None:
        untrained = scenario.training.model_copy(update={"rounds": 0})
        start = run_in_memory(scenario.model_copy(update={"training": untrained}))
        # One step of size 1 on the whole set changes the weights by the gradient.
        whole_set = start.state.prepare.local.model_copy(update={"batch_size": "all", "local_steps": 1})
        self._controllers = [Controller(site) for site in scenario.sites()]
        for controller in self._controllers:
            controller.answer(start.state.prepare.model_copy(update={"local": whole_set}))
        spread = np.linspace(0, 1, _ROUNDS_MEASURED) ** 2
        self._wanted = set((scenario.training.rounds * spread).round().tolist())
        self.squared_norms: dict[int, float] = {}
        self.measure(start.state, start.duals)

    def measure(self, state: Checkpoint, duals: Floats) -> None:
        """Note ‖∇F‖² for F = Σ λ_n·ℓ_n(θ), if this round is one of those measured."""
        if state.round not in self._wanted:
            return
        gradient = np.zeros(len(state.weights))
        for controller, dual in zip(self._controllers, duals, strict=True):
            update = controller.answer(Train(round=0, weights=state.weights, step=1.0, plain=True))
            assert isinstance(update, Update)
            gradient += dual * (state.weights - update.weights)
        self.squared_norms[state.round] = float(gradient @ gradient)

    def mean(self) -> float:
        """Over the run: the left side of theorem 1 of Ben Issaid et al."""
        rounds, norms = list(self.squared_norms), list(self.squared_norms.values())
        return float(np.trapezoid(norms, rounds) / rounds[-1]) if rounds[-1] else norms[0]
