"""`risfleet compare`."""

import sys
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from ..support.errors import InputError, Interrupted, RisfleetError
from . import options

app = typer.Typer()


@app.command()
def compare(
    scenario: options.ScenarioArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where results go. Finished runs there are kept.")],
    algorithms: Annotated[
        list[str] | None,
        typer.Option(
            "--algorithm",
            "--algorithms",
            metavar="A,B",
            help="Default: fgdra-smooth, fgdra, drfa and fedavg. Also fedprox, scaffold, "
            "pooled (the ceiling), or your own as FILE.py:NAME.",
        ),
    ] = None,
    seeds: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Runs of each algorithm and setting. Default: 5; for --fleets, 3."
        ),
    ] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="KEY=A,B", help="Try each value; several keys make a grid.")
    ] = None,
    targets: Annotated[
        list[float] | None,
        typer.Option("--target", metavar="0..1", help="Count exchanges to this worst-site accuracy."),
    ] = None,
    paper: Annotated[
        bool, typer.Option("--paper", help="Redo the FGDRA paper's figure 2, tables II to IV and theorem 1.")
    ] = False,
    fleets: Annotated[
        bool,
        typer.Option("--fleets", help="Study where a fleet pays on this data, and where robustness does."),
    ] = False,
    recipe: options.Recipe = None,
    rounds: options.Rounds = None,
    seed: Annotated[int | None, typer.Option(metavar="S", help="The first seed.")] = None,
    assignments: options.Assignments = None,
    processes: Annotated[
        int | None, typer.Option(metavar="P", min=1, help="Runs at a time. Default: one a core.")
    ] = None,
    cluster: options.Cluster = None,
    as_json: options.Json = False,
) -> None:
    """Run algorithms side by side, over seeds and settings; write tables and plots.

    Each run gives the same figures as `risfleet run` with those values, and its seed changes the simulated
    data too. All settings are validated first, and the limit is 10,000 runs. Each process holds all sites'
    samples. --vary takes lists too, as in training.hidden=[64,32],[16].

    --target counts exchanges, bytes and air time until the worst site has that accuracy and keeps it; by
    default there are three targets under the best result. The global model is tested 40 times a run unless
    training.evaluations is set, which is the resolution of those counts.

    A folder that holds a run outside the new plan is refused, as is one made before a data file, your code or
    risfleet's version changed. A run that fails stops no other: its setting gets no mean, the report says
    why, and the exit status is 1. With --cluster, ten minutes without a worker end the command.
    """
    from ..fleet.hosts.cluster import cluster_executor
    from ..fleet.overrides import parse_variations
    from ..fleet.studies.compare import compare as run_comparison
    from ..fleet.studies.comparison import plan_comparison
    from ..fleet.studies.fleet_study import study_fleets
    from ..fleet.studies.paper_study import plan_paper_study
    from .progress import progress_bar
    from .tables import print_tables

    changes = options.chosen_changes(assignments, seed, recipe=recipe, rounds=rounds)
    if paper and (algorithms or vary or recipe):
        raise InputError("--paper has its own algorithms, recipe and settings; leave out the others")
    if fleets and (algorithms or vary or recipe or targets or paper or as_json):
        raise InputError("--fleets has its own algorithms, settings and files; leave out the others")
    seeds = seeds or (3 if fleets else 5)
    if fleets:
        study = partial(study_fleets, scenario, out, changes, seeds=seeds)
    elif paper:
        study = partial(
            run_comparison, plan_paper_study(scenario, changes, seeds=seeds, targets=targets or ()), out
        )
    else:
        comparison = plan_comparison(
            scenario,
            changes,
            algorithms=[name.strip() for names in algorithms or () for name in names.split(",")],
            vary=parse_variations(vary or ()),
            seeds=seeds,
            targets=targets or (),
        )
        study = partial(run_comparison, comparison, out)
    try:
        with (
            cluster_executor(cluster) if cluster else nullcontext() as executor,
            progress_bar("runs") as on_progress,
        ):
            findings = study(executor=executor, processes=processes, on_progress=on_progress)
    except KeyboardInterrupt:
        raise Interrupted("interrupted; finished runs are kept, and the same command goes on") from None
    if as_json:
        sys.stdout.buffer.write((out / "comparison.json").read_bytes())
    else:
        print_tables(findings.sections)
        pages = [out / part / "report.html" for part in (("sweeps", "majority") if fleets else ("",))]
        print(f"CSV files and plots are in {out}; open {' and '.join(map(str, pages))}")
    if failed := [(each.case.name, why) for each in findings.results for why in each.failures.values()]:
        raise RisfleetError(f"{len(failed)} of the runs failed; the first, of {': '.join(failed[0])}")
