"""`risfleet flash`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .options import Baud, Json, Mirrored, RotationDeg

if TYPE_CHECKING:
    from ..hil.flashing import Flashed
    from ..models.conversion import Conversion
    from ..support.errors import RisfleetError

app = typer.Typer()


@app.command()
def flash(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL.onnx", help="An MLP, from `run` or from elsewhere.")
    ],
    ports: Annotated[
        list[str] | None, typer.Option("--port", metavar="PORT", help="A board. Repeat it for several.")
    ] = None,
    calibration: Annotated[
        Path | None,
        typer.Option(metavar="FEATURES.npy", help="Typical features; models from `run` need none."),
    ] = None,
    min_agreement: Annotated[
        float, typer.Option(min=0, max=1, help="Refuse if int8 and float choose alike less often.")
    ] = 0.95,
    rotation_deg: RotationDeg = 0,
    mirrored: Mirrored = False,
    save_image: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the image, for SMP tools.")
    ] = None,
    save_reference: Annotated[
        Path | None, typer.Option(metavar="FILE.onnx", help="Write the integer-only reference graph.")
    ] = None,
    baud: Baud = None,
    as_json: Json = False,
) -> None:
    """Quantise a model, upload it, try it on each board, and only then confirm it."""
    from dataclasses import replace

    from ..hil.flashing import Flashed, mounted
    from ..models.conversion import convert
    from ..models.image import image_hash
    from ..models.reference_graph import reference_graph
    from ..support.errors import InputError
    from ..support.files import write_atomically

    if not (ports or save_image or save_reference):
        raise InputError("give a board with --port PORT, or a file to write with --save-image FILE")
    files = [path.resolve() for path in (model, calibration, save_image, save_reference) if path]
    if (save_image or save_reference) and len(set(files)) < len(files):
        raise InputError("--save-image and --save-reference need files of their own, apart from the inputs")
    conversion = convert(model, calibration, min_agreement)
    conversion = replace(conversion, image=mounted(conversion.image, rotation_deg, mirrored))
    content, network = conversion.image.encode(), conversion.image.network
    digest = image_hash(content).hex()
    if save_image:
        write_atomically(save_image, content)
    if save_reference:
        write_atomically(save_reference, reference_graph(network, network.feature_table is not None))
    if not as_json:
        print(f"{model}: {'-'.join(map(str, network.sizes))}, {len(content):,} bytes, hash {digest}")
        kind = "calibration samples" if conversion.calibrated else "simulated inputs"
        print(f"int8 and float agree on {conversion.agreement:.1%} of {len(conversion.test_levels):,} {kind}")

    results = _flash_with_progress(conversion, ports, baud, len(content)) if ports else {}
    if as_json:
        boards = [
            {**vars(result), "confirmed": True}
            if isinstance(result, Flashed)
            else {"port": port, "confirmed": False, "error": str(result)}
            for port, result in results.items()
        ]
        facts = {"layers": network.sizes, "image_bytes": len(content), "hash": digest}
        print(
            json.dumps(
                {
                    **facts,
                    "agreement": conversion.agreement,
                    "calibrated": conversion.calibrated,
                    "boards": boards,
                }
            )
        )
    status = 0
    for port, result in results.items():
        if not isinstance(result, Flashed):
            print(f"error: {result}", file=sys.stderr)
            status = max(status, result.exit_status)
        elif not as_json:
            sent = f"{result.uploaded_bytes:,} bytes uploaded" if result.uploaded_bytes else "already held it"
            resumed = "resumed, " * (0 < result.uploaded_bytes < len(content))
            print(f"{port} ({result.board}): {resumed}{sent}, matches the reference, confirmed")
    raise typer.Exit(status)


def _flash_with_progress(
    conversion: Conversion, ports: list[str], baud: int | None, total_bytes: int
) -> dict[str, Flashed | RisfleetError]:
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

    from ..hil.flashing import flash_all

    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        DownloadColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bars:
        tasks = {port: bars.add_task(port, total=total_bytes) for port in ports}
        return flash_all(
            conversion, ports, baud=baud, progress=lambda port, at: bars.update(tasks[port], completed=at)
        )
