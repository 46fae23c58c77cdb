"""Finding a board's driver by name, and the serial ports that suit each."""

from contextlib import suppress
from dataclasses import dataclass

from serial.tools.list_ports import comports

from ..support.entry_points import BOARDS, installed, load_named
from ..support.errors import InputError
from .board import Board


def driver_names() -> list[str]:
    """The drivers that installed packages offer."""
    return list(installed(BOARDS))


def find_driver(name: str) -> type[Board]:
    """The class for an installed driver's name, or for `FILE.py:CLASS` or `MODULE:CLASS`."""
    driver = load_named(BOARDS, name, "driver")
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


@dataclass(frozen=True)
class FoundPort:
    port: str
    description: str
    usb_id: str | None
    usb_serial_number: str | None
    driver: str | None
    """The driver whose USB product string this port has or, where the system gives none, whose USB ids."""
    driver_is_certain: bool = False
    """False if only the ids match, which other devices may share."""


def list_ports() -> list[FoundPort]:
    """Every serial port that the system reports."""
    ports = sorted(comports())
    by_product: dict[str | None, str] = {}
    by_id: dict[str | None, str] = {}
    for name in driver_names() if any(port.vid or port.product for port in ports) else ():
        with suppress(InputError):  # Another package's broken driver must not hide the ports.
            driver = find_driver(name)
            by_product[driver.usb_product] = name
            by_id |= {usb_id.lower(): name for usb_id in driver.usb_ids}
    found = []
    for port in ports:
        usb_id = None if port.vid is None else f"{port.vid:04x}:{port.pid:04x}"
        suited = by_product.get(port.product) if port.product else by_id.get(usb_id)
        description, is_certain = port.product or port.description, bool(suited and port.product)
        found.append(FoundPort(port.device, description, usb_id, port.serial_number, suited, is_certain))
    return found
