"""`risfleet uplink compare`: trains what is missing, measures every planner, and writes the results."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ...reports.uplink_plots import CHANNEL_TITLES, draw_latencies, draw_rewards
from ...support.errors import InputError
from ...support.files import make_folder, write_atomically
from ...uplink.agent import AgentSettings
from ...uplink.comparison import SOLVER, Comparison, Measurement
from ...uplink.settings import UplinkSettings
from ...uplink.study import CHANNEL_KINDS, AgentFolder, planned_runs, require_torch
from ..process_pool import check_processes, run_jobs

FORMAT = 1
_RESULTS = "comparison.json"


def compare_planners(
    comparison: Comparison,
    out: Path,
    training: AgentSettings | None,
    seeds: int = 1,
    processes: int | None = None,
    on_agent: Callable[[int, int, str], None] = lambda done, total, name: None,
) -> list[Measurement]:
    """Write the paper's figures 2 to 4 and their numbers into `out`; without `training`, the solver's only.

    Agents are kept in `out/agents`. Those that are not there yet are trained in `processes`, by default one
    for each core, so a script must call this under `if __name__ == "__main__":`.
    """
    check_processes(processes)
    folder = AgentFolder(out / "agents")
    runs = planned_runs(comparison.settings, training, seeds) if training else []
    missing = [run for run in runs if not folder.has(run)]
    if missing:
        require_torch("; or give --no-agents")
    has_agents = _check_same_comparison(comparison, out)
    make_folder(out)

    _note("Measuring the solver.")
    measurements = list(comparison.measure_solver())
    if not has_agents:  # Otherwise the folder holds these figures already, beside its agents'.
        _write_results(comparison, measurements, out)
    if not runs:
        return measurements
    if missing:
        _note(
            f"The solver's figures are in {out}. Now training {len(missing)} agents, at a few minutes "
            "for 300 episodes. After Ctrl-C, the same command goes on; --no-agents leaves them out."
        )
        with run_jobs(folder.train, missing, processes) as trained:
            on_agent(0, len(missing), "")
            for done, (run, _) in enumerate(trained, start=1):
                on_agent(done, len(missing), run.name)
    _note("Measuring the agents.")
    agents = {run: folder.load(run) for run in runs}
    measurements += comparison.measure_agents(agents)
    draw_rewards(agents, out / "figure2-rewards.png")
    _write_results(comparison, measurements, out)
    return measurements


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _described(comparison: Comparison) -> dict[str, Any]:
    return {"format": FORMAT, **vars(comparison), "settings": comparison.settings.model_dump(mode="json")}


def _check_same_comparison(comparison: Comparison, out: Path) -> bool:
    """Refuse a folder with another comparison's results. Returns whether it has this one's, with agents."""
    if not (out / _RESULTS).exists():
        return False
    with suppress(OSError, ValueError, AttributeError, LookupError, TypeError):
        earlier = json.loads((out / _RESULTS).read_bytes())
        # Keys that its release did not have take their defaults.
        earlier["settings"] = UplinkSettings.model_validate(earlier["settings"]).model_dump(mode="json")
        if _described(comparison).items() <= earlier.items():
            return any(point["planner"] == "TD3" for point in earlier["results"])
    raise InputError(f"{out} holds a comparison with other settings; choose another --out")


def _write_results(comparison: Comparison, measurements: Sequence[Measurement], out: Path) -> None:
    results = _described(comparison) | {"results": [_as_json(point) for point in measurements]}
    write_atomically(out / _RESULTS, json.dumps(results, indent=1, allow_nan=False).encode())
    for kind in CHANNEL_KINDS:
        sweeps = ("model_bits", "elements", "bandwidth_hz")
        draw_latencies(measurements, kind, sweeps, out / f"figure3-{kind}-channels.png")
    draw_latencies(measurements, "new", ("epsilon",), out / "figure4-epsilon.png")


def _as_json(point: Measurement) -> dict[str, Any]:
    def finite(value: float) -> float | None:
        return float(value) if math.isfinite(value) else None

    return {
        "planner": point.planner,
        "channels": point.channels,
        "sweep": point.sweep or None,
        "value": finite(point.value),
        "feasible_share": point.feasible_share,
        "median_s": finite(point.median_s),
        "median_s_by_seed": [finite(median_s) for median_s in np.median(point.latency_s, axis=1)],
        "feasible_median_s": finite(point.feasible_median(point.latency_s)),
        "feasible_mean_s": finite(point.feasible_mean_s),
        "median_secret_fraction": finite(point.feasible_median(point.secret_fraction)),
    }


def comparison_lines(measurements: Sequence[Measurement]) -> Iterator[str]:
    """A table for each kind of channel, at the scenario's own settings."""
    for kind in CHANNEL_KINDS:
        rows = {point.planner: point for point in measurements if (point.channels, point.sweep) == (kind, "")}
        yield f"{CHANNEL_TITLES[kind]:24}feasible  median, s  ÷ solver  mean excess  TD3's gain  secret"
        for name, point in rows.items():
            ratios = point.ratios_to(rows[SOLVER])
            is_rival = "TD3" in rows and name != "TD3" and not name.startswith(SOLVER)
            gains = 1 - rows["TD3"].ratios_to(point) if is_rival else np.empty(0)
            cells = (
                f"{point.feasible_share:8.0%}",
                f"{point.median_s:9.3f}",
                f"{np.median(ratios):8.2f}" if ratios.size else " " * 8,
                f"{ratios.mean() - 1:11.1%}" if ratios.size else " " * 11,
                f"{np.median(gains):10.0%}" if gains.size else " " * 10,
                f"{point.feasible_median(point.secret_fraction):6.0%}" if point.feasible_share else "",
            )
            yield f"{name:24}{'  '.join(cells)}".rstrip()
            if len(point.latency_s) > 1:
                seeds = zip(np.isfinite(point.latency_s).mean(axis=1), point.latency_s, strict=True)
                for seed, (share, latency_s) in enumerate(seeds):
                    yield f"{f'  seed {seed}':24}{share:8.0%}  {np.median(latency_s):9.3f}"
        yield ""
    yield "The median counts an infeasible plan as infinite. The next three columns go draw by draw,"
    yield "where both plans are feasible. Secret is the median share of an upload that is protected."
