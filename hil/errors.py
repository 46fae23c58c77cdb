"""What can go wrong with hardware."""

from ..support.errors import RisfleetError


class HardwareError(RisfleetError):
    """A port, board or instrument failed, and trying again has not helped or would not."""


class LinkFault(HardwareError):
    """One exchange went wrong: its reply was missing, late or garbled. It is worth another try."""


class LinkLost(LinkFault):
    """The port itself has gone, as when a cable is pulled. It must be opened again."""
