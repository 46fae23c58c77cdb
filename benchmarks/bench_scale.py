"""The `city` scenario from 100 to 1,000 controllers against the four-site fleet, and the cost of CURVE.

Each run is the `risfleet` command in processes of its own. "Start" is the time from launch to the end of
round 1. Memory is the peak of all the run's processes together, with shared pages counted once (PSS).
An update is one site's τ local steps, sent out and taken back; a tenth of a city's sites train each round.
Name `scale` or `curve` to run that part alone.
"""

import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
from scipy.special import log_softmax
from scipy.stats import spearmanr

from risfleet.controller.controller import open_data
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.runtime import Classifier

COMMAND = [sys.executable, "-m", "risfleet"]
FOUR_SITES = ["four-surfaces", "--rounds=500"]
SITE_NAMES = ["eighth", "quarter", "half", "full"]


@dataclass
class Measured:
    start_s: float
    total_s: float
    memory_bytes: int
    updates_per_s: float
    summary: dict[str, Any]
    model: bytes


def memory_bytes(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        return sum(each.memory_full_info().pss for each in (process, *process.children(recursive=True)))
    return 0


def measure(*arguments: str) -> Measured:
    with tempfile.TemporaryDirectory() as folder:
        began_s, first_round_s, peak = time.perf_counter(), [], 0
        command = [*COMMAND, "run", *arguments, "--out", folder]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:

            def watch() -> None:
                first_round_s.extend(
                    time.perf_counter() for line in run.stderr if line.startswith("round 1/")
                )

            (watcher := threading.Thread(target=watch)).start()
            while run.poll() is None:
                peak = max(peak, memory_bytes(psutil.Process(run.pid)))
                with contextlib.suppress(subprocess.TimeoutExpired):
                    run.wait(0.5)
            watcher.join()
        total_s, out = time.perf_counter() - began_s, Path(folder)
        summary = json.loads((out / "summary.json").read_text())
        updates = sum(
            len(json.loads(line)["sites"]) for line in (out / "metrics.jsonl").read_text().splitlines()
        )
        rate = updates / summary["train_seconds"]
        return Measured(
            first_round_s[0] - began_s, total_s, peak, rate, summary, (out / "model.onnx").read_bytes()
        )


def city(count: int) -> Measured:
    sizes = f"--set=site.site.count={count}", f"--set=training.sites_per_round={count // 10}"
    return measure("city", *sizes)


def cross_entropies(model: bytes, count: int) -> dict[str, list[float]]:
    """The final model's loss at each site of the city, on all its samples."""
    classifier, losses = Classifier(model), defaultdict(list)
    for site in load_scenario("city", {"site.count": count, "training.sites_per_round": count // 10}).sites():
        data = open_data(site)
        for part in ("train", "test"):
            samples = data.samples(classifier.card.features, part)
            surprise = -log_softmax(classifier.scores(samples.features), axis=1)
            losses[f"{part} cross-entropy"].append((surprise * samples.targets(4, 0)).sum(axis=1).mean())
    return losses


def scale(counts: tuple[int, ...] = (100, 300, 1000)) -> None:
    four = statistics.median(measure(*FOUR_SITES).updates_per_s for _ in range(3))
    print(f"The four-site fleet made {four:,.0f} updates a second.\n")
    headings = "Launch to end of round 1 | Whole run | Memory | Updates a second | Of the four-site rate"
    print(f"| Controllers | {headings} |\n|{' --- |' * 6}")
    for count in counts:
        run = city(count)
        print(
            f"| {count:,} | {run.start_s:.1f} s | {run.total_s:.1f} s | {run.memory_bytes / 1e6:,.0f} MB | "
            f"{run.updates_per_s:,.0f} | {run.updates_per_s / four:.0%} |",
            flush=True,
        )
    print_learning(run)


def print_learning(run: Measured) -> None:
    sites, mean, worst = (run.summary[key] for key in ("sites", "mean_accuracy", "worst_accuracy"))
    print(f"\nAt {len(sites):,} sites the mean accuracy is {mean:.1%}, and the worst {worst:.1%}.")
    losses = cross_entropies(run.model, len(sites)) | {"test loss in dB": [site["loss_db"] for site in sites]}
    for name, values in losses.items():
        correlation = spearmanr([site["dual"] for site in sites], values).statistic
        print(f"The duals' rank correlation with the {name} is {correlation:.2f}.")


def served_rounds_per_s(folder: Path, keys: list[str]) -> float:
    """`serve` and four `controller`s over loopback TCP."""
    with tempfile.TemporaryDirectory(dir=folder) as out:
        serve = [
            "serve",
            *FOUR_SITES,
            "--bind=tcp://127.0.0.1:*",
            "--out",
            out,
            "--json",
            *(keys or ["--open"]),
        ]
        with subprocess.Popen(
            [*COMMAND, *serve], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        ) as server:
            join = [
                *COMMAND,
                "controller",
                FOUR_SITES[0],
                "--connect",
                server.stderr.readline().split()[2],
                *keys,
            ]
            controllers = [
                subprocess.Popen([*join, "--site", name], stderr=subprocess.DEVNULL) for name in SITE_NAMES
            ]
            summary = json.loads(server.communicate(timeout=600)[0])
        for controller in controllers:
            controller.wait(10)
    return summary["rounds"] / summary["train_seconds"]


def curve(pairs: int = 5) -> None:
    with tempfile.TemporaryDirectory() as name:
        subprocess.run([*COMMAND, "keys", FOUR_SITES[0], "--out", name], check=True, capture_output=True)
        rates = [
            [served_rounds_per_s(Path(name), keys) for keys in ([], ["--keys", name])] for _ in range(pairs)
        ]
    plain, encrypted = map(statistics.median, zip(*rates, strict=True))
    print(
        f"`serve` with four controllers made {plain:.0f} rounds a second open and {encrypted:.0f} with CURVE."
    )


if __name__ == "__main__":
    for part in (scale, curve):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
