"""The CPU time to read a table of sweeps, beside `numpy.loadtxt`, which only parses its numbers."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

PATTERNS = 64
REPEATS = 5
READERS = {
    "risfleet": ("from risfleet.radio.sweeps import read_sweeps", "read_sweeps(path, layout)"),
    "loadtxt": ("import numpy as np", "np.loadtxt(path, delimiter=',', skiprows=1)"),
}


def write_table(path: Path, readings: int, layout: str) -> None:
    power_dbm = np.random.default_rng(0).normal(-60, 8, (readings // PATTERNS, PATTERNS)).round(2)
    if layout == "long":
        position, pattern = np.divmod(np.arange(power_dbm.size), PATTERNS)
        columns = {"position": position, "pattern": pattern, "power_dbm": power_dbm.ravel()}
    else:
        columns = {"position": np.arange(len(power_dbm))}
        columns |= {f"beam_{beam}": column for beam, column in enumerate(power_dbm.T)}
    pl.DataFrame(columns).write_csv(path)


def cpu_s(reader: str, path: Path, layout: str) -> float:
    """In a new process, so that whatever the reader imports on demand is counted, with all its threads."""
    setup, call = READERS[reader]
    script = (
        f"import sys, time; {setup}; path, layout = sys.argv[1:]; began_s = time.process_time(); "
        f"{call}; print(time.process_time() - began_s)"
    )
    return float(subprocess.check_output([sys.executable, "-c", script, path, layout]))


def main() -> None:
    print("| Readings | Layout | risfleet, s | loadtxt, s | Ratio |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        for readings, layout in ((50_000, "long"), (5_000_000, "long"), (5_000_000, "pattern_columns")):
            write_table(path := Path(folder, "sweeps.csv"), readings, layout)
            pairs = [[cpu_s(reader, path, layout) for reader in READERS] for _ in range(REPEATS)]
            ours_s, theirs_s = np.min(pairs, axis=0)  # Other work on the machine only ever adds.
            print(f"| {readings:,} | {layout} | {ours_s:.2f} | {theirs_s:.2f} | {ours_s / theirs_s:.1f} |")


if __name__ == "__main__":
    main()
