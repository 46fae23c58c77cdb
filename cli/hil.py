"""`risfleet hil`: record sweeps, or steer in closed loop. It also gathers the radio tests."""

import json
import sys
import time
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from . import beam_pattern, radio_tests
from .options import Assignments, BenchScenario, Json, RealSite, chosen_scenario

app = typer.Typer(
    help="Test or diagnose a board, measure beams, record sweeps, or steer in closed loop.",
    no_args_is_help=True,
)
app.add_typer(radio_tests.app)
app.add_typer(beam_pattern.app)


@app.command()
def collect(
    scenario: BenchScenario,
    site: RealSite = None,
    sweeps: Annotated[int | None, typer.Option(min=1, max=10**6, help="The table's total.")] = None,
    positions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A table of coordinates, one row for each sweep.")
    ] = None,
    positioner: Annotated[
        str | None, typer.Option(metavar="FILE.py:NAME", help="Moves the receiver. Or a VISA resource.")
    ] = None,
    move: Annotated[
        str | None, typer.Option(metavar="SCPI", help="For a VISA positioner, such as 'POS {0},{1}'.")
    ] = None,
    pause_s: Annotated[
        float | None, typer.Option(min=0, max=86_400, help="A timer before each sweep, in place of Enter.")
    ] = None,
    drift_limit_db: Annotated[float, typer.Option(min=0, help="Flag more drift within a sweep.")] = 1.0,
    check: Annotated[bool, typer.Option(help="Test the bench first.")] = True,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Record sweeps into the site's `data` table, position by position. Run it again to resume.

    A positioner is given each row of --positions, or else the sweep's index from 0. It must return only when
    the receiver stands still, and --pause-s adds a wait after that. Unless a SCPI --move is a query, `*OPC?`
    follows it, and then `*ESR?` if the positioner answers that; a refused move stops the recording.

    The bench check lets a strong and a weak pattern take turns, for about 130 readings. It can miss a
    carry-over that is rare, or slight beside the noise. It runs again after a sweep that is 6 dB weaker than
    all before it, falls by 6 dB, or hardly stands out of the noise. If it then fails, the recording stops
    without that sweep.

    The pattern is read back after each reading, which is taken again if the pattern had changed. At the end
    of a sweep, the strongest pattern of its first quarter is read again. If that has drifted by more than
    --drift-limit-db and than noise explains, the sweep is taken once more; if it drifts again, it is kept
    with a warning.
    """
    from ..controller.collecting import Route
    from ..fleet.bench.collect import collect
    from ..fleet.bench.hardware import real_site
    from ..hil.positioners import open_positioner, read_positions
    from ..support.errors import InputError, Interrupted
    from .collect_progress import CollectProgress

    by_hand = positioner is None and pause_s is None
    if not (by_hand or sweeps or positions):
        raise InputError("with a timer or a positioner, say when to stop: --sweeps N or --positions FILE")
    if move and not positioner:
        raise InputError("--move needs the VISA resource to send it to, as --positioner")
    loaded = chosen_scenario(scenario, assignments)
    chosen, places = real_site(loaded, site), read_positions(positions) if positions else ()
    # What the user's own meter or positioner prints must not get into the JSON.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        mover = stack.enter_context(open_positioner(positioner, move)) if positioner else None
        progress = stack.enter_context(closing(CollectProgress(ask=by_hand)))
        route = Route(places, sweeps, mover, pause_s or 0.0)
        try:
            log = collect(loaded, chosen, route, progress, check=check, drift_limit_db=drift_limit_db)
        except KeyboardInterrupt:
            raise Interrupted("stopped; finished sweeps are saved, and the same command resumes") from None
    total, added = len(log.positions), progress.saved_sweeps
    if not total:
        raise InputError("no sweep was recorded; press Enter for each, or give --pause-s or --positioner")
    if as_json:
        print(
            json.dumps({"table": str(log.path), "sweeps": total, "added": added, "drifted": progress.drifted})
        )
    else:
        drift = f", {len(progress.drifted)} of them with drift" if progress.drifted else ""
        print(f"{log.path} holds {total} sweeps; {added} are new{drift}. Train with: risfleet run {scenario}")


@app.command()
def export(
    source: Annotated[
        str, typer.Argument(metavar="SCENARIO|TABLE.csv", help="A table from `hil collect`, or its scenario.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Where to write: .csv, .npz, .mat or .h5.")],
    site: RealSite = None,
    assignments: Assignments = None,
) -> None:
    """Write recorded sweeps with their patterns, times, instruments and mounting as one file.

    A .csv file has a row for each reading, with its time and its pattern in hex, and a sweep's conditions
    stand in its first row. The others hold `power_dbm` (sweeps × patterns), `pattern` and `states`; and for
    each sweep `sweep`, `time`, `frequency_hz`, `position`, `drift_db` and `conditions_index`, which counts
    from 0 into the JSON texts of `conditions`.
    """
    from ..fleet.bench.hardware import real_site
    from ..hil.export import export_recording, read_recording
    from ..support.errors import InputError

    table, state_count = Path(source), 2
    if table.suffix.lower() in ("", ".toml"):
        chosen = real_site(chosen_scenario(source, assignments), site)
        if not isinstance(chosen.settings.data, Path):
            raise InputError(f"site {chosen.name} has no one table as its `data`; name the table instead")
        table, state_count = chosen.settings.data, len(chosen.panel.states) if chosen.settings.surface else 2
    elif site or assignments:
        raise InputError("--site and --set need a SCENARIO")
    export_recording(recorded := read_recording(table, state_count), out)
    if unknown := recorded.conditions.count({}):
        print(f"note: {unknown} sweeps were recorded without their conditions", file=sys.stderr)
    print(f"Wrote {out}: {len(recorded.numbers)} sweeps of {len(recorded.patterns)} patterns.")


@app.command()
def steer(
    scenario: BenchScenario,
    site: RealSite = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="A run's sites/NAME.onnx.")] = None,
    search: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Without a model: sweep (default), bayes, pursuit, columns, elements, greedy, free or "
            "FILE.py:CLASS.",
        ),
    ] = None,
    on_board: Annotated[
        bool,
        typer.Option("--on-board", help="Only pass readings on: the flashed board sets its own patterns."),
    ] = False,
    repeat: Annotated[int, typer.Option(min=1, help="Steer this many times, to follow a receiver.")] = 1,
    pause_s: Annotated[float, typer.Option(min=0, max=86_400, help="The wait between repeats.")] = 0.0,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Find the best pattern for where the receiver is, and leave it set. Shows power, readings and time.

    `sweep` reads the whole codebook, and `bayes` chooses each reading from the earlier ones. With --repeat,
    `pursuit` goes on from its last search, as the site's sweeps did from one to the next. `columns` starts
    with all elements off, changes each column and keeps what is stronger. `elements` does so for each
    element, whose effect must stand out of the noise, and `greedy` does both in turn.

    `free` sets the strongest of all patterns, not just of the codebook. It measures every element as `hil
    diagnose` does, unless 128 readings agree with the site's calibration, which shows that the receiver has
    not moved.
    """
    from ..fleet.bench.hardware import ON_BOARD, bench_steerer, open_bench, real_site
    from ..hil.patterns import as_hex, picture
    from ..models.runtime import Classifier
    from ..support.errors import InputError

    if bool(model) + bool(search) + on_board > 1:
        raise InputError("give only one of --model, --search and --on-board")
    chosen = real_site(chosen_scenario(scenario, assignments), site)
    classifier, steps = Classifier.load(model) if model else None, []
    try:
        with redirect_stdout(sys.stderr if as_json else sys.stdout), open_bench(chosen) as bench:
            steer_once = bench_steerer(
                chosen, bench, classifier or search or (ON_BOARD if on_board else "sweep")
            )
            for step in range(repeat):
                time.sleep(pause_s if step else 0)
                found = steer_once()
                digits = as_hex(found.states, bench.surface.state_count)
                if as_json:
                    keys = ("method", "pattern", "power_dbm", "readings", "seconds")
                    steps.append({key: getattr(found, key) for key in keys} | {"hex": digits})
                else:
                    name = "" if found.pattern is None else f" with pattern {found.pattern}"
                    cost = f"{found.readings} readings in {found.seconds:.2f} s"
                    print(f"{found.method}: {found.power_dbm:.2f} dBm{name}, {cost}", flush=True)
    finally:
        if steps:  # Those that finished before Ctrl-C or a failure are results too.
            print(json.dumps(steps[-1] | {"steps": steps}))
    if not as_json:
        print(f"{picture(found.states, bench.surface.columns, bench.surface.state_count)}\n{digits}")
