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
