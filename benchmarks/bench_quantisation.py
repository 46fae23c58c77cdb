"""What int8 costs the models of `risfleet run`, flashed with no calibration, on each site's test samples."""

import sys
import tempfile
from pathlib import Path

import numpy as np

from risfleet.controller.samples import TIE_DB
from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.run import run
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.conversion import convert
from risfleet.models.runtime import Classifier
from risfleet.steering.model_choice import ProbeAndCheck
from risfleet.steering.runner import RecordedSweeps, run_strategy
from risfleet.steering.strategy import SiteKnowledge

MANY_SAMPLES = 20_000
FIXED = {"beams": {"observation.probes": 16, "observation.checks": 4}}
"""benchmarks/readings.py has the figure for the adaptive model."""


def costs(model, samples, checks=False):
    """Agreement in %, then the points of accuracy and the dB that int8 loses beside float."""
    features, power = samples["features"], samples["power"]
    classifier, conversion = Classifier.load(model), convert(model)
    both = (
        classifier.scores(features),
        conversion.image.network.scores(conversion.notes.levels(features)) * 1.0,
    )
    if checks:
        site, sweeps = (
            SiteKnowledge(power.shape[1]),
            RecordedSweeps(samples["readings_dbm"], samples["probes_dbm"]),
        )
        strategies = (
            ProbeAndCheck(site, classifier.card.features, lambda _, scores=scores: scores) for scores in both
        )
        choices = [run_strategy(strategy, sweeps).choice.rows for strategy in strategies]
    else:
        choices = [scores.argmax(axis=1) for scores in both]
    float_db, int8_db = 10 * np.log10(power.max(axis=1) / power[np.arange(len(power)), choices])
    points = 100 * (np.mean(float_db < TIE_DB) - np.mean(int8_db < TIE_DB))
    return 100 * np.mean(choices[0] == choices[1]), points, np.mean(int8_db - float_db)


def site_costs(name, seed):
    """(way of scoring, costs) for each site of one run."""
    scenario = load_scenario(name, FIXED.get(name, {}) | {"seed": seed})
    with tempfile.TemporaryDirectory() as scratch:
        run(scenario, Path(scratch, "run"), processes=1)
        for model in sorted(Path(scratch).glob("run/sites/*.onnx")):
            samples = site_dataset(scenario, model.stem)
            yield "First guess", costs(model, samples)
            if "probes_dbm" in samples:
                yield "With checks, as `run` scores it", costs(model, samples, checks=True)
                larger = load_scenario(scenario, {f"site.{model.stem}.test_samples": MANY_SAMPLES})
                yield (
                    f"First guess, on {MANY_SAMPLES:,} samples a site",
                    costs(model, site_dataset(larger, model.stem)),
                )


def main(seeds):
    print("| Scenario | Choice | Least agreement | Points of accuracy lost: mean, worst | dB lost, worst |")
    print("| --- | --- | --- | --- | --- |")
    for name in ("four-surfaces", "beams"):
        found = [row for seed in seeds for row in site_costs(name, seed)]
        for way in dict(found):
            agreement, points, loss_db = np.array([figures for key, figures in found if key == way]).T
            cells = f"{agreement.min():.1f}% | {points.mean():.2f}, {points.max():.2f} | {loss_db.max():.3f}"
            print(f"| `{name}` | {way} | {cells} |", flush=True)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or range(5))
