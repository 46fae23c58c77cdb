"""Loading a function or class that the user names, such as a meter, a positioner or a driver."""

import pkgutil
import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..support.errors import InputError


def load_callable(reference: str) -> Callable[..., Any]:
    """What `FILE.py:NAME` or `MODULE:NAME` refers to. This runs the file or imports the module."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"{reference}: name it as FILE.py:NAME or MODULE:NAME")
    # As for a script, modules beside the user's file, or in the current folder, can be imported.
    folder = str((Path(source).parent if source.endswith(".py") else Path()).absolute())
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        if source.endswith(".py"):
            found = runpy.run_path(source).get(name)
        else:
            found = pkgutil.resolve_name(reference)
    except Exception as error:
        raise InputError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"{source} has no function or class {name!r}")
    return found  # type: ignore[no-any-return]
