"""Kills and faults at full size, with the helpers of tests/fleet/live_fleet.py. It needs POSIX signals.

Kills: `four-surfaces` gets SIGKILL at 20 moments drawn evenly over the life of an unbroken run, alternately
to the server alone and to every process, and is then resumed.

Faults: 12 sites drawn as in `city` train 6 a round, and every third suffers a fault from round 40 to round
100 of 200; a killed one never returns. Accuracy is that of model.onnx over all 12 sites.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np

from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.checkpoint import read_checkpoint

sys.path += [str(Path(__file__).parents[1] / "tests" / folder) for folder in ("fleet", "helpers")]
from live_fleet import COMMAND, Processes, accuracies, serve_through_faults

KILLS = 20
RUN = ["run", "four-surfaces", "--rounds=1500", "--out"]


def kills(folder: Path) -> None:
    began_s = time.monotonic()
    subprocess.run([*COMMAND, *RUN, folder / "unbroken"], check=True, capture_output=True)
    life_s, model = time.monotonic() - began_s, (folder / "unbroken" / "model.onnx").read_bytes()
    same, rounds, rng = 0, [], np.random.default_rng(0)
    while len(rounds) < KILLS:
        out = Path(tempfile.mkdtemp(dir=folder))
        with Processes() as processes:
            run = processes.start(*RUN, out, command=COMMAND)
            time.sleep(rng.uniform(0, life_s))
            if run.poll() is not None:
                continue
            (os.killpg if len(rounds) % 2 else os.kill)(run.pid, signal.SIGKILL)
        checkpoint = out / "checkpoint.msgpack"
        rounds.append(read_checkpoint(checkpoint).round if checkpoint.exists() else 0)
        subprocess.run([*COMMAND, *RUN, out, "--resume"], check=True, capture_output=True)
        same += (out / "model.onnx").read_bytes() == model
    print(
        f"{same} of {KILLS} resumed runs gave the same model.onnx, from rounds {sorted(rounds)}", flush=True
    )


def faults(folder: Path) -> None:
    sizes = {"site.count": 12, "site.train_samples": 4000, "site.test_samples": 2000}
    scenario = load_scenario("city", sizes | {"training.sites_per_round": 6, "training.rounds": 200})
    print("fault      mean accuracy  worst site  sites at the end")
    for fault in ("none", "killed", "frozen", "restarted", "cut off"):
        victims = dict.fromkeys(scenario.names[::3] if fault != "none" else (), fault)
        summary = serve_through_faults(scenario, folder / fault, victims)
        found = accuracies(scenario, folder / fault / "model.onnx").values()
        print(
            f"{fault:<9}  {fmean(found):>13.1%}  {min(found):>10.1%}  {len(summary['sites']):>16}", flush=True
        )


if __name__ == "__main__":
    for part in (kills, faults):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            with tempfile.TemporaryDirectory() as name:
                part(Path(name))
