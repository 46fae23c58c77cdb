"""`risfleet serve`, `controller`, `keys` and `status`: a fleet on several hosts."""

import json
import logging
import math
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from ..support.errors import InputError, Interrupted
from . import live, options
from .run import show_run

app = typer.Typer()

Bind = Annotated[str, typer.Option(metavar="URL", help="Where to listen, such as tcp://0.0.0.0:5555.")]
Connect = Annotated[str, typer.Option(metavar="URL", help="The server, such as tcp://HOST:5555.")]
Keys = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder that `risfleet keys` made.")]
Open = Annotated[bool, typer.Option("--open", help="Use no keys. For loopback and ipc only.")]


def require_keys_or_open(keys: Path | None, is_open: bool) -> None:
    if (keys is None) != is_open:
        raise InputError("give either --keys DIR, from `risfleet keys`, or --open for this machine alone")


@app.command()
def serve(
    scenario: options.ScenarioArgument,
    bind: Bind,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")],
    keys: Keys = None,
    is_open: Open = False,
    algorithm: options.Algorithm = None,
    recipe: options.Recipe = None,
    rounds: options.Rounds = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    resume: options.Resume = False,
    is_live: Annotated[
        bool, typer.Option("--live", help="Operate, as `live` does: show a page, and train when a site asks.")
    ] = False,
    duration_s: live.Duration = None,
    port: live.PagePort = None,
    host: live.PageHost = "127.0.0.1",
    host_names: live.HostNames = None,
    as_json: options.Json = False,
) -> None:
    """Be the parameter server for controllers that run elsewhere. It needs no site's data.

    With --live the server runs until it is stopped, and trains when a site or the page asks.

    On a finished folder, --resume adds the sites that were missing at the end and are now there, and replaces
    no result. It also works on an empty folder. One folder takes one server at a time.
    """
    require_keys_or_open(keys, is_open)
    from ..fleet.hosts.serve import serve as serve_fleet

    chosen = options.chosen_scenario(
        scenario, assignments, seed, algorithm=algorithm, recipe=recipe, rounds=rounds
    )
    logging.getLogger("risfleet").setLevel(logging.INFO)
    if is_live:
        from ..live.launch import serve_live

        operation = live.chosen_operation(scenario, duration_s, resume, host, port, host_names)
        live.show_operation(
            lambda: serve_live(chosen, bind, out, operation, keys=keys), operation, out, as_json
        )
        return
    if (duration_s, port, host, host_names or None) != (None, None, "127.0.0.1", None):
        raise InputError(
            "--duration-s, --port, --host and --host-name need --live; the server's port is in --bind"
        )
    show_run(
        chosen,
        out,
        as_json,
        lambda observer: serve_fleet(chosen, bind, out, keys=keys, resume=resume, observer=observer),
    )


@app.command()
def controller(
    scenario: options.ScenarioArgument,
    site: options.Site,
    connect: Connect,
    keys: Keys = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the site's model here.")] = None,
    steer: Annotated[
        bool, typer.Option("--steer", help="Also hold the link, without end, with or without the server.")
    ] = False,
    pause_s: Annotated[
        float | None,
        typer.Option(
            min=0, max=86_400, help="In place of tracking, let the model search after each such wait."
        ),
    ] = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print each decision as a line of JSON.")] = False,
) -> None:
    """Be one site's controller. It needs that site's data and key alone.

    Without --steer it takes part in one run, saves NAME.onnx in --out and exits. Under `serve --live` it
    waits for the next training, and takes its model outside the rollout.

    With --steer it prints its pattern each second, logs to log/NAME.csv in --out, and never exits by itself.
    A second process takes part in each run that the server holds, with the data as it then is. Under a server
    without --live, a model that passes the site's trial goes live at once. A site with no board steers its
    simulation. With --pause-s as well, it sends no health, keeps no log and raises no alarm.
    """
    from ..fleet.hosts.remote_site import steer_and_take_part, take_part

    chosen = options.chosen_scenario(scenario, assignments, seed)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("risfleet").setLevel(logging.INFO)
    try:
        if not steer:
            take_part(chosen, site, connect, keys=keys, out=out)
            logging.getLogger("risfleet").info("the run has finished")
            return
        if pause_s is None:
            from ..live.site_host import operate_site

            with closing(operate_site(chosen, site, connect, keys=keys, out=out)) as healths:
                live.show_healths(healths, as_json)
            return
        with closing(
            steer_and_take_part(chosen, site, connect, keys=keys, out=out, pause_s=pause_s)
        ) as steps:
            for model, decision in steps:
                name, power_dbm = model.card.pattern_names[decision.pattern or 0], decision.power_dbm
                if as_json:
                    read = None if math.isnan(power_dbm) else power_dbm
                    line = json.dumps({"pattern": name, "power_dbm": read, "readings": decision.readings})
                else:
                    line = f"pattern {name}: {power_dbm:.2f} dBm, {decision.readings} readings"
                print(line, flush=True)
    except KeyboardInterrupt:
        raise Interrupted("interrupted") from None


@app.command()
def rollback(
    models: Annotated[Path, typer.Argument(metavar="DIR", help="The controller's --out.")],
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if DIR holds several.")] = None,
    as_json: options.Json = False,
) -> None:
    """Take a controller back to its previous model, even while it runs. Doing it again undoes it.

    A running controller follows at its next decision, as it does if you copy a run's sites/NAME.onnx over its
    model.
    """
    from ..controller.kept_models import roll_back

    name = roll_back(models, site)
    print(
        json.dumps({"format": 1, "site": name}) if as_json else f"Site {name} is back on its previous model."
    )


@app.command()
def keys(
    scenario: options.ScenarioArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Keys that are already there are kept.")] = Path(
        "keys"
    ),
    assignments: options.Assignments = None,
) -> None:
    """Make CURVE keys for the server, for `status` and for each site."""
    from ..ps.keys import make_keys

    made = make_keys(out, options.chosen_scenario(scenario, assignments).names)
    print(f"Made {len(made):,} key pairs in {out}." if made else f"{out} already has every key.")
    print("A controller's host needs two of the files: server.key and its own site-NAME.key_secret.")


@app.command()
def status(
    connect: Annotated[
        str | None,
        typer.Option(
            metavar="URL", help="A server, such as tcp://HOST:5555, or a page. Default: that of `live`."
        ),
    ] = None,
    keys: Keys = None,
    timeout_s: Annotated[float, typer.Option(min=0.1, max=3600, help="How long to wait.")] = 5.0,
    as_json: options.Json = False,
) -> None:
    """Show a running fleet: each site's part in the training or, if it operates, its link and alarms."""
    from ..fleet.hosts.status import fleet_status, status_text
    from ..live.messages import OPERATING
    from ..live.status import DEFAULT_PAGE, figures_text, is_page, live_figures

    url = connect or DEFAULT_PAGE
    report = None if is_page(url) else fleet_status(url, keys=keys, timeout_s=timeout_s)
    if report is None or report.phase.startswith(OPERATING):
        figures = live_figures(url, keys=keys, timeout_s=timeout_s)
        print(json.dumps(figures) if as_json else figures_text(figures))
    elif as_json:
        print(json.dumps({"format": 1, **report.model_dump(exclude={"kind"})}))
    else:
        print(status_text(report))
