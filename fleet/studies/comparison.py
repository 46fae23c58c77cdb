"""What a comparison runs: algorithms × varied settings × seeds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from operator import attrgetter
from typing import Any

from ...ps.algorithm import Algorithm
from ...reports.case_results import POOLED, value_text
from ...support.errors import InputError
from ...support.user_code import as_reference, short_reference
from ..scenario import Scenario
from ..scenario_files import ScenarioSource, load_scenario, scenario_name
from .trials import Trial

MAX_TRIALS = 10_000
TESTS_IN_A_CURVE = 40
USUAL_ALGORITHMS = ("fgdra-smooth", "fgdra", "drfa", "fedavg")


@dataclass(frozen=True)
class Case:
    """One algorithm at one setting, with a trial for each seed."""

    algorithm: str
    setting: Mapping[str, Any]
    """The values of the varied keys."""
    trials: Sequence[Trial]

    def value_of(self, key: str) -> Any:
        """Also of a key that only other cases vary."""
        return self.setting[key] if key in self.setting else attrgetter(key)(self.trials[0].scenario)

    @property
    def setting_text(self) -> str:
        return ", ".join(f"{key} = {value_text(value)}" for key, value in self.setting.items())

    @property
    def name(self) -> str:
        short = (
            f"{key.removeprefix('training.')}={value_text(value)}" for key, value in self.setting.items()
        )
        return ", ".join((self.algorithm, *short))


@dataclass(frozen=True)
class Comparison:
    name: str
    scenario: Scenario
    """Before anything is varied."""
    cases: Sequence[Case]
    targets: Sequence[float] = ()
    """Worst-site accuracies to count exchanges to. With none, they are set just under the best result."""
    paper: bool = False
    """The cases are those of `plan_paper_study`, and are shown as the paper shows them."""


def plan_comparison(
    scenario: ScenarioSource,
    changes: Mapping[str, Any] | None = None,
    *,
    algorithms: Sequence[str | type[Algorithm]] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 5,
    targets: Sequence[float] = (),
) -> Comparison:
    """Every combination of `vary`, such as `{"training.local_steps": [1, 5]}`. Each is validated here.

    `algorithms` may include "pooled". By default they are `USUAL_ALGORITHMS` and the scenario's own.
    Seeds count up from the scenario's.
    """
    changes, vary = dict(changes or {}), {key: _distinct(values) for key, values in (vary or {}).items()}
    if "seed" in vary:
        raise InputError("seeds are not varied like other keys; give --seeds, and --seed for the first")
    if empty := [key for key, values in vary.items() if not values]:
        raise InputError(f"{empty[0]} is varied over no values")
    base = load_scenario(scenario, changes)
    named = [*algorithms, *vary.pop("training.algorithm", ())]
    if not named and "training.algorithm" in changes:
        named = [base.training.algorithm]
    named = _distinct(named or [*USUAL_ALGORITHMS, base.training.algorithm])
    if len({short_reference(name) for name in named}) < len(named):
        raise InputError("two algorithms have the same file name and class name; rename one of them")
    check_size(seeds, len(named) * math.prod(map(len, vary.values())), targets)
    if "evaluations" not in base.training.model_fields_set:
        changes["training.evaluations"] = TESTS_IN_A_CURVE
    settings = [dict(zip(vary, values, strict=True)) for values in product(*vary.values())]
    seed_range = range(base.seed, base.seed + seeds)
    cases = [
        plan_case(scenario, changes, name, setting, seed_range) for setting in settings for name in named
    ]
    return Comparison(scenario_name(scenario), base, cases, tuple(targets))


def check_size(seeds: int, cases: int, targets: Sequence[float]) -> None:
    """Refuse too many runs, or a target that is no accuracy."""
    if seeds < 1:
        raise InputError("a comparison needs at least one seed")
    if seeds * cases > MAX_TRIALS:
        raise InputError(f"this comparison has {seeds * cases:,} runs; the limit is {MAX_TRIALS:,}")
    if odd := [target for target in targets if not 0 < target <= 1]:
        raise InputError(f"a target is an accuracy from 0 to 1, such as 0.8, not {odd[0]:g}")


def plan_case(
    scenario: ScenarioSource,
    changes: Mapping[str, Any],
    algorithm: str,
    setting: Mapping[str, Any],
    seeds: range,
    gradients: bool = False,
) -> Case:
    """A trial for each seed. `setting` holds the varied keys, and `changes` those of every case."""
    pooled = algorithm == POOLED
    values = {**changes, **setting, "training.algorithm": "fedavg" if pooled else algorithm}
    trials = [Trial(load_scenario(scenario, values | {"seed": seed}), pooled, gradients) for seed in seeds]
    return Case(short_reference(algorithm), setting, trials)


def _distinct(values: Sequence[Any]) -> list[Any]:
    return list({value_text(value): value for value in map(as_reference, values)}.values())
