"""Arguments that the `hil` commands share."""

from pathlib import Path
from typing import Annotated

import typer

BenchScenario = Annotated[
    str, typer.Argument(metavar="SCENARIO", help="A TOML file; `risfleet init bench` prints one.")
]
OutFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="For the report; by default a new folder under runs/.")
]
