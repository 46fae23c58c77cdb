"""Loading a function or class that the user names, such as a meter, a driver or a network.

A reference must come from this process's own scenario or command line, never from a message or a model file.
"""

import pkgutil
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationInfo

from .errors import InputError, RisfleetError
from .settings import path_from


def _code_from_settings_folder(reference: str, info: ValidationInfo) -> str:
    source, _, name = reference.rpartition(":")
    if not source.endswith(".py"):
        return reference
    return f"{path_from(Path(info.context or ''), source)}:{name}"


CodeReference = Annotated[str, AfterValidator(_code_from_settings_folder)]
"""`MODULE:NAME`, or `FILE.py:NAME` with the file relative to the scenario."""


def load_callable(reference: str) -> Callable[..., Any]:
    """What `FILE.py:NAME` or `MODULE:NAME` refers to. This runs the file or imports the module."""
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"{reference}: name it as FILE.py:NAME or MODULE:NAME")
    _allow_imports_beside(source)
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


def _allow_imports_beside(source: str) -> None:
    """As for a script, modules beside the user's file, or in the current folder, can be imported."""
    folder = str((Path(source).parent if source.endswith(".py") else Path()).absolute())
    if folder not in sys.path:
        sys.path.append(folder)


def source_file(reference: str) -> Path | None:
    """The file that holds the code, if it can be found."""
    source = reference.rpartition(":")[0]
    if source.endswith(".py"):
        return Path(source)
    _allow_imports_beside(source)
    try:
        spec = find_spec(source)
    except ImportError, ValueError:
        return None
    return Path(spec.origin) if spec and spec.origin else None


def short_reference(reference: str) -> str:
    """Without its folder, for showing to people."""
    return Path(reference).name


@contextmanager
def blamed_on(reference: str, *passing: type[Exception]) -> Iterator[None]:
    """Turns an exception from the user's code into an error that names their line. `passing` ones go on."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (RisfleetError, MemoryError, *passing)):
            raise
        source = reference.rpartition(":")[0]
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(
            f"{short_reference(reference)} failed{where}: {type(error).__name__}: {error}"
        ) from error
