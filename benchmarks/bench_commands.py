"""Wall time and peak memory of every command, at one size and at ten times that, as a Markdown table.

Each figure is from one new process. Memory is that of the command's largest process. The Python function's
time leaves imports out, as a notebook pays for them once. Name rows to run only those, as in `"uplink plan"`.
"""

import argparse
import contextlib
import os
import shlex
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

from command_cases import CASES, Case, Job
from command_inputs import Lab

PATIENCE_S = 600
MB_PER_UNIT = 1e-6 if sys.platform == "darwin" else 1024e-6
HEADINGS = "Command", "Input", "Seconds", "Growth", "MB", "Growth", "Python function, s"


def finished(command: list[str], job: Job) -> tuple[float, float, str]:
    """The seconds, the MB and the last line of output."""
    with tempfile.TemporaryFile("w+") as errors:
        began_s, last = time.perf_counter(), ""
        process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=errors, text=True, env=os.environ | job.environment
        )
        (watch := threading.Timer(PATIENCE_S, process.kill)).start()
        try:
            for last in process.stdout:
                if job.until and last.startswith(job.until):
                    process.terminate()
            _, status, usage = os.wait4(process.pid, 0)
        finally:
            watch.cancel()
        process.returncode = os.waitstatus_to_exitcode(status)
        if not last.startswith(job.until) if job.until else process.returncode != job.status:
            errors.seek(0)
            raise RuntimeError(f"status {process.returncode}: {errors.read()[-1000:]}{last}")
    return time.perf_counter() - began_s, usage.ru_maxrss * MB_PER_UNIT, last


@contextlib.contextmanager
def prepared(case: Case, lab: Lab, size: int | None):
    """The case's job, in a new folder and with whatever it talks to running."""
    with contextlib.chdir(tempfile.mkdtemp(dir=lab.folder)), lab.stack:
        yield case.job(lab, size)


def measure(case: Case, lab: Lab, size: int | None, with_function: bool) -> tuple[float, float, float | None]:
    with prepared(case, lab, size) as job:
        seconds, mb, _ = finished([*lab.risfleet, *shlex.split(f"{case.command} {job.arguments}")], job)
    if not (job.call and with_function):
        return seconds, mb, None
    with prepared(case, lab, size) as job:
        script = f"import time; from risfleet import *; {job.setup or 'pass'}; began_s = time.perf_counter()"
        script += f"; {job.call}; print(time.perf_counter() - began_s)"
        return seconds, mb, float(finished([sys.executable, "-c", script], job)[2])


def row(case: Case, lab: Lab, with_function: bool) -> list[str]:
    sizes = [case.size, 10 * case.size] if case.size else [None]
    seconds, mb, function_s = zip(*(measure(case, lab, size, with_function) for size in sizes), strict=True)

    def listed(values, style):
        return "" if None in values else ", ".join(format(value, style) for value in values)

    def growth(values):
        return f"{values[1] / values[0]:.1f}×" if case.size else ""

    given = f"{sizes[0]:,} and {sizes[1]:,} {case.what}" if case.size else f"No size: {case.what}"
    figures = listed(seconds, ".2f"), growth(seconds), listed(mb, ".0f"), growth(mb)
    return [f"`{case.command}`", given, *figures, listed(function_s, ".3f")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="how a row starts, as in 'hil' or 'run sites'")
    parser.add_argument("--program", type=os.path.abspath, help="the path of another release's `risfleet`")
    options, failed = parser.parse_args(), False
    cases = [case for case in CASES if f"{case.command} {case.what}".startswith(tuple(options.rows) or "")]
    if not cases:
        parser.error("no row starts so")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    print(f"| {' | '.join(HEADINGS)} |\n|{' --- |' * len(HEADINGS)}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        lab = Lab(Path(folder), [options.program] if options.program else [sys.executable, "-m", "risfleet"])
        for case in cases:
            try:
                print(f"| {' | '.join(row(case, lab, not options.program))} |", flush=True)
            except (RuntimeError, subprocess.SubprocessError) as error:
                print(f"{case.command}, {case.what}: {error}", file=sys.stderr)
                failed = True
    sys.exit(failed)


if __name__ == "__main__":
    main()
