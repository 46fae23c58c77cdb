"""`risfleet uplink`."""

import typer

app = typer.Typer(help="Plan uploads that an eavesdropper cannot read.", no_args_is_help=True)
