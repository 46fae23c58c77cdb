"""What an emulated device must offer to be put on a serial line."""

from typing import NamedTuple, Protocol, runtime_checkable


class Reply(NamedTuple):
    """Bytes for the host, sent after the device has been busy for `busy_s`. Input waits meanwhile."""

    data: bytes = b""
    busy_s: float = 0.0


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
