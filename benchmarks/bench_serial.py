"""Patterns a second through the OpenSourceRIS driver at an emulated 115200 baud, against the line's limit.

The emulator runs in a process of its own. With one command in flight, the limit is the time that the
bytes of each command and its reply spend on the line. The alternative is what bench scripts do: write
the pattern, sleep 50 ms (the shortest such sleep that we found), and read the reply.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import serial

from risfleet.hil.drivers import open_board
from risfleet.support.arrays import States

BAUD = 115_200
SET_BYTES, READ_BACK_BYTES = 68 + 4, 9 + 68
SCRIPT_SLEEP_S = 0.05
PATTERNS = np.random.default_rng(0).integers(2, size=(400, 256), dtype=np.uint8)


@contextmanager
def emulated_board(*where: str) -> Iterator[str]:
    command = [sys.executable, "-m", "risfleet.fleet", "board", "sim", "opensourceris", f"--baud={BAUD}"]
    with subprocess.Popen([*command, *where], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(iter(process.stdout or ())).removeprefix("ready ").strip()
        finally:
            process.terminate()


def rate_per_s(set_pattern: Callable[[States], object], count: int) -> float:
    started = time.perf_counter()
    for pattern in PATTERNS[:count]:
        set_pattern(pattern)
    return count / (time.perf_counter() - started)


def script_rate_per_s(port: str) -> float:
    with serial.serial_for_url(port, BAUD, timeout=1) as line:

        def write_and_sleep(pattern: States) -> None:
            line.write(b"!0x%s\n" % np.packbits(pattern).tobytes().hex().encode())
            time.sleep(SCRIPT_SLEEP_S)
            line.readline()

        return rate_per_s(write_and_sleep, 40)


def main() -> None:
    print(f"{'link':<6}{'read-back':<11}{'patterns/s':>11}{'limit':>8}{'of limit':>10}{'vs script':>11}")
    with tempfile.TemporaryDirectory() as folder:
        links = {"pty": ("--link", str(Path(folder) / "ris")), "TCP": ("--tcp", "0")}
        for name, where in list(links.items())[sys.platform == "win32" :]:
            with emulated_board(*where) as port:
                script = script_rate_per_s(port)
                for read_back in (False, True):
                    with open_board(port, read_back=read_back) as board:
                        rate = rate_per_s(board.set_pattern, len(PATTERNS))
                    limit = BAUD / 10 / (SET_BYTES + read_back * READ_BACK_BYTES)
                    print(
                        f"{name:<6}{'yes' if read_back else 'no':<11}{rate:>11.1f}{limit:>8.1f}"
                        f"{rate / limit:>10.1%}{rate / script:>10.1f}x"
                    )


if __name__ == "__main__":
    main()
