"""What the commands of `bench_commands.py` work on: scenarios, files, emulators and servers.

A child's peak memory starts at its parent's, so this process imports nothing large.
"""

import multiprocessing
import shlex
import subprocess
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import tomli_w

PROBES = {"kind": "probes"}
FIXED_PROBES = PROBES | {"probes": 6, "checks": 2}
CHANNEL = {"kind": "channel"}
SERVER = "ipc://server"


class Lab:
    def __init__(self, folder: Path, risfleet: list[str]) -> None:
        self.folder, self.risfleet = folder, risfleet
        self.stack = ExitStack()
        """Stops what `start` has started."""

    def do(self, arguments: str) -> None:
        command = [*self.risfleet, *shlex.split(arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        if done.returncode:
            raise RuntimeError(f"risfleet {arguments}: {done.stderr[-1000:]}")

    def start(self, arguments: str, until: str = "") -> str:
        """Run a command beside the timed one. Returns its output up to a line that has `until`."""
        command, lines = [*self.risfleet, *shlex.split(arguments)], []
        output = subprocess.PIPE if until else subprocess.DEVNULL
        process = self.stack.enter_context(subprocess.Popen(command, stdout=output, stderr=output, text=True))
        self.stack.callback(process.terminate)
        for line in (process.stderr if until == "listening" else process.stdout) or ():
            lines.append(line)
            if until in line:
                break
        return "".join(lines)

    def board(self, kind: str = "smp") -> str:
        return self.start(f"board sim {kind} --tcp 0", "ready").split()[1]

    def bench(self, side: tuple[int, int] = (16, 16), patterns: int = 120) -> str:
        """Write s.toml for an emulated board and meter. Returns the meter, which also moves the receiver."""
        scenario(PROBES, surface(*side), patterns)
        ready = self.start("board sim smp --tcp 0 --meter 0 --scenario s.toml", "meter").split()
        hardware = {
            "board": {"port": ready[1], "driver": "smp"},
            "meter": {"resource": ready[3], "query": "READ?"},
        }
        scenario(PROBES, surface(*side) | hardware | {"data": "sweeps.csv"}, patterns)
        return ready[3]

    def trained(self, observation: dict) -> Path:
        """The folder of a short run, made once."""
        if not (run := self.folder / observation["kind"]).exists():
            scenario(observation, surface())
            self.do(f"run s.toml --rounds 30 --out {run}")
        return run


def surface(rows: int = 12, columns: int = 9, **more: object) -> dict:
    panel = {"rows": rows, "columns": columns, "pitch_wavelengths": 0.45, "bits": 2}
    return {"name": "hall", "surface": panel, "transmitter_azimuth_deg": -25, **more}


def scenario(observation: dict, site: dict, patterns: int = 0) -> None:
    """Write s.toml. The codebook has `patterns`, in four or more rows."""
    patterns = patterns or (8 if observation is CHANNEL else 120)
    elevations = 4 if patterns < 400 else 20
    ranges = {"azimuth_deg": [-45, 45], "elevation_deg": [-15, 15]}
    tables = {"seed": 7, "observation": observation, "site": [site]}
    if "surface" in site:
        tables["radio"] = {"frequency_hz": 3.5e9} | {f"receiver_{key}": ends for key, ends in ranges.items()}
        tables["codebook"] = {"azimuths": patterns // elevations, "elevations": elevations, **ranges}
    Path("s.toml").write_text(tomli_w.dumps(tables))


def apart(function, *arguments) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def write_table(sweeps: int, patterns: int) -> None:
    """sweeps.csv: a row for each reading of beams with side lobes, along an arc."""
    import numpy as np
    import polars as pl

    place, pattern = np.divmod(np.arange(sweeps * patterns), patterns)
    lobes = np.sinc(14 * (pattern / patterns - place / sweeps)) ** 2
    power_dbm = -45 + 10 * np.log10(lobes + 0.003) + np.random.default_rng(7).normal(0, 0.7, len(place))
    columns = {"azimuth": 120 * place / sweeps, "pattern": pattern, "power_dbm": power_dbm.round(2)}
    pl.DataFrame(columns).write_csv("sweeps.csv")


def write_model(weights: int, samples: int) -> None:
    """model.onnx, of 400 inputs and about so many `weights`, and features.npy."""
    import numpy as np

    from risfleet.models.card import ModelCard
    from risfleet.models.export import export_onnx
    from risfleet.models.features import GivenFeatures
    from risfleet.models.mlp import Mlp

    rng, network = np.random.default_rng(samples), Mlp((400, weights // 404, 4))
    card = ModelCard(features=GivenFeatures(), pattern_names=tuple("abcd"))
    Path("model.onnx").write_bytes(export_onnx(network, network.initial_weights(rng), card))
    np.save("features.npy", rng.normal(size=(samples, 400)))
