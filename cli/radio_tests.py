"""`risfleet hil test` and `hil diagnose`: whether a board works, by its own word and by radio."""

import json
import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..support.errors import HardwareError, InputError, printable
from .checks import Junit, report_checks
from .options import (
    Assignments,
    Baud,
    BenchScenario,
    Json,
    OutFolder,
    RealSite,
    chosen_changes,
    chosen_scenario,
)

if TYPE_CHECKING:
    from ..support.checks import CheckResult

    type Checks = Callable[[Callable[[CheckResult], None]], list[CheckResult]]

app = typer.Typer()

Readings = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="The most for a diagnosis; by default 8 an element.")
]


@app.command("test")
def check(
    scenario: Annotated[
        str | None, typer.Argument(metavar="[SCENARIO]", help="Also test its site by radio.")
    ] = None,
    port: Annotated[str | None, typer.Option("--port", metavar="PORT", help="The board's port.")] = None,
    driver: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="opensourceris (default), openris, smp, or FILE.py:CLASS."),
    ] = None,
    baud: Baud = None,
    junit: Junit = None,
    max_latency_ms: Annotated[float, typer.Option(min=0, help="The limit for a pattern's median.")] = 100.0,
    site: RealSite = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default SITE.baseline.json, beside the scenario.")
    ] = None,
    save_baseline: Annotated[bool, typer.Option("--save-baseline", help="Store how things are now.")] = False,
    tolerance_db: Annotated[
        float | None, typer.Option(min=0, max=100, help="For the gain and each beam; 1 by default.")
    ] = None,
    readings: Readings = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Check a board and, with a scenario, its elements, gain and beams. Its pattern is put back.

    The board's own checks are these. identity: it answers, and alike twice. read-back: no uniform or random
    pattern reads back wrongly three times in a row. walking bits: each bit of each element can be set and
    cleared by itself. junk: binary bytes, half a command and an overlong line neither change the pattern nor
    silence the board. latency: the median pattern is within the limit. link: at most a tenth of the patterns
    need a retry. restore: the first pattern can be set again.

    Nothing is stored on the board. If it has no read-back, the checks that need one are skipped, and every
    element is left in state 0. The exit status is 1 if a check fails.
    """
    from ..support.checks import CheckResult, write_junit

    run: Checks
    if scenario is None:
        if port is None:
            raise InputError("give --port PORT to test a board, or a SCENARIO to test it by radio too")
        if any((site, baseline, save_baseline, tolerance_db is not None, readings, assignments)):
            raise InputError("the options of the radio test need a SCENARIO")
        subject, run = port, partial(_check_board, port, driver or "opensourceris", baud, max_latency_ms)
    else:
        from ..fleet.bench.hardware import bench_conditions, open_bench, real_site
        from ..fleet.bench.radio_test import RadioTest, baseline_path
        from ..fleet.scenario_files import load_scenario
        from ..hil.radio_checks import TOLERANCE_DB

        subject = real_site(chosen_scenario(scenario, assignments), site).name
        given = {"port": port, "driver": driver, "baud": baud}
        changes = {f"site.{subject}.board.{key}": value for key, value in given.items() if value}
        chosen = load_scenario(scenario, chosen_changes(assignments, None) | changes).site_named(subject)
        test = RadioTest(
            chosen,
            baseline or baseline_path(scenario, chosen),
            save=save_baseline,
            tolerance_db=TOLERANCE_DB if tolerance_db is None else tolerance_db,
            readings=readings,
        )

        def run(show: Callable[[CheckResult], None]) -> list[CheckResult]:
            with open_bench(chosen) as bench:
                return test.run(bench, max_latency_ms, show, bench_conditions(chosen, bench))

    def run_or_report(show: Callable[[CheckResult], None]) -> list[CheckResult]:
        try:
            # What the user's own driver or meter prints must not get into the JSON.
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                return run(show)
        except HardwareError as error:
            if junit:
                write_junit(junit, subject, [CheckResult("identity", "failed", str(error))])
            raise

    report_checks(run_or_report, subject, "risfleet.hil", junit, as_json)


def _check_board(
    port: str, driver: str, baud: int | None, max_latency_ms: float, show: Callable[[CheckResult], None]
) -> list[CheckResult]:
    from ..hil.board_checks import check_board
    from ..hil.drivers import open_board

    with open_board(port, driver, baud=baud, patience_s=5.0) as board:
        return check_board(board, max_latency_ms, show)


@app.command()
def diagnose(
    scenario: BenchScenario,
    site: RealSite = None,
    readings: Readings = None,
    save: Annotated[bool, typer.Option("--save", help="Keep the result as the site's calibration.")] = False,
    out: OutFolder = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Find dead elements, and each one's gain and phase, from power readings. Keep the receiver still.

    It takes up to 8 readings an element and at least 1,024 by default, and fewer if the signal is strong.
    Readings times elements may be 50 million, so the default allows 2,500 elements. The exit status is 1 if
    an element is dead or there is no answer.

    --json has `dead` and `unclear`, as indices row by row from 0; an unclear element lies in a null of the
    room, or looks weak but not surely dead. `failed_groups` names rows, columns, tiles and registers.
    `gain_db` and `phase_deg` hold each element against a flawless one, with `phase_sign_known`. `separation`
    is the standard deviations between a dead and a working element, of which an answer needs 3.5. It also has
    `readings`, `passed`, `verdict`, and `problem`, which is null or says why there is no answer.
    """
    from ..fleet.bench.diagnosis import CountingMeter, calibration_path, diagnose_site, diagnosis_strategy
    from ..fleet.bench.hardware import bench_conditions, open_bench, pattern_kept, real_site
    from ..fleet.run_folder import output_folder
    from ..hil.findings import LEGEND, element_map
    from ..support.files import check_output, make_folder, write_atomically
    from .progress import progress_bar

    chosen = real_site(chosen_scenario(scenario, assignments), site)
    most = diagnosis_strategy(chosen, readings).readings
    if save:
        calibration_path(chosen)
    with output_folder(out, f"{chosen.name}-diagnosis") as folder:
        check_output(folder / "report.html", "a diagnosis", (folder / "diagnosis.json").is_file)
        make_folder(folder)
        with redirect_stdout(sys.stderr), ExitStack() as stack:
            bench = stack.enter_context(open_bench(chosen))
            stack.enter_context(pattern_kept(bench))
            show = stack.enter_context(progress_bar("readings"))
            meter = CountingMeter(bench, lambda done: show(done, most))
            result = diagnose_site(chosen, bench, meter, readings, bench_conditions(chosen, bench))
        write_atomically(report := folder / "report.html", result.report_html())
        saved = result.save_calibration() if save and not result.found.problem else None
        values = result.as_json() | {"report": str(report), "calibration": saved and str(saved)}
        stored = values | {"conditions": result.conditions}
        write_atomically(folder / "diagnosis.json", json.dumps(stored).encode())
    if as_json:
        print(json.dumps(values))
    else:
        if not result.found.problem:
            print(f"{element_map(result.found)}\n\n{LEGEND}\n")
        lines = [f"{result.found.readings:,} readings; {result}", *result.notes, f"Report: {report}"]
        if save:
            lines.append(f"Calibration: {saved}" if saved else "No calibration was saved.")
        print("\n".join(map(printable, lines)))
    if not result.passed:
        raise typer.Exit(1)
