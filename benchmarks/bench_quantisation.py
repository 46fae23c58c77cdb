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


def first_guess_costs(model, samples):
    """Agreement in %, then the points of accuracy and the dB that int8 loses beside float."""
    features, power = samples["features"], samples["power"]
    conversion = convert(model)
    by_float = Classifier.load(model).scores(features).argmax(axis=1)
    by_int8 = conversion.image.network.scores(conversion.notes.levels(features)).argmax(axis=1)
    float_db, int8_db = 10 * np.log10(power.max(axis=1) / power[np.arange(len(power)), [by_float, by_int8]])
    points = 100 * (np.mean(float_db < TIE_DB) - np.mean(int8_db < TIE_DB))
    return (
        100 * np.mean(by_float == by_int8),
        points,
        np.mean(int8_db - float_db),
        len(conversion.image.encode()),
    )


def main(seeds):
    print("scenario       seed  site            agree, %  points lost  dB lost  image, B")
    for name in ("four-surfaces", "beams"):
        for seed in seeds:
            with tempfile.TemporaryDirectory() as scratch:
                scenario, folder = load_scenario(name, {"seed": seed}), Path(scratch)
                run(scenario, folder / "run", processes=1)
                for model in sorted(folder.glob("run/sites/*.onnx")):
                    samples = site_dataset(scenario, model.stem)
                    agreement, points, loss_db, size = first_guess_costs(model, samples)
                    figures = f"{agreement:>9.2f}{points:>13.2f}{loss_db:>9.4f}{size:>10,}"
                    print(f"{name:<15}{seed:>4}  {model.stem:<15}{figures}", flush=True)


if __name__ == "__main__":
    main([int(seed) for seed in sys.argv[1:]] or [0])
