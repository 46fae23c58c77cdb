"""The errors that users see. A message names the cause and, where there is one, the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class RisfleetError(Exception):
    """Something failed although the input was sound."""

    exit_status = 1


class InputError(RisfleetError):
    """A file, setting or argument cannot be used."""

    exit_status = 2


class Interrupted(RisfleetError):
    """The user pressed Ctrl-C."""

    exit_status = 130


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown `word`: the nearest known one, or else all of them."""
    choices = list(known)
    nearest = get_close_matches(word.lower(), choices, n=1)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"


def printable(text: str) -> str:
    """`text` on one line, with nothing in it that could steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


class HardwareError(RisfleetError):
    """A port, board or instrument failed, and trying again has not helped or would not."""


class LinkFault(HardwareError):
    """One exchange went wrong: its reply was missing, late or garbled. It is worth another try."""


class LinkLost(LinkFault):
    """The port itself has gone, as when a cable is pulled. It must be opened again."""
