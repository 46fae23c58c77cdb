"""Finding a board's driver by name."""

from importlib.metadata import entry_points

from ..support.errors import InputError, suggestion
from ..support.user_code import load_callable
from .board import Board

ENTRY_POINT_GROUP = "risfleet.boards"


def driver_names() -> list[str]:
    """The drivers that installed packages offer."""
    return sorted(entry_points(group=ENTRY_POINT_GROUP).names)


def find_driver(name: str) -> type[Board]:
    """The class for an installed driver's name, or for `FILE.py:CLASS` or `MODULE:CLASS`."""
    installed = {entry.name.lower(): entry.value for entry in entry_points(group=ENTRY_POINT_GROUP)}
    reference = installed.get(name.lower(), name)
    if ":" not in reference:
        raise InputError(f"unknown driver {name!r}; {suggestion(name, installed)}")
    driver = load_callable(reference)
    if not (isinstance(driver, type) and issubclass(driver, Board)):
        raise InputError(f"driver {name!r} must be a subclass of risfleet.hil.board.Board")
    if missing := sorted(driver.__abstractmethods__):
        raise InputError(f"driver {name!r} must define {' and '.join(missing)}")
    return driver


def open_board(
    port: str,
    driver: str = "opensourceris",
    *,
    baud: int | None = None,
    read_back: bool = True,
    patience_s: float = 10.0,
) -> Board:
    """Open `port` and identify the board on it. Close it afterwards, or use it in a `with` block."""
    return find_driver(driver)(port, baud=baud, read_back=read_back, patience_s=patience_s)
