"""Options that the commands for boards and meters share."""

from typing import Annotated

import typer

Port = Annotated[
    str,
    typer.Option("--port", metavar="PORT", help="/dev/ttyUSB0, COM5, socket://HOST:N or rfc2217://HOST:N."),
]
Driver = Annotated[str, typer.Option(metavar="NAME", help="opensourceris, smp, or FILE.py:CLASS.")]
Baud = Annotated[
    int | None, typer.Option(min=300, max=12_000_000, help="The line's speed, if not the driver's own.")
]
RotationDeg = Annotated[int, typer.Option(help="The board is turned clockwise: 90, 180 or 270.")]
Mirrored = Annotated[bool, typer.Option("--mirrored", help="It counts columns from the right.")]
RealSite = Annotated[str | None, typer.Option(metavar="NAME", help="Needed if several sites have hardware.")]
