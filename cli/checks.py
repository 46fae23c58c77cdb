"""How a command that runs checks shows them: a line for each, JSON, JUnit XML and the exit status."""

import json
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..support.errors import InputError, RisfleetError, printable

if TYPE_CHECKING:
    from ..support.checks import CheckResult

Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")]


def report_checks(
    check: Callable[[Callable[[CheckResult], None]], list[CheckResult]],
    subject: str,
    group: str,
    junit: Path | None,
    as_json: bool,
) -> None:
    """`check` is given a function to call with each result. `group` is JUnit's class name."""
    from ..support.checks import check_junit_name, write_junit

    def show(result: CheckResult) -> None:
        if not as_json:
            print(f"{result.outcome:<8}{result.name:<20}{printable(result.detail)}", flush=True)

    if junit and not junit.absolute().parent.is_dir():
        raise InputError(f"--junit {junit}: the folder {junit.parent} does not exist")
    if junit:
        check_junit_name(junit)
    results = check(show)
    failed = [result.name for result in results if result.outcome == "failed"]
    if junit:
        write_junit(junit, subject, results, group)
    if as_json:
        print(json.dumps({"passed": not failed, "checks": [asdict(result) for result in results]}))
    if failed:
        raise RisfleetError(f"{subject} failed: {', '.join(failed)}")
