"""Patterns a second through the OpenSourceRIS driver at an emulated 115200 baud, against the line's limit.

The emulator runs in a process of its own. With one command in flight, the limit is the time that the
bytes of each command and its reply spend on the line. The alternative is what bench scripts do: write
the pattern, sleep 50 ms (the shortest such sleep that we found), and read the reply.

The last line times whole readings (pattern, SCPI trigger and query, read-back) against the same script
with plain PyVISA calls. The emulated meter itself takes no time, as no real one does.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyvisa
import serial

from risfleet.hil.bench import Bench
from risfleet.hil.drivers import open_board
from risfleet.hil.meters import open_meter
from risfleet.hil.settings import BoardSettings, MeterSettings
from risfleet.hil.surface import BoardSurface
from risfleet.support.arrays import States

BAUD = 115_200
SET_BYTES, READ_BACK_BYTES = 68 + 4, 9 + 68
SCRIPT_SLEEP_S = 0.05
PATTERNS = np.random.default_rng(0).integers(2, size=(400, 256), dtype=np.uint8)


@contextmanager
def emulated_bench(*where: str) -> Iterator[tuple[str, str]]:
    """The board's port and the meter's resource."""
    command = [sys.executable, "-m", "risfleet.fleet", "board", "sim", "opensourceris", f"--baud={BAUD}"]
    with subprocess.Popen([*command, "--meter=0", *where], stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = (line.strip().partition(" ")[2] for line in process.stdout or ())
            yield next(lines), next(lines)
        finally:
            process.terminate()


def rate_per_s(set_pattern: Callable[[States], object], count: int) -> float:
    started = time.perf_counter()
    for pattern in PATTERNS[:count]:
        set_pattern(pattern)
    return count / (time.perf_counter() - started)


def script_rate_per_s(port: str, measure: Callable[[], object] = lambda: None) -> float:
    with serial.serial_for_url(port, BAUD, timeout=1) as line:

        def write_and_sleep(pattern: States) -> None:
            line.write(b"!0x%s\n" % np.packbits(pattern).tobytes().hex().encode())
            time.sleep(SCRIPT_SLEEP_S)
            line.readline()
            measure()

        return rate_per_s(write_and_sleep, 40)


def compare_readings(port: str, resource: str) -> None:
    manager = pyvisa.ResourceManager("@py")
    with manager.open_resource(resource, read_termination="\n", write_termination="\n") as analyser:
        script = script_rate_per_s(port, lambda: (analyser.write("INIT;*WAI"), analyser.query("FETC?")))
    settings = MeterSettings(
        resource=resource, setup="INIT:CONT OFF", each_reading="INIT;*WAI", query="FETC?"
    )
    with BoardSurface(BoardSettings(port=port)) as surface, open_meter(settings) as meter:
        bench = Bench(surface, meter)
        rate = rate_per_s(lambda pattern: (bench.set_pattern(pattern), bench.read_dbm()), 200)
    print(f"whole readings: {rate:.1f} a second, {rate / script:.1f}x the script's {script:.1f}")


def main() -> None:
    print(f"{'link':<6}{'read-back':<11}{'patterns/s':>11}{'limit':>8}{'of limit':>10}{'vs script':>11}")
    with tempfile.TemporaryDirectory() as folder:
        links = {"pty": ("--link", str(Path(folder) / "ris")), "TCP": ("--tcp", "0")}
        for name, where in list(links.items())[sys.platform == "win32" :]:
            with emulated_bench(*where) as (port, _):
                script = script_rate_per_s(port)
                for read_back in (False, True):
                    with open_board(port, read_back=read_back) as board:
                        rate = rate_per_s(board.set_pattern, len(PATTERNS))
                    limit = BAUD / 10 / (SET_BYTES + read_back * READ_BACK_BYTES)
                    print(
                        f"{name:<6}{'yes' if read_back else 'no':<11}{rate:>11.1f}{limit:>8.1f}"
                        f"{rate / limit:>10.1%}{rate / script:>10.1f}x"
                    )
    with emulated_bench("--tcp", "0") as (port, resource):
        compare_readings(port, resource)


if __name__ == "__main__":
    main()
