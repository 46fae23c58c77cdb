"""`risfleet conformance`: test someone else's controller or server."""

import sys
from typing import Annotated

import typer

from . import options
from .checks import Junit, report_checks
from .hosts import Bind, Connect, Keys, Open, require_keys_or_open

_GROUP = "risfleet.conformance"

app = typer.Typer(help="Test a controller or a server against the protocol.", no_args_is_help=True)

Timeout = Annotated[float, typer.Option(min=0.1, max=86_400, help="The longest wait for any one message.")]
Live = Annotated[bool, typer.Option("--live", help="Test the messages of an operating fleet instead.")]


@app.command()
def controller(
    bind: Bind,
    keys: Keys = None,
    is_open: Open = False,
    live: Live = False,
    junit: Junit = None,
    timeout_s: Timeout = 60.0,
    as_json: options.Json = False,
) -> None:
    """Play the server, and test the first controller that connects.

    It checks joining; every request; the loss, steps and dual at zero weights, which are known for any data;
    repeatability; learning; malformed requests; a restarted server; heartbeats, if any work takes 10 s; and
    stopping. With `--live`: health, orders that it must not follow, and steering through the server's loss.
    The exit status is 1 if a check fails.
    """
    if is_open:
        require_keys_or_open(keys, is_open)
    from ..fleet.conformance.controller import check_controller
    from ..live.controller_conformance import check_live_controller

    def listening(url: str) -> None:
        print(f"listening on {url} for a controller", file=sys.stderr, flush=True)

    report_checks(
        lambda show: (check_live_controller if live else check_controller)(
            bind, keys=keys, timeout_s=timeout_s, on_listening=listening, on_result=show
        ),
        "the controller",
        _GROUP,
        junit,
        as_json,
    )


@app.command()
def server(
    scenario: options.ScenarioArgument,
    connect: Connect,
    keys: Keys = None,
    live: Live = False,
    junit: Junit = None,
    timeout_s: Timeout = 60.0,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Play every site of SCENARIO, and test a server just started for it. This uses up its run.

    It checks joining and rejoining; malformed messages; another version; unknown sites; unknown and borrowed
    keys; sites that do not fit; that bad, stale and repeated updates leave the model as it was; pings; and
    the end of a run. The run needs at least 50 rounds. With `--live`: orders, figures, and that a model
    which fails at the first site reaches no other. The exit status is 1 if a check fails.
    """
    from ..fleet.conformance.server import check_server
    from ..live.server_conformance import check_live_server

    chosen = options.chosen_scenario(scenario, assignments)
    report_checks(
        lambda show: (check_live_server if live else check_server)(
            chosen, connect, keys=keys, timeout_s=timeout_s, on_result=show
        ),
        "the server",
        _GROUP,
        junit,
        as_json,
    )
