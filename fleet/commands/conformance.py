"""`risfleet conformance`: test someone else's controller or server."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...support.errors import InputError, RisfleetError
from ...support.text import printable
from . import options
from .hosts import Bind, Connect, Keys, Open, require_keys_or_open

if TYPE_CHECKING:
    from ...hil.board_checks import CheckResult

app = typer.Typer(help="Test a controller or a server against the protocol.", no_args_is_help=True)

Junit = Annotated[Path | None, typer.Option(metavar="FILE", help="Also write JUnit XML.")]
Timeout = Annotated[float, typer.Option(min=0.1, max=86_400, help="The longest wait for any one message.")]


@app.command()
def controller(
    bind: Bind,
    keys: Keys = None,
    is_open: Open = False,
    junit: Junit = None,
    timeout_s: Timeout = 60.0,
    as_json: options.Json = False,
) -> None:
    """Play the server, and test the first controller that connects."""
    if is_open:
        require_keys_or_open(keys, is_open)
    from ..conformance.controller import check_controller

    def listening(url: str) -> None:
        print(f"listening on {url} for a controller", file=sys.stderr, flush=True)

    _report(
        "the controller",
        lambda show: check_controller(
            bind, keys=keys, timeout_s=timeout_s, on_listening=listening, on_result=show
        ),
        junit,
        as_json,
    )


@app.command()
def server(
    scenario: options.ScenarioArgument,
    connect: Connect,
    keys: Keys = None,
    junit: Junit = None,
    timeout_s: Timeout = 60.0,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Play every site of SCENARIO, and test a server just started for it. This uses up its run."""
    from ..conformance.server import check_server

    chosen = options.chosen_scenario(scenario, assignments)
    _report(
        "the server",
        lambda show: check_server(chosen, connect, keys=keys, timeout_s=timeout_s, on_result=show),
        junit,
        as_json,
    )


def _report(
    subject: str,
    check: Callable[[Callable[["CheckResult"], None]], list["CheckResult"]],
    junit: Path | None,
    as_json: bool,
) -> None:
    from dataclasses import asdict

    from ...hil.junit import write_junit

    def show(result: "CheckResult") -> None:
        if not as_json:
            print(f"{result.outcome:<8}{result.name:<20}{printable(result.detail)}", flush=True)

    if junit and not junit.absolute().parent.is_dir():
        raise InputError(f"--junit {junit}: the folder {junit.parent} does not exist")
    results = check(show)
    failed = [result.name for result in results if result.outcome == "failed"]
    if junit:
        write_junit(junit, subject, results, "risfleet.conformance")
    if as_json:
        print(json.dumps({"passed": not failed, "checks": [asdict(result) for result in results]}))
    if failed:
        raise RisfleetError(f"{subject} failed: {', '.join(failed)}")
