"""Things that installed packages offer by name, such as boards."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from .errors import InputError, suggestion
from .user_code import load_callable

BOARDS = "risfleet.boards"


@cache
def installed(group: str) -> dict[str, str]:
    """`MODULE:NAME` for each name, in lower case. Nothing is imported."""
    return dict(sorted((entry.name.lower(), entry.value) for entry in entry_points(group=group)))


def load_named(group: str, name: str, kind: str) -> Callable[..., Any]:
    """What an installed `name`, `FILE.py:NAME` or `MODULE:NAME` stands for. `kind` is its word in errors."""
    reference = name if ":" in name else installed(group).get(name.lower())
    if reference is None:
        raise InputError(f"unknown {kind} {name!r}; {suggestion(name, installed(group))}")
    return load_callable(reference)
