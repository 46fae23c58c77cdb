"""How long the FGDRA paper's tables and study take.

The tables' alternative is a script that calls `risfleet run` for each setting and seed, as many at a time as
there are cores. It is timed on every setting of one seed, and multiplied by the number of seeds.
"""

import dataclasses
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from risfleet.fleet.process_pool import usable_cores
from risfleet.fleet.studies.compare import compare
from risfleet.fleet.studies.paper_study import PAPER_TABLES, plan_paper_study

RUN = [sys.executable, "-m", "risfleet", "run", "--recipe=published", "--processes=1"]


def seconds_of(work, *arguments) -> float:
    began_s = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began_s


def script_of_runs(cases, rounds: int, folder: Path) -> None:
    def run(index, case):
        options = f"--rounds={rounds}", f"--algorithm={case.algorithm}", f"--set={case.setting_text}"
        subprocess.run([*RUN, *options, "--out", folder / str(index)], check=True, capture_output=True)

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(run, range(len(cases)), cases))


def main(folder: Path, seeds: int = 5, rounds: int = 800) -> None:
    study = plan_paper_study(changes={"training.rounds": rounds}, seeds=seeds)
    keys = [[table.key] for table in PAPER_TABLES]
    cases = list({case.trials[0].key: case for case in study.cases if list(case.setting) in keys}.values())
    # One key for all of them lets the cases stand in one plain table.
    named = [dataclasses.replace(case, setting={"setting": case.setting_text}) for case in cases]
    tables_s = seconds_of(compare, dataclasses.replace(study, cases=named, paper=False), folder / "study")
    whole_s = tables_s + seconds_of(compare, study, folder / "study")  # It goes on from the tables' runs.
    script_s = seeds * seconds_of(script_of_runs, cases, rounds, folder)

    runs, every_run = len(cases) * seeds, len({trial.key for case in study.cases for trial in case.trials})
    print(f"| On {usable_cores()} cores | Runs | Seconds |\n| --- | --- | --- |")
    print(f"| Tables II to IV by `compare` | {runs} | {tables_s:.0f} |")
    print(
        f"| The same by a script of `risfleet run` | {runs} | {script_s:.0f} ({script_s / tables_s:.1f}×) |"
    )
    print(f"| The whole of `--paper` | {every_run} | {whole_s:.0f} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
