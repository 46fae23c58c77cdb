"""The published recipe's rounds a second beside PyTorch and Flower; start-up time and memory."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import psutil

HERE = Path(__file__).parent
RISFLEET = [sys.executable, "-m", "risfleet"]
# Flower pins versions that risfleet's own environment cannot take, so `make bench` installs it apart.
FLOWER = Path(sys.prefix, "flower")
REPEATS = 7


def risfleet_rounds_per_s() -> float:
    with tempfile.TemporaryDirectory() as out:
        command = [*RISFLEET, "run", "--recipe", "published", "--json", "--out", out]
        summary = json.loads(subprocess.run(command, capture_output=True, check=True, timeout=300).stdout)
    return summary["rounds"] / summary["train_seconds"]


def script_rounds_per_s(script: str, *arguments: str, **environment: str) -> float:
    command = [sys.executable, str(HERE / script), *arguments]
    done = subprocess.run(command, capture_output=True, check=True, timeout=300, env=os.environ | environment)
    return float(done.stdout)


def watched_run(watch: Callable[[psutil.Process, Path], bool]) -> float:
    """Start the default run, call `watch` until it says stop, and return the seconds until then."""
    with tempfile.TemporaryDirectory() as out:
        began_s = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = psutil.Popen([*RISFLEET, "run", "--out", out], **quiet)
        while process.poll() is None and not watch(process, Path(out)) and time.perf_counter() < began_s + 60:
            time.sleep(0.005)
        elapsed_s = time.perf_counter() - began_s
        if process.wait(60):
            raise SystemExit("risfleet run failed")
    return elapsed_s


def first_round_ended(_: psutil.Process, out: Path) -> bool:
    metrics = out / "metrics.jsonl"
    return metrics.exists() and metrics.stat().st_size > 0


def peak_memory_mb() -> float:
    totals = []

    def sample(launcher: psutil.Process, _: Path) -> bool:
        with suppress(psutil.Error):
            family = [launcher, *launcher.children(recursive=True)]
            totals.append(sum(process.memory_full_info().pss for process in family))
        return False

    watched_run(sample)
    return max(totals) / 1e6


def help_s() -> float:
    began_s = time.perf_counter()
    subprocess.run([*RISFLEET, "--help"], capture_output=True, check=True, timeout=60)
    return time.perf_counter() - began_s


def main() -> None:
    contenders: dict[str, Callable[[], float]] = {"risfleet, 5 processes over TCP": risfleet_rounds_per_s}
    for style, threads in product(("bare", "module"), "12"):
        measure = partial(script_rounds_per_s, "torch_loop.py", "150", threads, style)
        contenders[f"PyTorch, {style}, threads: {threads}"] = measure
    if FLOWER.is_dir():
        contenders["Flower, NumPy clients"] = lambda: script_rounds_per_s(
            "flower_fleet.py", "300", PYTHONPATH=str(FLOWER)
        )
    # Taking turns spreads any drift of the machine over all of them.
    rates = zip(*([measure() for measure in contenders.values()] for _ in range(REPEATS)), strict=True)
    medians = dict(zip(contenders, map(median, rates), strict=True))
    ours = next(iter(medians.values()))
    print(f"Published recipe, rounds a second (median of {REPEATS}), and risfleet's lead")
    for name, rate in medians.items():
        print(f"  {name:32} {rate:6.0f} {ours / rate:5.1f}×")

    print(f"--help:                {median(help_s() for _ in range(5)):.2f} s")
    print(f"End of the first round: {median(watched_run(first_round_ended) for _ in range(REPEATS)):.2f} s")
    print(f"The whole default run:  {median(watched_run(lambda *_: False) for _ in range(REPEATS)):.2f} s")
    if sys.platform == "linux":
        print(f"Peak PSS of all its processes: {peak_memory_mb():.0f} MB")


if __name__ == "__main__":
    main()
