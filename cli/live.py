"""`risfleet live`, and what `serve --live` shares with it."""

import json
import logging
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..support.errors import InputError, Interrupted, printable
from . import options

if TYPE_CHECKING:
    from ..live.launch import Operation
    from ..live.messages import Health
    from ..live.supervisor import Event

app = typer.Typer()

Duration = Annotated[float | None, typer.Option(metavar="S", help="End after this long. Default: at Ctrl-C.")]
PagePort = Annotated[
    int | None,
    typer.Option("--port", metavar="P", min=0, max=65535, help="The page's port; 0 for any. Default: 8642."),
]
PageHost = Annotated[
    str,
    typer.Option("--host", metavar="ADDRESS", help="The page's address. With 0.0.0.0, others can read it."),
]
HostNames = Annotated[
    list[str] | None,
    typer.Option("--host-name", metavar="NAME", help="A further name that browsers know this machine by."),
]


@app.command()
def live(
    scenario: Annotated[str, typer.Argument(metavar="[SCENARIO]", help=options.SCENARIO_HELP)] = "atrium",
    models: Annotated[Path | None, typer.Option(metavar="RUN", help="Start with this run's models.")] = None,
    duration_s: Duration = None,
    fast: Annotated[bool, typer.Option("--fast", help="Run simulated sites on a simulated clock.")] = False,
    seed: options.Seed = None,
    port: PagePort = None,
    host: PageHost = "127.0.0.1",
    host_names: HostNames = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Default: runs/SCENARIO-live-N.")] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the models and logs in --out.")
    ] = False,
    processes: Annotated[
        int | None, typer.Option(metavar="P", min=1, help="Processes for the simulated sites.")
    ] = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Operate a fleet: hold every link, raise alarms, learn, and show it all on a web page.

    With --fast the clock stands still while the fleet trains, and the same seed gives the same figures. If
    port 8642 is taken, the page gets another. Simulated sites have a process each up to 16, or with --fast
    one for each core, and real sites always have their own. No process outlives the command.
    """
    from ..fleet.run_folder import output_folder
    from ..live.launch import live as operate

    if resume and out is None:
        raise InputError("--resume needs the fleet's folder as --out")
    chosen = options.chosen_scenario(scenario, assignments, seed)
    operation = chosen_operation(scenario, duration_s, resume, host, port, host_names)
    with output_folder(out, f"{operation.name}-live") as folder:
        show_operation(
            lambda: operate(chosen, folder, operation, models=models, fast=fast, processes=processes),
            operation,
            folder,
            as_json,
        )


def chosen_operation(
    scenario: str,
    duration_s: float | None,
    resume: bool,
    host: str,
    port: int | None,
    names: list[str] | None,
) -> Operation:
    from ..live.launch import Operation

    def tell(text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    def show_event(event: Event) -> None:
        tell(f"{event.time_s:8.1f} s  {event.site or 'fleet'}: {event.text}")

    return Operation(
        Path(scenario).stem,
        duration_s,
        resume,
        host,
        port,
        names or (),
        lambda link: tell(f"The fleet's page is at {link}"),
        show_event,
    )


def show_operation(
    operate: Callable[[], dict[str, Any]], operation: Operation, folder: Path, as_json: bool
) -> None:
    """Ctrl-C is the usual way to end. It is a failure only if it cuts a stated duration short."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from ..reports.live_report import SITE_HEADINGS, site_row

    logging.basicConfig(format="%(message)s")
    try:
        summary = operate()
    except KeyboardInterrupt:
        raise Interrupted("interrupted") from None
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        table = Table(*SITE_HEADINGS, box=None, pad_edge=False)
        for column in table.columns[2:]:
            column.justify = "right"
        for site in summary["sites"]:
            table.add_row(*(Text(printable(cell)) for cell in site_row(site)))
        Console(width=None if sys.stdout.isatty() else 120).print(table)
        print(f"The figures are in {folder}; open {folder / 'report.html'}")
    if summary["interrupted"] and operation.duration_s:
        raise Interrupted(f"interrupted after {summary['duration_s']:.0f} s")


def show_healths(healths: Iterable[Health], as_json: bool) -> None:
    """A line each second with the pattern held, and on stderr each alarm and change of model."""
    log, readings, told = logging.getLogger("risfleet"), 0, dict[str, str]()
    for beat, health in enumerate(healths):
        notes = {alarm.kind.replace("_", " "): alarm.text for alarm in health.alarms}
        for kind in sorted(notes.keys() ^ (told.keys() - {"model"})):
            log.warning("%s: %s", kind, printable(notes.get(kind, "cleared")))
        if health.trial and notes.setdefault("model", health.trial.text) != told.get("model"):
            log.warning("site %s %s", health.site, printable(health.trial.text))
        told = notes
        if beat % 2 == 0 or health.power_dbm is None:
            continue
        taken, readings = health.readings - readings, health.readings
        if as_json:
            line = {"pattern": health.pattern, "power_dbm": health.power_dbm, "readings": taken}
            more = {"model": health.model, "alarms": [alarm.kind for alarm in health.alarms]}
            print(json.dumps(line | more), flush=True)
        else:
            print(
                printable(f"pattern {health.pattern}: {health.power_dbm:.2f} dBm, {taken} readings"),
                flush=True,
            )
