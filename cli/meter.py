"""`risfleet meter`: try a power meter."""

import json
import sys
import time
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from .options import Assignments, Json, RealSite, chosen_scenario

app = typer.Typer(help="Try a power meter.", no_args_is_help=True)

Commands = Annotated[list[str] | None, typer.Option(metavar="SCPI", help="May be given several times.")]


@app.command()
def read(
    scenario: Annotated[
        str | None, typer.Argument(metavar="[SCENARIO]", help="A file whose [site.meter] to use.")
    ] = None,
    site: RealSite = None,
    assignments: Assignments = None,
    resource: Annotated[str | None, typer.Option(metavar="VISA", help="TCPIP::HOST::5025::SOCKET")] = None,
    setup: Commands = None,
    each_reading: Commands = None,
    query: Annotated[str | None, typer.Option(metavar="SCPI", help="Returns a value or a trace.")] = None,
    function: Annotated[str | None, typer.Option(metavar="FILE.py:NAME", help="Instead of SCPI.")] = None,
    unit: Annotated[str | None, typer.Option(metavar="dBm|mW|W", help="What the meter returns.")] = None,
    settle_s: Annotated[float | None, typer.Option(help="The wait before a reading.")] = None,
    averages: Annotated[int | None, typer.Option(help="Values averaged for a reading.")] = None,
    timeout_s: Annotated[float | None, typer.Option(help="The longest wait for an answer.")] = None,
    baud: Annotated[int | None, typer.Option(help="For a serial resource; 9600 by default.")] = None,
    line_ending: Annotated[str | None, typer.Option(metavar="lf|crlf|cr", help="Ends each command.")] = None,
    count: Annotated[int, typer.Option(min=1, help="How many readings to take.")] = 1,
    as_json: Json = False,
) -> None:
    """Read a scenario's meter, or one that the options describe. Options overrule the scenario."""
    from ..hil.meters import open_meter
    from ..hil.settings import MeterSettings
    from ..support.errors import InputError

    values: dict[str, Any] = {}
    if scenario is not None:
        from ..fleet.bench.hardware import real_site

        settings = real_site(chosen_scenario(scenario, assignments), site).settings
        if settings.meter is None:
            raise InputError(f"site {settings.name} needs a [site.meter]")
        # A meter of the other kind takes the place of the scenario's, and keeps only its timing.
        other_kind = function if settings.meter.resource else resource
        values = settings.meter.model_dump(include={"settle_s", "averages"} if other_kind else None)
    elif site or assignments:
        raise InputError("--site and --set need a SCENARIO")
    elif not (resource or function):
        raise InputError("give a SCENARIO, or --resource and --query, or --function")
    source = {"resource": resource, "function": function, "query": query, "unit": unit}
    serial = {"baud": baud, "line_ending": line_ending}
    timing = {"settle_s": settle_s, "averages": averages, "timeout_s": timeout_s}
    options = source | serial | timing | {"setup": setup or None, "each_reading": each_reading or None}
    values |= {key: value for key, value in options.items() if value is not None}

    readings_dbm, times_s = [], []
    chosen = MeterSettings.parse(values, "meter")
    with redirect_stdout(sys.stderr if as_json else sys.stdout), open_meter(chosen) as meter:
        for _ in range(count):
            started = time.perf_counter()
            readings_dbm.append(meter.read_dbm())
            times_s.append(time.perf_counter() - started)
            if not as_json:
                print(f"{readings_dbm[-1]:.2f} dBm in {1000 * times_s[-1]:.1f} ms", flush=True)
    if as_json:
        print(json.dumps({"power_dbm": readings_dbm, "seconds": times_s}))
