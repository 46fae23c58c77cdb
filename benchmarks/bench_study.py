"""How long the FGDRA paper's tables and study take.

The tables' alternative is a script that calls `risfleet run` for each setting and seed, one after another.
It is timed on one seed and multiplied by five.
"""

import dataclasses
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from risfleet.fleet.studies.compare import compare
from risfleet.fleet.studies.paper_study import PAPER_TABLES, plan_paper_study

RUN = [sys.executable, "-m", "risfleet.fleet", "run"]
SEEDS = 5


def run_seconds(*arguments: object) -> float:
    began_s = time.perf_counter()
    subprocess.run([*RUN, *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - began_s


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
        tables(Path(scratch))
