"""What the report adds to the default run, and how long the FGDRA paper's tables and study take.

The tables' alternative is a script that calls `risfleet run` for each setting and seed, one after another.
It is timed on one seed and multiplied by five. Memory is the peak PSS of all processes, on Linux only.
"""

import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import onnx  # noqa: F401 - a run has loaded it before its report is made.
import psutil

from risfleet.fleet.compare import compare
from risfleet.fleet.paper_study import PAPER_TABLES, plan_paper_study
from risfleet.fleet.run_report import run_report
from risfleet.fleet.scenario_files import load_scenario

RUN = [sys.executable, "-m", "risfleet.fleet", "run"]
SEEDS = 5


def run_seconds(*arguments: object) -> float:
    began_s = time.perf_counter()
    subprocess.run([*RUN, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began_s


def peak_bytes(out: Path) -> int:
    peak = 0
    with psutil.Popen([*RUN, "--out", out], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as launcher:
        while launcher.poll() is None:
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(each.memory_full_info().pss for each in (launcher, *launcher.children()))
                )
            time.sleep(0.02)
    return peak


def default_run(folder: Path) -> None:
    times_s = sorted(run_seconds("--out", folder / f"run-{attempt}") for attempt in range(3))
    out = folder / "run-0"
    scenario, summary = load_scenario(out / "scenario.toml"), json.loads((out / "summary.json").read_bytes())
    records = map(json.loads, (out / "metrics.jsonl").read_bytes().splitlines())
    models = {path.stem: path.read_bytes() for path in out.glob("sites/*.onnx")}
    began_s = time.perf_counter()
    page = run_report("run", scenario, summary, records, models)
    report_s = time.perf_counter() - began_s
    print(f"default run: {times_s[1]:.2f} s; its report of {len(page) / 1e3:.0f} kB: {report_s:.2f} s")
    if sys.platform == "linux":
        print(f"default run: {peak_bytes(folder / 'measured') / 1e6:.0f} MB")


def tables(folder: Path) -> None:
    began_s = time.perf_counter()
    study, keys = plan_paper_study(seeds=SEEDS), [[table.key] for table in PAPER_TABLES]
    cases = list({case.trials[0].key: case for case in study.cases if list(case.setting) in keys}.values())
    # One key for all of them lets the cases stand in one plain table.
    named = [dataclasses.replace(case, setting={"setting": case.setting_text}) for case in cases]
    compare(dataclasses.replace(study, cases=named, paper=False), folder / "tables")
    compare_s = time.perf_counter() - began_s
    compare(study, folder / "tables")  # It goes on from the tables' runs.
    whole_s = time.perf_counter() - began_s

    script_s = SEEDS * sum(
        run_seconds(
            *("--recipe", "published", "--algorithm", case.algorithm),
            *("--set", case.setting_text, "--out", folder / f"single-{index}"),
        )
        for index, case in enumerate(cases)
    )
    print(f"tables II to IV, {len(cases)} settings × {SEEDS} seeds, {psutil.cpu_count()} cores:")
    print(f"  compare {compare_s:.0f} s; a script of runs {script_s:.0f} s; {script_s / compare_s:.1f} times")
    print(f"the whole of --paper: {whole_s:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        default_run(Path(scratch))
        tables(Path(scratch))
