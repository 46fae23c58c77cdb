"""Where does a fleet pay, and where does robustness? Two designs, each tuned and then run on other seeds."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

from ...reports.case_results import CaseResult
from ...reports.fleet_study import ALONE, Axis, fleet_sections, losses_db, tuning_sections
from ...support.errors import InputError, RisfleetError
from ..scenario_files import ScenarioSource, load_scenario, scenario_name
from .compare import Findings, compare
from .comparison import Case, Comparison, check_size, plan_case

Setting = Mapping[str, Any]

TUNING_SEEDS = range(100, 102)
STEPS = (0.03, 0.1, 0.3)
SECOND_SETTINGS: dict[str, tuple[str, tuple[float, float]]] = {
    ALONE: ("alone.jitter", (0.1, 0.3)),
    "fedavg": ("training.momentum", (0.5, 0.8)),
    "fedprox": ("training.proximal_weight", (0.01, 0.1)),
    "scaffold": ("training.momentum", (0.5, 0.8)),
    "drfa": ("training.dual_step", (5e-4, 5e-3)),
    "fgdra": ("training.dual_step", (5e-3, 5e-2)),
    "fgdra-smooth": ("training.dual_power", (1.0, 4.0)),
}
"""Every method tries each of `STEPS` with two values of one more key."""

_BUDGET = {
    "training.rounds": 100,
    "training.sites_per_round": 4,
    "training.evaluations": 0,
    "alone.rounds": 130,  # As many as a fleet's rounds and its fine-tuning together.
}


@dataclass(frozen=True)
class Design:
    folder: str
    scenario: ScenarioSource
    changes: Setting
    axis: Axis
    tuned_at: int
    """The value of the axis at which each method's settings are chosen."""


def designs(measured: ScenarioSource) -> tuple[Design, Design]:
    """Probes are fixed, so that all learnt methods take the same readings, and searched for briefly."""
    scarce = {
        "observation.probes": 6,
        "observation.checks": 2,
        "observation.search_passes": 1,
        "evaluation.split": "groups",
        "fine_tuning.rounds": 30,
    }
    sweeps = Axis(
        "Where does a fleet pay?", "evaluation.train_limit", "Sweeps a site", (25, 50, 100, 200, None)
    )
    majority = Axis("Where does robustness pay?", "site.alike.count", "Alike sites", (2, 6, 14, 30))
    return (
        Design("sweeps", measured, _BUDGET | scarce, sweeps, 100),
        Design("majority", "odd-sites", _BUDGET | {"observation.search_passes": 4}, majority, 14),
    )


def study_fleets(
    measured: ScenarioSource,
    out: Path | str,
    changes: Setting | None = None,
    *,
    seeds: int = 3,
    executor: Executor | None = None,
    processes: int | None = None,
    on_progress: Callable[[int, int], None] | None = None,
) -> Findings:
    """`measured` has sites with tables of sweeps, in drives or days. `changes` apply to both designs.

    Each design and its tuning is a comparison in a folder under `out`, and resumes like any other.
    """
    run = partial(compare, executor=executor, processes=processes, on_progress=on_progress)
    planned = [_adapted(design, changes or {}, seeds) for design in designs(measured)]
    results, sections = [], []
    for design in planned:
        tuned = run(_tuning(design), Path(out, f"{design.folder}-tuning"), report=tuning_sections).results
        chosen = {method: _best(design, method, tuned) for method in SECOND_SETTINGS}
        found = run(
            _final(design, chosen, seeds),
            Path(out, design.folder),
            report=partial(fleet_sections, design.axis, chosen),
        )
        results += found.results
        sections += found.sections
    return Findings(results, sections)


def _adapted(design: Design, changes: Setting, seeds: int) -> Design:
    """With the user's `changes`, and checked before any run."""
    sites = load_scenario(design.scenario).site
    if design.folder == "sweeps" and any(site.source == "simulation" for site in sites):
        raise InputError("this study needs a scenario whose sites all have `data`; it brings a simulated one")
    fitting = {"training.sites_per_round": min(len(sites), _BUDGET["training.sites_per_round"])}
    design = replace(design, changes={**design.changes, **fitting, **changes})
    scenario = load_scenario(design.scenario, design.changes)
    if scenario.observation.kind != "probes" or not scenario.alone.rounds:
        raise InputError('this study needs observation.kind = "probes", and some alone.rounds')
    first = scenario.seed
    check_size(seeds, len(SECOND_SETTINGS) * len(design.axis.values), ())
    if set(range(first, first + seeds)) & set(TUNING_SEEDS):
        raise InputError(f"seeds {TUNING_SEEDS[0]} to {TUNING_SEEDS[-1]} are kept for this study's tuning")
    return design


def _case(design: Design, method: str, value: int | None, tuned: Setting, seeds: range) -> Case:
    """`alone` trains no fleet, and only its trials test the baselines, which no algorithm changes."""
    setting, changes = {design.axis.key: value, **tuned}, dict(design.changes)
    if method == ALONE:
        changes |= {"training.rounds": 0, "fine_tuning.rounds": 0}
    trained = dict(setting)
    if method == "fgdra":  # It multiplies its step by a dual of about 1/N.
        trained["training.step"] *= len(load_scenario(design.scenario, changes | setting).site)
    trials = plan_case(
        design.scenario, changes, "fedavg" if method == ALONE else method, trained, seeds
    ).trials
    is_alone = method == ALONE
    return Case(method, setting, [replace(trial, baselines=is_alone, alone=is_alone) for trial in trials])


def _comparison(design: Design, cases: Sequence[Case]) -> Comparison:
    return Comparison(scenario_name(design.scenario), load_scenario(design.scenario, design.changes), cases)


def _tuning(design: Design) -> Comparison:
    cases = []
    for method, (key, values) in SECOND_SETTINGS.items():
        step_key = "alone.step" if method == ALONE else "training.step"
        for step, value in product(STEPS, values):
            cases.append(_case(design, method, design.tuned_at, {step_key: step, key: value}, TUNING_SEEDS))
    return _comparison(design, cases)


def _best(design: Design, method: str, results: Sequence[CaseResult[Case]]) -> Setting:
    """The setting with the least sum of the mean and the worst site's loss."""
    totals = [
        (sum(loss.mean for loss in losses_db(result, method) if loss), result.case.setting)
        for result in results
        if result.case.algorithm == method and not result.failures
    ]
    if not totals:
        why = next(why for each in results if each.case.algorithm == method for why in each.failures.values())
        raise RisfleetError(f"{method} failed at every setting that was tried: {why}")
    setting = min(totals, key=lambda pair: pair[0])[1]
    return {key: value for key, value in setting.items() if key != design.axis.key}


def _final(design: Design, chosen: Mapping[str, Setting], seeds: int) -> Comparison:
    first = load_scenario(design.scenario, design.changes).seed
    cases = [
        _case(design, method, value, tuned, range(first, first + seeds))
        for value in design.axis.values
        for method, tuned in chosen.items()
    ]
    return _comparison(design, cases)
