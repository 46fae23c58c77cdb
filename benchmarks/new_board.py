"""One OpenSourceRIS board with 100 sweeps, in a room unlike its simulation: see docs/results.md."""

import tempfile
from pathlib import Path
from statistics import fmean

from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario

BOARD = {"name": "board", "surface": "opensourceris", "transmitter_azimuth_deg": -30, "test_samples": 1000}
FLAWS = {"transmitter_error_deg": 3, "stuck_share": 0.05, "leakage_db": -15}
READINGS = {"observation.probes": 16, "observation.checks": 8}


def losses_db(seed: int, earlier: Path) -> dict[str, float]:
    simulated = load_scenario("beams", READINGS | {"seed": seed, "site": [BOARD], "alone.rounds": 0})
    earlier.write_bytes(run_in_memory(simulated).model)

    def outcome(changes: dict[str, object]):
        site = BOARD | {"name": "real", "train_samples": 100, "impairments": FLAWS}
        start = {"seed": seed, "site": [site], "training.start_from": earlier}
        return run_in_memory(load_scenario("beams", READINGS | start | changes)).sites[0]

    default = outcome({})
    own_only = outcome({"fine_tuning.simulated_sweeps": 0, "alone.rounds": 0})
    unchanged = outcome({"training.rounds": 0, "fine_tuning.rounds": 0, "alone.rounds": 0})
    return {
        "100 sweeps and the twin (the default)": default.evaluation.score.loss_db,
        "100 sweeps, no twin": own_only.evaluation.score.loss_db,
        "the simulation's model, unchanged": unchanged.evaluation.score.loss_db,
    } | {name: score.loss_db for name, score in default.evaluation.baselines.items()}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        runs = [losses_db(seed, Path(folder, "earlier.onnx")) for seed in range(3)]
    for method in runs[0]:
        print(f"| {method} | {fmean(run[method] for run in runs):.2f} |")
