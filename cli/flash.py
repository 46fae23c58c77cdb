"""`risfleet flash`."""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..support.errors import InputError
from .options import Assignments, Baud, Json, chosen_scenario

if TYPE_CHECKING:
    from ..hil.flashing import Flashed
    from ..models.conversion import Conversion
    from ..support.errors import RisfleetError

app = typer.Typer()


@dataclass(frozen=True)
class _Job:
    """One model, as a part for each board of its surface, and the ports that take them."""

    model: Path
    parts: list[Conversion]
    ports: list[str]
    baud: int | None
    site: str | None = None

    @property
    def by_port(self) -> dict[str, Conversion]:
        return dict(zip(self.ports, self.parts * len(self.ports), strict=False))


@app.command()
def flash(
    model: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL.onnx|RUN", help="An MLP from anywhere; or a run's folder, for all of its boards."
        ),
    ],
    ports: Annotated[
        list[str] | None, typer.Option("--port", metavar="PORT", help="A board. Repeat it for several.")
    ] = None,
    scenario: Annotated[
        str | None, typer.Option(metavar="FILE", help="Names the boards; by default the run's own.")
    ] = None,
    site: Annotated[str | None, typer.Option(metavar="NAME", help="Only this site's boards.")] = None,
    assignments: Assignments = None,
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="FEATURES.npy", help="Typical features; models from `run` need none."),
    ] = None,
    min_agreement: Annotated[
        float, typer.Option(min=0, max=1, help="Refuse if int8 and float choose alike less often.")
    ] = 0.95,
    rotation_deg: Annotated[
        int | None, typer.Option(help="The board is turned clockwise, if not as the model says.")
    ] = None,
    mirrored: Annotated[
        bool | None, typer.Option(help="It counts columns from the right, if not as the model says.")
    ] = None,
    save_image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the image, for SMP tools.")
    ] = None,
    save_reference: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="Write the integer-only reference graph.")
    ] = None,
    baud: Baud = None,
    as_json: Json = False,
) -> None:
    """Quantise a model, upload it, try it on each board, and only then confirm it.

    Given a run's folder, it gives every smp board of the run's scenario its own site's model, and each tile
    its own part of the patterns. No board is touched until every model has converted, and one board's failure
    does not stop the others. A broken upload resumes if the board has kept its power, and an image that the
    board already holds is not sent again.

    --calibration takes an .npy file, or an .npz with `features`: at least 16 samples, and better a few
    hundred. Half guide the rounding, and agreement is measured on the other half. Without it, samples are
    simulated from the model's metadata, so the agreement is an estimate. An adaptive model agrees where int8
    picks a reading that promises at least nine tenths as much.

    --save-image needs no board. The graph of --save-reference takes `readings_cdbm` for a model with fixed
    probes, and otherwise `levels`.
    """
    from ..hil.flashing import mounted
    from ..models.conversion import convert
    from ..models.mounting import Mounting

    given = {"rotation_deg": rotation_deg, "mirrored": mirrored}
    overruled = {key: value for key, value in given.items() if value is not None}
    if scenario or model.is_dir():
        from ..fleet.bench.flashing import site_models

        if ports or overruled or save_image or save_reference:
            raise InputError(
                "a scenario gives each board's port and mounting; for your own, name MODEL.onnx alone"
            )
        jobs = []
        for found in site_models(
            chosen_scenario(scenario or model / "scenario.toml", assignments), model, site
        ):
            parts = mounted(convert(found.model, calibration, min_agreement), found.board.mounting)
            tiles = [tile.port for tile in found.board.all_tiles]
            jobs.append(_Job(found.model, parts, tiles, baud or found.board.baud, found.site))
    else:
        if site or assignments:
            raise InputError("--site and --set need a --scenario, or a run's folder in place of the model")
        if not (ports or save_image or save_reference):
            raise InputError("give a board with --port PORT, or a file to write with --save-image FILE")
        files = [path.resolve() for path in (model, calibration, save_image, save_reference) if path]
        if (save_image or save_reference) and len(set(files)) < len(files):
            raise InputError(
                "--save-image and --save-reference need files of their own, apart from the inputs"
            )
        conversion = convert(model, calibration, min_agreement)
        tiles_given = conversion.mounting or (Mounting(),)
        parts = mounted(
            conversion, [Mounting.parse(dict(tile) | overruled, "mounting") for tile in tiles_given]
        )
        if ports and len(parts) not in (1, len(ports)):
            raise InputError(f"{model} is for {len(parts)} tiles; give a --port for each, row by row")
        _save(parts, save_image, save_reference)
        jobs = [_Job(model, parts, ports or [], baud)]
    raise typer.Exit(_flash_and_report(jobs, as_json))


def _save(parts: list[Conversion], image_file: Path | None, reference_file: Path | None) -> None:
    from ..models.image import MAGIC
    from ..models.reference_graph import reference_graph
    from ..support.files import check_output, write_atomically

    files = {}
    for number, part in enumerate(parts, 1):
        if image_file:
            name = image_file.with_stem(f"{image_file.stem}-{number}") if len(parts) > 1 else image_file
            check_output(name, "a model's image", re.escape(MAGIC) + b".{28}RISM")
            files[name] = part.image.encode()
    if reference_file:
        check_output(
            reference_file, "a reference graph", lambda: b"integer_reference" in reference_file.read_bytes()
        )
        image = parts[0].image
        from_readings = image.network.feature_table is not None and not image.plan
        files[reference_file] = reference_graph(image.network, from_readings)
    for name, content in files.items():
        write_atomically(name, content)


def _flash_and_report(jobs: list[_Job], as_json: bool) -> int:
    """Returns the exit status."""
    from ..hil.flashing import Flashed

    reports = [_facts(job) for job in jobs]
    for job, facts in zip(jobs, reports, strict=True) if not as_json else ():
        layers, samples = "-".join(map(str, facts["layers"])), len(job.parts[0].test_levels)
        print(f"{job.model}: {layers}, {facts['image_bytes']:,} bytes, hash {facts['hash']}")
        kind = "calibration samples" if facts["calibrated"] else "simulated inputs"
        print(f"int8 and float agree on {facts['agreement']:.1%} of {samples:,} {kind}")
    results, status = _flash_with_progress(jobs), 0
    for job, facts in zip(jobs, reports, strict=True):
        for port in job.ports:
            if not isinstance(result := results[port], Flashed):
                facts["boards"].append({"port": port, "confirmed": False, "error": str(result)})
                print(f"error: {result}", file=sys.stderr)
                status = max(status, result.exit_status)
                continue
            facts["boards"].append({**vars(result), "confirmed": True})
            sent = f"{result.uploaded_bytes:,} bytes uploaded" if result.uploaded_bytes else "already held it"
            resumed = "resumed, " * (0 < result.uploaded_bytes < facts["image_bytes"])
            if not as_json:
                print(f"{port} ({result.board}): {resumed}{sent}, matches the reference, confirmed")
    if as_json:
        sites = [{"site": job.site, **facts} for job, facts in zip(jobs, reports, strict=True)]
        print(json.dumps({"sites": sites} if jobs[0].site else reports[0]))
    return status


def _facts(job: _Job) -> dict[str, Any]:
    """Tiles differ only in their patterns, so the first speaks for all."""
    from ..models.image import image_hash

    first = job.parts[0]
    content = first.image.encode()
    return {
        "layers": first.image.network.sizes,
        "image_bytes": len(content),
        "hash": image_hash(content).hex(),
        "agreement": first.agreement,
        "calibrated": first.calibrated,
        "boards": [],
    }


def _flash_with_progress(jobs: list[_Job]) -> dict[str, Flashed | RisfleetError]:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    from ..hil.flashing import flash_all

    parts = {port: part for job in jobs for port, part in job.by_port.items()}
    ports = [port for job in jobs for port in job.ports]
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        tasks = {port: bars.add_task(port, total=len(part.image.encode())) for port, part in parts.items()}
        return flash_all(
            [parts[port] for port in ports],
            ports,
            bauds={port: job.baud for job in jobs for port in job.ports},
            progress=lambda port, at: bars.update(tasks[port], completed=at),
        )
