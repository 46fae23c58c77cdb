"""`risfleet board`."""

import typer

app = typer.Typer(help="Talk to a board, or emulate one.", no_args_is_help=True)
