"""The runs behind figure 2, tables II to IV and theorem 1 of Ben Issaid, Samarakoon, Bennis and Poor,
"Federated Distributionally Robust Optimization for Phase Configuration of RISs", and its published figures.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...reports.case_results import POOLED
from ..scenario_files import load_scenario
from .comparison import TESTS_IN_A_CURVE, Case, Comparison, check_size, plan_case

PAPER_ALGORITHMS = ("fgdra", "drfa", "fedavg")
_TARGETS = (0.5, 0.6, 0.7, 0.8, 0.85)
_FEWEST_LOCAL_STEPS = 2


@dataclass(frozen=True)
class PaperTable:
    name: str
    symbol: str
    key: str
    published: Mapping[int, tuple[tuple[float, float], ...]]
    """For each value, the mean and the worst site's accuracy in % of each of `PAPER_ALGORITHMS`."""


_AT_TABLE_I = ((77.58, 73.62), (75.59, 64.26), (73.96, 57.62))
PAPER_TABLES = (
    PaperTable(
        "Table II: local steps",
        "τ",
        "training.local_steps",
        {
            1: ((54.96, 34.12), (46.75, 31.62), (48.56, 24.5)),
            5: ((72.78, 65.0), (66.25, 44.0), (64.7, 36.5)),
            10: _AT_TABLE_I,
        },
    ),
    PaperTable(
        "Table III: batch size",
        "B",
        "training.batch_size",
        {
            10: ((70.09, 64.87), (70.46, 58.62), (70.28, 51.37)),
            30: ((73.96, 69.75), (75.28, 62.0), (76.18, 62.37)),
            50: _AT_TABLE_I,
        },
    ),
    PaperTable(
        "Table IV: sites a round",
        "m",
        "training.sites_per_round",
        {
            1: ((57.37, 38.5), (56.24, 36.0), (58.06, 34.87)),
            2: ((62.56, 59.15), (61.2, 51.87), (62.62, 45.12)),
            3: _AT_TABLE_I,
        },
    ),
)


def plan_paper_study(
    scenario: str | Path = "four-surfaces",
    changes: Mapping[str, Any] | None = None,
    *,
    seeds: int = 5,
    targets: Sequence[float] = (),
) -> Comparison:
    """The study on the recipe `published`. A case that stands in several tables runs once."""
    changes = {"training.recipe": "published", "training.evaluations": TESTS_IN_A_CURVE, **(changes or {})}
    base = load_scenario(scenario, changes)
    step, site_count = base.training.step, len(base.site)
    plans: list[tuple[str, dict[str, Any]]] = [
        (name, {}) for name in (*PAPER_ALGORITHMS, "fgdra-smooth", POOLED)
    ]
    # FGDRA multiplies its step by λ, which is about 1/N.
    plans.append(("fgdra", {"training.step": step * site_count}))
    plans += [(name, {"training.step": step / site_count}) for name in PAPER_ALGORITHMS[1:]]
    plans += [(name, {"training.recipe": "tuned"}) for name in ("fgdra-smooth", POOLED)]
    for table in PAPER_TABLES:
        plans += [(name, {table.key: value}) for value in table.published for name in PAPER_ALGORITHMS]
    theorem = _theorem_settings(base.training.rounds * base.training.local_steps, step, site_count)
    check_size(seeds, len(plans) + len(theorem), targets)

    seed_range = range(base.seed, base.seed + seeds)
    cases: list[Case] = [plan_case(scenario, changes, name, setting, seed_range) for name, setting in plans]
    untested = changes | {"training.evaluations": 0}
    cases += [plan_case(scenario, untested, "fgdra", each, seed_range, gradients=True) for each in theorem]
    return Comparison(f"{Path(scenario).stem}, as in the paper", base, cases, targets or _TARGETS, paper=True)


def _theorem_settings(steps: int, step: float, site_count: int) -> list[dict[str, Any]]:
    """τ = T^¼, α = 1/(L√T) and γ = 1/√(NT), for values of T up to about the study's own `steps`.

    A ReLU network has no smoothness constant L, so L is such that the rule gives `step` at T = `steps`.
    """
    longest = math.ceil(steps**0.25)
    return [
        {
            "training.local_steps": local_steps,
            "training.rounds": local_steps**3,
            "training.step": step * math.sqrt(max(steps, 1) / local_steps**4),
            "training.dual_step": 1 / math.sqrt(site_count * local_steps**4),
        }
        for local_steps in range(_FEWEST_LOCAL_STEPS, max(longest, _FEWEST_LOCAL_STEPS + 2) + 1, 2)
    ]
