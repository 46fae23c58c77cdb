"""Time and peak memory at one size and at ten times that, each in a process of its own."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tomli_w

from risfleet.fleet.scenario_files import load_scenario

BOARD = {"name": "board", "surface": "opensourceris", "transmitter_azimuth_deg": -30}


def cost(scenario: Path, *options: str, status: int = 0) -> tuple[float, float]:
    """The seconds of `risfleet run`, and the MB of its largest process."""
    command = [
        sys.executable,
        "-m",
        "risfleet",
        "run",
        scenario,
        "--out",
        scenario.with_suffix(""),
        *options,
    ]
    began_s = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, wait_status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(wait_status)
    if process.returncode != status:
        raise SystemExit(f"risfleet run {scenario.name} ended with status {process.returncode}")
    return time.perf_counter() - began_s, usage.ru_maxrss / 1000


def table(folder: Path, readings: int) -> dict:
    rng, path = np.random.default_rng(0), folder / f"{readings}.csv"
    with path.open("w") as file:
        file.write("azimuth,pattern,power_dbm\n")
        for place in np.linspace(0, 180, readings // 250).tolist():
            sweep_dbm = -50 - 8 * np.log1p((np.arange(250) / 20 - place / 15) ** 2) + rng.normal(0, 0.5, 250)
            file.writelines(f"{place:.3f},{beam},{dbm:.2f}\n" for beam, dbm in enumerate(sweep_dbm.tolist()))
    return {"site": [{"name": "table", "data": str(path)}]}


def channel_samples(_: Path, count: int) -> dict:
    return load_scenario(
        "four-surfaces", {"site.train_samples": count, "site.test_samples": count // 5}
    ).as_tables()


def sweeps(_: Path, count: int) -> dict:
    return load_scenario(
        "beams", {"site": [BOARD | {"train_samples": count, "test_samples": count // 5}]}
    ).as_tables()


def surface(_: Path, count: int) -> dict:
    side = round(count**0.5)
    panel = {"rows": side, "columns": side, "pitch_wavelengths": 0.5, "bits": 2}
    site = BOARD | {"surface": panel, "train_samples": 2000, "test_samples": 500}
    return load_scenario(
        "beams", {"site": [site], "codebook.azimuths": side, "codebook.elevations": side}
    ).as_tables()


CASES = {
    "readings in a table": (table, 500_000, 5_000_000),
    "channel samples at each of four sites": (channel_samples, 10_000, 100_000),
    "sweeps at a site": (sweeps, 10_000, 100_000),
    "elements, and as many patterns": (surface, 400, 4096),
}

if __name__ == "__main__":
    for title, (make, *sizes) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            for size in sizes:
                Path(folder, f"{size}.toml").write_text(tomli_w.dumps(make(Path(folder), size)))
            (small_s, small_mb), (large_s, large_mb) = (cost(Path(folder, f"{size}.toml")) for size in sizes)
        print(
            f"| {sizes[0]:,} and {sizes[1]:,} {title} | {small_s:.1f}, {large_s:.1f} "
            f"| {large_s / small_s:.1f}× | {small_mb:.0f}, {large_mb:.0f} | {large_mb / small_mb:.1f}× |",
            flush=True,
        )
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "refused.toml")).write_text(tomli_w.dumps(channel_samples(Path(folder), 10)))
        refused_s, refused_mb = cost(path, "--set", "site.train_samples=10000000", status=2)
    print(f"10,000,000 channel samples at each site are refused in {refused_s:.1f} s and {refused_mb:.0f} MB")
