"""`risfleet meter`."""

import typer

app = typer.Typer(help="Try a power meter.", no_args_is_help=True)
