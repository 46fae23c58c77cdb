"""An emulated board in a process of its own, for the benchmarks that need one."""

import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

RISFLEET = [sys.executable, "-m", "risfleet"]
BAUD = 115_200
LINE_BYTES_PER_S = BAUD / 10


@contextmanager
def emulated_board(kind, baud=BAUD, meter=False):
    """The board's port, a pty where there are any, and then the meter's resource if it has one."""
    with tempfile.TemporaryDirectory() as folder:
        where = "--tcp=0" if sys.platform == "win32" else f"--link={Path(folder, 'ris')}"
        command = [*RISFLEET, "board", "sim", kind, where, f"--baud={baud}", *["--meter=0"] * meter]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield [process.stdout.readline().strip().split(" ", 1)[1] for _ in range(1 + meter)]
            finally:
                process.terminate()
