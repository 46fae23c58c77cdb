"""Readings and loss of the adaptive model and every baseline: see docs/results.md.

python benchmarks/readings.py OUT [--data FOLDER] [--seeds 0 1 2] [--rows beams campus ...]

FOLDER holds deepsense/, raytraced/ and measured/, which are not part of the project. Runs in OUT are kept.
"""

import argparse
import json
import time
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from risfleet.controller.controller import open_data
from risfleet.fleet.evaluation import evaluate
from risfleet.fleet.run import run
from risfleet.fleet.scenario import Scenario
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.conversion import convert
from risfleet.models.runtime import Classifier
from risfleet.steering.integer_search import adaptive_in_integers
from risfleet.steering.model_choice import model_strategy, network_strategy
from risfleet.steering.runner import RecordedSweeps, run_strategy
from risfleet.steering.strategy import SiteKnowledge

LARGE = Path(__file__).parents[1] / "examples" / "large_surface.toml"
BASELINES = ["bayes", "nearest", "alone", "best_probe", "exhaustive"]
COSTS_DB = [0.005, 0.01, 0.02, 0.04, 0.08, 0.16]
PLOTTED = ["beams", "deepsense", "room", "measured"]
ADAPTIVE = {"observation.probes": None, "observation.checks": None, "training.evaluations": 0}


@dataclass(frozen=True)
class Row:
    scenario: str | Path
    changes: dict[str, object] = field(default_factory=dict)
    simulated: bool = False
    """The model sees only the simulator's `varied` rooms, on the site's drawing."""


def rows(data: Path | None) -> dict[str, Row]:
    found = {"beams": Row("beams"), "campus": Row("campus")}
    if data:
        measured = data / "measured/measured.toml"
        found |= {
            "deepsense": Row(data / "deepsense/deepsense.toml"),
            "measured": Row(measured, {"evaluation.split": "random"}),
            "measured-ranges": Row(measured, {"evaluation.split": "ranges"}),
        }
        for place in ("room", "munich"):
            found[place] = Row(data / f"raytraced/{place}.toml")
            found[f"{place}-unseen"] = Row(data / f"raytraced/{place}.toml", simulated=True)
    return found | {"large": Row(LARGE)}


def site_figures(row: Row, scenario: Scenario, out: Path, processes: int | None) -> list[dict]:
    """Each site's entry of summary.json."""
    trained = scenario
    if row.simulated:
        site = tomllib.loads(Path(row.scenario).read_text("utf-8"))["site"][0]
        del site["data"]
        changes = {"site": [site | {"room": "varied"}], "seed": scenario.seed, "alone.rounds": 0}
        trained = load_scenario(row.scenario, ADAPTIVE | changes)
    if not (out / "summary.json").exists():
        run(trained, out, processes=processes, resume=True)
    if row.simulated:  # The baselines that learn would use the very channels that the model never saw.
        return [evaluate(out / "sites" / f"{scenario.names[0]}.onnx", scenario) | {"baselines": {}}]
    return json.loads((out / "summary.json").read_text("utf-8"))["sites"]


def tests(scenario: Scenario, out: Path):
    """Each site's model file, model and test samples."""
    for site in scenario.sites():
        model = Classifier.load(path := out / "sites" / f"{site.name}.onnx")
        yield path, model, open_data(site).samples(model.card.features, "test")


def figures_of(strategy, test, sweeps_dbm, scenario: Scenario) -> tuple[float, float]:
    steered = run_strategy(strategy, RecordedSweeps(sweeps_dbm))
    score = test.score(steered.choice.rows, scenario.radio, steered.readings)
    return score.readings, score.loss_db


def curve(scenario: Scenario, out: Path) -> np.ndarray:
    """Readings and loss (costs, 2) of the same models at each cost of a reading, as means over sites."""
    points = []
    for _, model, test in tests(scenario, out):
        features = model.card.features
        priced = (features.model_copy(update={"reading_cost_db": cost_db}) for cost_db in COSTS_DB)
        strategies = (
            network_strategy(SiteKnowledge(features.pattern_count), each, model.scores) for each in priced
        )
        points.append([figures_of(each, test, np.hstack(test.sweeps), scenario) for each in strategies])
    return np.mean(points, axis=0)


def board_figures(scenario: Scenario, out: Path) -> list[tuple[float, ...]]:
    """By site: int8's readings and loss, the image's bytes, ms a step, and choices that ±20 dB change."""
    found = []
    for path, model, test in tests(scenario, out):
        image, strategy, sweeps_dbm = (
            convert(path).image,
            model_strategy(model),
            np.hstack(test.sweeps, dtype=float),
        )
        started_s = time.process_time()
        readings = sum(
            run_strategy(strategy, RecordedSweeps(one[None])).readings[0] for one in sweeps_dbm[:200]
        )
        step_ms = 1000 * (time.process_time() - started_s) / (readings - 200 * (len(image.plan.opening) - 1))
        choices = [run_strategy(strategy, RecordedSweeps(sweeps_dbm + db)).choice.rows for db in (0, -20, 20)]
        in_integers = figures_of(adaptive_in_integers(image), test, np.rint(100 * sweeps_dbm), scenario)
        found.append((*in_integers, len(image.encode()), step_ms, np.count_nonzero(choices - choices[0])))
    return found


def means(scores: list[dict]) -> np.ndarray:
    return np.mean([(score["readings"], score["loss_db"]) for score in scores], axis=0)


def line(name: str, sites: list[dict]) -> str:
    methods = [sites, *([site["baselines"][key] for site in sites if site["baselines"]] for key in BASELINES)]
    cells = (
        "{:.1f}, {:.2f}".format(*means(scores)).replace(".0,", ",") if scores else "" for scores in methods
    )
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--rows", nargs="+")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    known, figure, board = rows(options.data), Figure((8, 6.4), layout="constrained"), []
    panels = dict(zip(PLOTTED, figure.subplots(2, 2).flat, strict=True))
    print(f"| Data | model | {' | '.join(f'`{key}`' for key in BASELINES)} |\n" + "| --- " * 7 + "|")
    for name in options.rows or known:
        row, sites, curves = known[name], [], []
        for seed in options.seeds:
            scenario = load_scenario(row.scenario, ADAPTIVE | row.changes | {"seed": seed})
            sites += site_figures(
                row, scenario, out := options.out / name / f"seed-{seed}", options.processes
            )
            curves += [curve(scenario, out)] if name in panels else []
            board += board_figures(scenario, out) if name == "beams" else []
        for own in dict.fromkeys(site["name"] for site in sites) if name == "beams" else ():
            print(line(f"{name}, {own}", [site for site in sites if site["name"] == own]))
        print(line(name, sites), flush=True)
        if axes := panels.get(name):
            axes.plot(*np.mean(curves, axis=0).T, "o-", markersize=3, label="model")
            for key, marker in zip(BASELINES[:-1], "s^vD", strict=True):
                axes.plot(*means([site["baselines"][key] for site in sites]), marker, label=key)
            axes.set(title=name, xlabel="mean readings", ylabel="mean loss, dB", yscale="log")
            axes.grid(alpha=0.3, which="both")
            legend = axes.get_legend_handles_labels()
    if board:
        (readings, loss_db, _, step_ms, _), (*_, size, _, changed) = (
            np.mean(board, axis=0),
            np.max(board, axis=0),
        )
        print(f"\nbeams in int8: {readings:.1f}, {loss_db:.2f}; the largest image has {size:,.0f} bytes")
        print(f"a step takes {step_ms:.2f} ms on the host; ±20 dB changes {changed:.0f} choices")
    if set(panels) <= set(options.rows or known):
        figure.legend(*legend, loc="outside upper center", ncols=len(BASELINES), frameon=False)
        figure.savefig(options.out / "readings.png", dpi=100)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
