"""`risfleet hil`."""

import typer

app = typer.Typer(help="Test a board, record sweeps, or steer in closed loop.", no_args_is_help=True)
