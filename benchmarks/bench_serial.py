"""Patterns a second through the OpenSourceRIS driver at an emulated 115200 baud, against the line's limit.

The emulator runs in a process of its own. With one command in flight, the limit is the time that the
bytes of each command and its reply spend on the line. The alternative is what bench scripts do: write
the pattern, sleep 50 ms (the shortest such sleep that we found), and read the reply.

The last line times whole readings (pattern, SCPI trigger and query, read-back) against the same script
with plain PyVISA calls. The emulated meter itself takes no time, as no real one does.
"""

import time
from collections.abc import Callable

import numpy as np
import pyvisa
import serial
from emulated_board import BAUD, LINE_BYTES_PER_S, emulated_board

from risfleet.hil.bench import Bench
from risfleet.hil.drivers import open_board
from risfleet.hil.meters import open_meter
from risfleet.hil.settings import BoardSettings, MeterSettings
from risfleet.hil.surface import BoardSurface
from risfleet.support.arrays import States

SET_BYTES, READ_BACK_BYTES = 68 + 4, 9 + 68
SCRIPT_SLEEP_S = 0.05
PATTERNS = np.random.default_rng(0).integers(2, size=(400, 256), dtype=np.uint8)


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


def reading_rates_per_s(port: str, resource: str) -> tuple[float, float]:
    """Ours, and the script's."""
    manager = pyvisa.ResourceManager("@py")
    with manager.open_resource(resource, read_termination="\n", write_termination="\n") as analyser:
        script = script_rate_per_s(port, lambda: (analyser.write("INIT;*WAI"), analyser.query("FETC?")))
    settings = MeterSettings(
        resource=resource, setup="INIT:CONT OFF", each_reading="INIT;*WAI", query="FETC?"
    )
    with BoardSurface(BoardSettings(port=port)) as surface, open_meter(settings) as meter:
        bench = Bench(surface, meter)
        rate = rate_per_s(lambda pattern: (bench.set_pattern(pattern), bench.read_dbm()), 200)
    return rate, script


def main() -> None:
    print("| | A second | Of the line's limit | The script | Against the script |")
    print("| --- | --- | --- | --- | --- |")

    def show(name: str, rate: float, script: float, line_bytes: int) -> None:
        share = rate * line_bytes / LINE_BYTES_PER_S
        print(f"| {name} | {rate:.0f} | {share:.0%} | {script:.1f} | {rate / script:.1f}× |", flush=True)

    with emulated_board("opensourceris", meter=True) as (port, resource):
        script = script_rate_per_s(port)
        for read_back in (False, True):
            with open_board(port, read_back=read_back) as board:
                rate = rate_per_s(board.set_pattern, len(PATTERNS))
            name = f"Patterns, {'with' if read_back else 'without'} read-back"
            show(name, rate, script, SET_BYTES + read_back * READ_BACK_BYTES)
        rates = reading_rates_per_s(port, resource)
        show("Whole readings, from a meter that takes no time", *rates, SET_BYTES + READ_BACK_BYTES)


if __name__ == "__main__":
    main()
