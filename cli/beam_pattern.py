"""`risfleet hil pattern`: a measured beam over the simulated one."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..support.errors import InputError, printable
from .options import Assignments, BenchScenario, Json, OutFolder, RealSite, chosen_scenario

if TYPE_CHECKING:
    from ..controller.settings import Site
    from ..fleet.scenario import Scenario

app = typer.Typer()

_ANGLES = "-60:60:2"


def _text(metavar: str, help_text: str) -> Any:
    return typer.Option(metavar=metavar, help=help_text)


@app.command()
def pattern(
    scenario: BenchScenario,
    site: RealSite = None,
    names: Annotated[
        list[str] | None,
        typer.Option("--pattern", metavar="NAME", help="Of the codebook, or off, on or 0xHEX. Repeatable."),
    ] = None,
    steer: Annotated[list[str] | None, _text("AZ[,EL]", "A beam to there; 0 by default. Repeatable.")] = None,
    angles: Annotated[str, _text("FROM:TO:STEP", "The positioner's, in degrees.")] = _ANGLES,
    positioner: Annotated[str | None, _text("FILE.py:NAME", "Takes each angle. Or a VISA resource.")] = None,
    move: Annotated[str | None, _text("SCPI", "For a VISA positioner, such as 'POS {0}'.")] = None,
    pause_s: Annotated[float, typer.Option(min=0, max=86_400, help="A wait after each move.")] = 0.0,
    readings: Annotated[int, typer.Option(min=1, max=1000, help="How many to average at each angle.")] = 4,
    ghz: Annotated[str | None, _text("F,F,...", "Step through these frequencies.")] = None,
    tune: Annotated[str | None, _text("SCPI", "Tunes the meter, such as 'FREQ:CENT {0}', in Hz.")] = None,
    source: Annotated[str | None, _text("FILE.py:NAME", "Tunes the transmitter. Or a VISA resource.")] = None,
    source_tune: Annotated[str | None, _text("SCPI", "For a VISA source, such as 'FREQ {0}'.")] = None,
    table: Annotated[Path | None, _text("FILE", "Draw recorded readings, and open no hardware.")] = None,
    cut: Annotated[float | None, typer.Option(help="The value of a table's second position.")] = None,
    turntable: Annotated[
        float | None,
        typer.Option(min=-90, max=90, metavar="AZ", help="The surface turns; at 0 the receiver is at AZ."),
    ] = None,
    elevation_deg: Annotated[float | None, typer.Option(min=-90, max=90, help="The receiver's.")] = None,
    distance_m: Annotated[float | None, typer.Option(min=0.01, max=1e4, help="The receiver's.")] = None,
    zero_deg: Annotated[float, typer.Option(min=-1e4, max=1e4, help="The positioner's angle at 0.")] = 0.0,
    reverse: Annotated[bool, typer.Option("--reverse", help="It counts the other way.")] = False,
    out: OutFolder = None,
    assignments: Assignments = None,
    as_json: Json = False,
) -> None:
    """Measure a beam on a positioner, or read it from a table, and draw it over the simulated one.

    It gives each beam's direction, 3 dB width and side-lobe level, and saves each finished angle in
    pattern.csv. The simulated receiver moves on an arc, by default at the beam's own elevation and in the
    middle of the range of distances. With --turntable AZ, at angle t the receiver is at AZ − t, and the
    transmitter at its azimuth + t. --ghz keeps the same patterns at each frequency, and tunes back at the
    end.

    A --table is read with the site's `layout` and `columns`, and a site with `data` and no board is drawn
    from that data. It gets a simulated beam once the site has its `surface` and `patterns`.
    """
    from ..fleet.bench.beam_patterns import Geometry, beams_json, steered_name
    from ..fleet.bench.beam_rig import Rig
    from ..fleet.run_folder import output_folder
    from ..radio.cut_tables import read_beams
    from ..reports.radio_reports import beam_sections, beams_page
    from ..support.files import check_output, make_folder, write_atomically
    from .progress import progress_bar
    from .tables import print_tables

    chosen = _chosen_site(chosen_scenario(scenario, assignments), site)
    settings, notes, conditions = chosen.settings, list[str](), dict[str, Any]()
    wanted = list(dict.fromkeys([*(names or ()), *map(steered_name, steer or ())]))
    rig = Rig(angles, positioner, move, pause_s, readings, ghz, tune, source, source_tune)
    with output_folder(out, f"{chosen.name}-pattern") as folder:
        check_output(folder / "report.html", "a report of beams", (folder / "pattern.json").is_file)
        check_output(folder / "pattern.json", "a report of beams", rb'{"beams":')
        make_folder(folder)
        if table or (settings.source == "table" and not settings.board):
            if rig != Rig(_ANGLES):
                raise InputError("a table is drawn as it was recorded; leave out how to move and tune")
            beams = read_beams(
                table or settings.data_files, settings.layout, settings.columns, wanted, cut, notes
            )
        else:
            check_output(folder / "pattern.csv", "a table of beams", b"angle_deg,frequency_hz,pattern,")
            with redirect_stdout(sys.stderr), progress_bar("angles") as show:
                beams, conditions = rig.measure(chosen, wanted or ["steer 0"], folder / "pattern.csv", show)
        geometry = Geometry(elevation_deg, distance_m, turntable, zero_deg, reverse)
        compared = [geometry.compared(chosen, beam) for beam in beams]
        if not any(beam.simulated for beam in compared):
            notes.append("give the site a `surface` and the table's `patterns` to see the simulated beam too")
        sections = beam_sections(compared, notes)
        write_atomically(report := folder / "report.html", beams_page(chosen.name, sections, conditions))
        values = {"beams": beams_json(compared), "notes": notes, "report": str(report)}
        write_atomically(folder / "pattern.json", json.dumps(values | {"conditions": conditions}).encode())
    if as_json:
        print(json.dumps(values))
    else:
        print_tables(sections)
        print("\n".join(map(printable, [*notes, f"Report: {report}"])))


def _chosen_site(scenario: Scenario, name: str | None) -> Site:
    """Recorded beams need no hardware, so any site will do."""
    from ..fleet.bench.hardware import real_site

    sites = scenario.sites()
    if name is not None or any(site.settings.board for site in sites):
        return real_site(scenario, name)
    if len(sites) > 1:
        raise InputError(f"pick one with --site: {', '.join(site.name for site in sites):.300}")
    return sites[0]
