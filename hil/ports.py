"""Finding and opening serial ports, with a remedy for each way in which that fails."""

import errno
import os
import socket
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from urllib.parse import urlsplit

import serial
from serial.tools.list_ports import comports

from ..support.errors import HardwareError, InputError, RisfleetError

OPEN_TIMEOUT_S = 1.8
WRITE_TIMEOUT_S = 2.0
_NETWORK_SCHEMES = ("socket", "rfc2217")
PORT_ERRORS: tuple[type[Exception], ...] = (OSError,)
"""What pyserial raises for a port that has gone. It lets `termios.error` through, which is no `OSError`."""
if sys.platform != "win32":
    import termios

    PORT_ERRORS += (termios.error,)
_OPENING_ERRORS: tuple[type[Exception], ...] = (*PORT_ERRORS, ValueError)


def open_port(port: str, baud: int, read_timeout_s: float) -> serial.Serial:
    """Open a device path, `COM5`, `socket://HOST:PORT` or `rfc2217://HOST:PORT` for this process alone.

    RTS stays asserted, which a board with flow control needs before it will answer.
    """
    scheme = _scheme(port)
    opened: Future[serial.Serial] = Future()

    def attempt() -> None:
        try:
            # rfc2217 refuses a write timeout; its socket has one already.
            write_timeout_s = None if scheme == "rfc2217" else WRITE_TIMEOUT_S
            opened.set_result(
                serial.serial_for_url(
                    port, baud, timeout=read_timeout_s, write_timeout=write_timeout_s, exclusive=True
                )
            )
        except Exception as error:
            opened.set_exception(error)

    # pyserial waits up to 8 s for a network port, and cannot be told otherwise.
    threading.Thread(target=attempt, daemon=True).start()
    try:
        connection = opened.result(OPEN_TIMEOUT_S)
    except TimeoutError:
        opened.add_done_callback(_close_when_opened)
        remedy = "check the address, and whether the server speaks socket:// or rfc2217://"
        raise HardwareError(f"{port}: no answer; {remedy if scheme else 'plug it in again'}") from None
    except _OPENING_ERRORS as error:
        raise _explain(port, error) from error
    _reduce_latency(connection, scheme)
    return connection


def _close_when_opened(abandoned: Future[serial.Serial]) -> None:
    if abandoned.exception() is None:
        abandoned.result().close()


def _scheme(port: str) -> str:
    if "://" not in port:
        return ""
    with suppress(ValueError):
        url = urlsplit(port)
        if url.scheme in _NETWORK_SCHEMES and url.hostname and url.port:
            return url.scheme
    raise InputError(f"{port}: a network port is written socket://HOST:PORT or rfc2217://HOST:PORT")


def _reduce_latency(connection: serial.Serial, scheme: str) -> None:
    if scheme == "socket":
        borrowed = socket.socket(fileno=connection.fileno())
        borrowed.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        borrowed.detach()
    elif not scheme:
        # Cuts an FTDI adapter's 16 ms timer to 1 ms. Only Linux offers it, and not on a pty.
        with suppress(AttributeError, NotImplementedError, *_OPENING_ERRORS):
            connection.set_low_latency_mode(True)


def _explain(port: str, error: Exception) -> RisfleetError:
    code, text = getattr(error, "errno", None), str(error)
    if "://" in port:
        cause = getattr(error.__context__, "strerror", None) or "the server does not speak this protocol"
        return HardwareError(f"{port}: {cause.lower()}; check the address, and that the server is running")
    # On Windows pyserial gives no error number, only text, and a port in use is reported as forbidden.
    if code in (errno.ENOENT, errno.ENODEV, errno.ENXIO) or "FileNotFoundError" in text:
        return HardwareError(f"{port}: no such port; plug the board in, and see `risfleet board list`")
    if code in (errno.EAGAIN, errno.EBUSY) or "PermissionError" in text:
        return HardwareError(f"{port}: busy; close the program that is using it")
    if code in (errno.EACCES, errno.EPERM):
        return HardwareError(
            f"{port}: permission denied; join the group that owns the port "
            "(usually `sudo usermod -aG dialout $USER`) and log in again"
        )
    if code == errno.EISDIR or "Could not configure port" in text:
        return InputError(f"{port}: not a serial port; see `risfleet board list`")
    return HardwareError(f"{port}: cannot be opened ({text}); plug it in again")


def usb_adapters(by: str) -> dict[str, str]:
    """For each port of a USB adapter, an identity made `by` its serial_number or its location."""
    return {
        found.device: f"{found.vid}:{found.pid}:{getattr(found, by)}:{found.interface}"
        for found in comports()
        if getattr(found, by)
    }


def usb_serial_number(port: str) -> str | None:
    """That of the port's adapter. It tells boards apart that all give the same number of their own."""
    names = () if "://" in port else (port, os.path.realpath(port))
    return (
        next((found.serial_number for found in comports() if found.device in names), None) if names else None
    )


class PortTracker:
    """Follows the adapter that the user named when it is unplugged and returns under another name.

    Cheap adapters share one serial number or have none. Those are known by the USB socket that they are in,
    since a twin could otherwise be taken for ours, and the boards behind them may all be number 0.
    """

    def __init__(self, port: str) -> None:
        self._port = port
        self._known_by: tuple[str, str] | None = None
        for by in () if "://" in port else ("serial_number", "location"):
            adapters = usb_adapters(by)
            identity = adapters.get(port) or adapters.get(os.path.realpath(port))
            if identity and list(adapters.values()).count(identity) == 1:
                self._known_by = by, identity
                break

    def current_name(self) -> str:
        if self._known_by is None:
            return self._port
        by, ours = self._known_by
        names = [name for name, identity in usb_adapters(by).items() if identity == ours]
        if len(names) != 1:
            raise HardwareError(f"{self._port}: unplugged; plug the board in again, at the same socket")
        return names[0]
