"""The uplink's settings as the commands take them, and plans as they print them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ..fleet.overrides import parse_assignments, set_value
from ..support.errors import InputError
from ..uplink.model import Outcome
from ..uplink.settings import UplinkSettings

FORMAT = 1


def plans_as_json(outcomes: Sequence[Outcome], strict: bool) -> dict[str, Any]:
    return {"format": FORMAT, "strict": strict, "plans": [_as_json(outcome) for outcome in outcomes]}


def _as_json(outcome: Outcome) -> dict[str, Any]:
    values = {
        "x": outcome.plan.x.astype(int).tolist(),
        "b": outcome.plan.b.tolist(),
        "theta": outcome.plan.theta.tolist(),
        **({} if outcome.plan.redundancy is None else {"redundancy": outcome.plan.redundancy.tolist()}),
        "latency_s": outcome.latency_s,
        "secret_fraction": outcome.secret_fraction,
    }
    # A plan that breaks a constraint is withheld, so that no script can use it by mistake.
    shown = values if outcome.feasible else dict.fromkeys(values)
    return {"feasible": outcome.feasible, **shown, "failed": outcome.violations}


def plans_as_lines(outcomes: Sequence[Outcome], strict: bool) -> Iterator[str]:
    yield "draw  latency, s  secret  device: share of the band (the others jam)"
    for draw, outcome in enumerate(outcomes):
        if outcome.feasible:
            shares = "  ".join(f"{k}: {outcome.plan.b[k]:.0%}" for k in np.flatnonzero(outcome.plan.x))
            yield f"{draw:4}  {outcome.latency_s:10.4f}  {outcome.secret_fraction:6.1%}  {shares}"
        else:
            failures = "; ".join(f"{name}: {how}" for name, how in outcome.violations.items())
            yield f"{draw:4}  no secure plan found ({failures})"
    if feasible := [outcome for outcome in outcomes if outcome.feasible]:
        median_s = np.median([outcome.latency_s for outcome in feasible])
        yield f"{len(feasible)} of {len(outcomes)} plans are feasible, with a median of {median_s:.4f} s."
        if not strict:
            least = min(outcome.secret_fraction for outcome in feasible)
            yield f"As little as {least:.2%} of an upload is secret; --strict protects all of it."


def judged_lines(judged: dict[str, Any] | None) -> Iterator[str]:
    if judged:
        took = f", with a median of {judged['latency_s']:.4f} s" if judged["feasible"] else ""
        yield f"On the true channels, {judged['feasible']} of {judged['plans']} are feasible{took}."
        yield f"{judged['leaked_uploads']} of {judged['uploads']} uploads leak."


def load_uplink_settings(scenario: str | None, assignments: Iterable[str] = ()) -> UplinkSettings:
    """A scenario's `[uplink]` table, or the reference values. A KEY=VALUE may leave out `uplink.`."""
    values = {}
    if scenario is not None:
        from ..fleet.scenario_files import load_scenario

        if (settings := load_scenario(scenario).uplink) is None:
            raise InputError(f"{scenario} has no [uplink] table; `risfleet init secure-uplink` shows one")
        values = settings.model_dump()
    for key, value in parse_assignments(assignments).items():
        set_value(values, key.removeprefix("uplink."), value)
    return UplinkSettings.parse(values, "--set")
