"""`risfleet hil`: test a board, record sweeps, or steer in closed loop."""

import json
from pathlib import Path
from typing import Annotated

import typer

from .board import AsJson, Driver, Port

app = typer.Typer(help="Test a board, record sweeps, or steer in closed loop.", no_args_is_help=True)


@app.command("test")
def check(
    port: Port,
    driver: Driver = "opensourceris",
    junit: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")] = None,
    max_latency_ms: Annotated[float, typer.Option(min=0, help="The limit for a pattern's median.")] = 100.0,
    as_json: AsJson = False,
) -> None:
    """Check a board's identity, read-back, bits, recovery from junk and latency. Its pattern is put back."""
    from dataclasses import asdict

    from ...hil.board_checks import CheckResult, check_board
    from ...hil.drivers import open_board
    from ...hil.errors import HardwareError
    from ...hil.junit import write_junit
    from ...support.errors import InputError

    def show(result: CheckResult) -> None:
        if not as_json:
            print(f"{result.outcome:<8}{result.name:<14}{result.detail}", flush=True)

    if junit and not junit.absolute().parent.is_dir():
        raise InputError(f"--junit {junit}: the folder {junit.parent} does not exist")
    try:
        board = open_board(port, driver, patience_s=5.0)
    except HardwareError as error:
        if junit:
            write_junit(junit, port, [CheckResult("identity", "failed", str(error))])
        raise
    with board:
        results = check_board(board, max_latency_ms, show)
    failed = [result.name for result in results if result.outcome == "failed"]
    if junit:
        write_junit(junit, port, results)
    if as_json:
        print(json.dumps({"passed": not failed, "checks": [asdict(result) for result in results]}))
    if failed:
        raise HardwareError(f"{port} failed: {', '.join(failed)}")
