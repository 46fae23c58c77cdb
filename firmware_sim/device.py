"""What an emulated device must offer to be put on a serial line, and finding one by its board's name."""

import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import NamedTuple, Protocol, runtime_checkable

from ..support.entry_points import BOARDS, load_named
from ..support.errors import InputError
from ..support.user_code import blamed_on, short_reference


class Reply(NamedTuple):
    """Bytes for the host, sent after the device has been busy for `busy_s`. Input waits meanwhile."""

    data: bytes = b""
    busy_s: float = 0.0
    hang_up: bool = False
    """Then close the connection, if it is over TCP."""


@runtime_checkable
class Device(Protocol):
    """Turns bytes into replies, with no I/O and no clock."""

    def receive(self, data: bytes) -> Reply:
        """Take bytes from the host. They hold at most one LF, and then as their last byte."""

    def restart(self) -> Reply:
        """Lose power and boot again."""


@runtime_checkable
class RelayDevice(Device, Protocol):
    """A device that runs elsewhere, as in QEMU, and so replies in its own time."""

    def poll(self) -> bytes:
        """What it has sent since the last call. Never waits."""


class BoardKind:
    """The board called `name`: an installed one, or `FILE.py:NAME` of a driver or of an emulator alone."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.found = load_named(BOARDS, name, "board")
        if (make := getattr(self.found, "emulator", self.found)) is None:
            raise InputError(f"{short_reference(name)} has no emulator; give its class an `emulator`")
        self.make = make

    def takes(self, option: str) -> bool:
        return option in inspect.signature(self.make).parameters

    @contextmanager
    def emulated(self, **options: object) -> Iterator[Device]:
        """A new device. `options` that are not None go to its emulator."""
        given = {option: value for option, value in options.items() if value is not None}
        label = short_reference(self.name)
        if unknown := [option for option in given if not self.takes(option)]:
            raise InputError(f"the emulator of {label} takes no --{unknown[0].replace('_', '-')}")
        with ExitStack() as stack:
            with blamed_on(self.name):
                made = self.make(**given)
                device = stack.enter_context(made) if isinstance(made, AbstractContextManager) else made
            if not isinstance(device, Device):
                raise InputError(f"the emulator of {label} needs the methods `receive` and `restart`")
            yield device
