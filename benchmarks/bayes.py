"""The readings and loss of `bayes`, with no network trained: see docs/results.md.

    python benchmarks/bayes.py [SCENARIO.toml ...]

Each scenario adds a row, with its own training sweeps as hypotheses. A row is what `run` gives as
`baselines.bayes`; those of the drawing alone are what `hil steer --search bayes` does on a new board.
"""

import argparse
import time
from pathlib import Path
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits

from risfleet.controller.controller import open_data
from risfleet.controller.scoring import Scoring
from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.tracking import site_knowledge
from risfleet.models.features import ProbeFeatures
from risfleet.radio.channel import draw_receivers
from risfleet.steering.bayes import Bayes
from risfleet.steering.runner import SimulatedReceivers, run_strategy
from risfleet.support.probe import Probe

LARGE = Path(__file__).parents[1] / "examples" / "large_surface.toml"
# A label, the scenario, changes to it, and whether the site's training sweeps are used.
ROWS = [
    ("beams", "beams", {}, True),
    ("campus", "campus", {}, True),
    ("beams, drawing alone", "beams", {}, False),
    ("mild room, drawing alone", "beams", {"site.room": "mild"}, False),
    ("harsh room, drawing alone", "beams", {"site.room": "harsh"}, False),
    ("varied rooms, drawing alone", "beams", {"site.room": "varied"}, False),
    ("64 × 64, 4,096 beams", LARGE, {}, True),
]
# Samples are made for some model's features, and these are the cheapest.
FEATURES = ProbeFeatures(probes=(Probe.single(0), Probe.single(1)), checks=0, floor_db=40, scale=1, offset=0)


def print_row(label, scenario, changes, with_sweeps, seeds):
    by_site, cpu_s = {}, 0.0
    for seed in seeds:
        for site in load_scenario(scenario, changes | {"seed": seed}).sites():
            data = open_data(site)
            scoring = Scoring(site, data, FEATURES)
            train = data.samples(FEATURES, "train") if with_sweeps else None
            started = time.process_time()
            by_site.setdefault(site.name, []).append(scoring.of_search("bayes", train))
            cpu_s += time.process_time() - started
    readings = [fmean(score.readings for score in scores) for scores in by_site.values()]
    losses_db = [fmean(score.loss_db for score in scores) for scores in by_site.values()]
    print(
        f"| {label} | {fmean(readings):.1f} | {fmean(losses_db):.2f} "
        f"| {max(readings):.1f}, {max(losses_db):.2f} | {cpu_s / len(seeds):.1f} |",
        flush=True,
    )


def print_step_times(room, searches=200):
    """One receiver at a time, as on a bench, and without the time that its readings take."""
    site, rng = load_scenario("beams", {"site.room": room}).sites()[0], np.random.default_rng(0)
    link, started = site.link(), time.process_time()
    search = Bayes(site_knowledge(site))
    made_s, advise, steps_s = time.process_time() - started, search.advise, []

    def timed(*readings):
        started = time.process_time()
        advice = advise(*readings)
        steps_s.append(time.process_time() - started)
        return advice

    search.advise = timed
    for _ in range(searches):
        channels = link.draw(draw_receivers(site.radio, 1, rng), rng)
        run_strategy(search, SimulatedReceivers(link, channels, search.site.patterns, rng))
    mean_ms, slow_ms = 1e3 * fmean(steps_s), 1e3 * np.quantile(steps_s, 0.99)
    print(f"{room} room: ready in {made_s:.2f} s; a step {mean_ms:.2f} ms, 99% within {slow_ms:.2f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--only", default="", help="Just the rows whose label holds this.")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        print("| Data | Readings | Loss, dB | Worst site: readings, loss | CPU, s a run |")
        for row in ROWS + [(path.name, path, {}, True) for path in arguments.scenarios]:
            if arguments.only in row[0]:
                print_row(*row, arguments.seeds)
        for room in ("empty", "harsh"):
            print_step_times(room)
