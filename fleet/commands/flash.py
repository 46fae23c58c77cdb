"""`risfleet flash`."""

import typer

app = typer.Typer()
