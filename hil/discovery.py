"""The serial ports of this computer, and the drivers that suit them. No port is opened."""

from contextlib import suppress
from dataclasses import dataclass

from serial.tools.list_ports import comports

from ..support.errors import InputError
from .drivers import driver_names, find_driver


@dataclass(frozen=True)
class FoundPort:
    port: str
    description: str
    usb_id: str | None
    usb_serial_number: str | None
    driver: str | None
    """The driver whose USB product string this port has."""


def list_ports() -> list[FoundPort]:
    """Every serial port that the system reports."""
    found = sorted(comports())
    drivers: dict[str | None, str] = {}
    for name in driver_names() if any(port.product for port in found) else ():
        with suppress(InputError):  # Another package's broken driver must not hide the ports.
            drivers[find_driver(name).usb_product] = name
    return [
        FoundPort(
            port.device,
            port.product or port.description,
            None if port.vid is None else f"{port.vid:04x}:{port.pid:04x}",
            port.serial_number,
            drivers.get(port.product) if port.product else None,
        )
        for port in found
    ]
