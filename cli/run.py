"""`risfleet run`, `init` and `dataset`."""

import json
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ..support.errors import InputError, Interrupted
from . import options

if TYPE_CHECKING:
    from ..fleet.scenario import Scenario
    from ..fleet.summary import Summary
    from ..ps.training import Observer

app = typer.Typer()


@app.command()
def run(
    scenario: Annotated[str | None, typer.Argument(metavar="[SCENARIO]", help=options.SCENARIO_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run's folder. Default: runs/SCENARIO-N.")
    ] = None,
    algorithm: options.Algorithm = None,
    recipe: options.Recipe = None,
    rounds: options.Rounds = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    processes: Annotated[
        int | None, typer.Option(metavar="P", min=1, help="Processes for the controllers.")
    ] = None,
    resume: options.Resume = False,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
) -> None:
    """Train a fleet on this machine, export its models and test them.

    On one kind of machine, the same seed gives a byte-identical model.onnx, whatever --processes is. By
    default there is a process for each core and at least four, but no more than there are sites. They are
    forked on Linux and spawned elsewhere; RISFLEET_START_METHOD=spawn forces the latter.

    The server listens on loopback, and admits only the controllers that it started, each by a password made
    for the run. If a controller dies or falls silent, the run ends and names it, and --resume goes on from
    there. No process outlives the run.
    """
    from ..fleet.run import run as run_fleet
    from ..fleet.run_folder import output_folder

    if resume and out is None:
        raise InputError("--resume needs the run's folder as --out")
    source: str | Path = scenario or options.DEFAULT_SCENARIO
    if resume and out and not scenario and (out / "scenario.toml").is_file():
        source = out / "scenario.toml"
    chosen = options.chosen_scenario(
        source, assignments, seed, algorithm=algorithm, recipe=recipe, rounds=rounds
    )
    with output_folder(out, Path(source).stem) as folder:
        show_run(
            chosen,
            folder,
            as_json,
            lambda observer: run_fleet(
                chosen, folder, processes=processes, resume=resume, cluster=cluster, observer=observer
            ),
        )


def show_run(scenario: Scenario, folder: Path, as_json: bool, train: Callable[[Observer], Summary]) -> None:
    """Show the progress of `train` on stderr, and its result on stdout."""
    from rich.console import Console

    from ..fleet.secure_uplink.summary import check_uploaded
    from .progress import RunProgress
    from .tables import closing_tables

    try:
        with closing(RunProgress(scenario)) as progress:
            summary = train(progress)
    except KeyboardInterrupt:
        begun = (folder / "scenario.toml").exists()
        raise Interrupted("interrupted" + f"; go on with --resume --out {folder}" * begun) from None
    if as_json:
        print(json.dumps(summary, indent=2))
    else:
        console = Console(width=None if sys.stdout.isatty() else 120)
        for table in closing_tables(summary):
            console.print(table)
        print(f"Models and figures are in {folder}; open {folder / 'report.html'}")
    check_uploaded(summary)


@app.command()
def evaluate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file that a run wrote.")],
    scenario: options.ScenarioArgument,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Needed if there are several.")] = None,
    seed: options.Seed = None,
    assignments: options.Assignments = None,
    as_json: options.Json = False,
) -> None:
    """Score a model on a site's test samples, beside the baselines.

    The samples are those that `run` holds out at that site and seed, and every baseline but `alone` is tested
    on them. A model that was trained for other patterns is refused.
    """
    from ..fleet.evaluation import evaluate as evaluate_model
    from ..reports.summary_text import score_section
    from .tables import print_tables

    figures = evaluate_model(model, options.chosen_scenario(scenario, assignments, seed), site)
    if as_json:
        print(json.dumps(figures, indent=2))
    else:
        print_tables([score_section(figures)])


@app.command()
def init(scenario: options.ScenarioArgument = options.DEFAULT_SCENARIO) -> None:
    """Print a commented scenario file to start from."""
    from ..fleet.scenario_files import scenario_text

    sys.stdout.buffer.write(scenario_text(scenario).encode())


@app.command()
def dataset(
    scenario: options.ScenarioArgument,
    site: options.Site,
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write: .npz, .mat or .h5.")],
    seed: options.Seed = None,
    recipe: options.Recipe = None,
    assignments: options.Assignments = None,
) -> None:
    """Write the samples on which `run` tests a site."""
    from ..fleet.dataset import write_dataset

    count = write_dataset(options.chosen_scenario(scenario, assignments, seed, recipe=recipe), site, out)
    print(f"Wrote {count:,} test samples to {out}")
