"""Loading a function or class that the user names or passes, such as a meter, a driver or a network.

A reference must come from this process's own scenario or command line, never from a message or a model file.
"""

import pickle
import pkgutil
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ValidationInfo, ValidatorFunctionWrapHandler, WrapValidator

from .errors import InputError, RisfleetError
from .settings import path_from


class PassedCode(str):
    """`MODULE:NAME` of a class or function that was passed as an object.

    It takes the object along to the user's own worker processes, which could not import it from a notebook.
    """

    target: Callable[..., Any]

    @classmethod
    def of(cls, target: Callable[..., Any]) -> Self:
        named = getattr(target, "func", target)  # A partial goes by its function's name.
        named = named if hasattr(named, "__name__") else type(named)
        reference = cls(f"{named.__module__}:{named.__name__}")
        reference.target = target
        return reference

    def pickled(self) -> bytes:
        import cloudpickle

        with blamed_on(self):
            return bytes(cloudpickle.dumps(self.target))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self.pickled(),)


def _unpickled(target: bytes) -> PassedCode:
    return PassedCode.of(pickle.loads(target))


def as_reference(value: Any) -> Any:
    """A class or function, or a name in the running script or notebook, as `PassedCode`. Others stay."""
    if type(value) is str and value.startswith("__main__:"):
        value = getattr(sys.modules["__main__"], value.partition(":")[2], value)
    return PassedCode.of(value) if callable(value) else value


def _validated(value: Any, as_text: ValidatorFunctionWrapHandler, info: ValidationInfo) -> str:
    if isinstance(value := as_reference(value), PassedCode):
        return value
    reference: str = as_text(value)
    source, _, name = reference.rpartition(":")
    return f"{path_from(Path(info.context or ''), source)}:{name}" if source.endswith(".py") else reference


CodeReference = Annotated[str, WrapValidator(_validated)]
"""`MODULE:NAME`, `FILE.py:NAME` with the file relative to the scenario, or from Python the object itself."""


def load_callable(reference: str) -> Callable[..., Any]:
    """What a `CodeReference` refers to. This runs the file, once, or imports the module."""
    if isinstance(reference, PassedCode):
        return reference.target
    source, _, name = reference.rpartition(":")
    if not source or not name:
        raise InputError(f"{reference}: name it as FILE.py:NAME or MODULE:NAME")
    allow_imports_beside(source)
    try:
        if source.endswith(".py"):
            path = Path(source).absolute()
            found = _names_in(path, path.read_bytes()).get(name)
        else:
            found = pkgutil.resolve_name(reference)
    except Exception as error:
        raise InputError(f"cannot load {reference}: {type(error).__name__}: {error}") from error
    if not callable(found):
        raise InputError(f"{source} has no function or class {name!r}")
    return found  # type: ignore[no-any-return]


@lru_cache(maxsize=64)
def _names_in(path: Path, content: bytes) -> dict[str, Any]:
    """A meter and a positioner in one file may share its state. A file runs again once it is edited."""
    return runpy.run_path(str(path))


def allow_imports_beside(source: str) -> None:
    """As for a script, modules beside the user's file, or in the current folder, can be imported."""
    folder = str((Path(source).parent if source.endswith(".py") else Path()).absolute())
    if folder not in sys.path:
        sys.path.append(folder)


def short_reference(reference: str) -> str:
    """Without its folder, for showing to people."""
    return reference.rpartition(":")[2] if isinstance(reference, PassedCode) else Path(reference).name


@contextmanager
def blamed_on(reference: str, *passing: type[Exception]) -> Iterator[None]:
    """Turns an exception from the user's code into an error that names their line. `passing` ones go on."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (RisfleetError, MemoryError, *passing)):
            raise
        source = str(Path(reference.rpartition(":")[0]).absolute())
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == source
        ]
        where = f" at line {lines[-1]}" if lines else ""
        raise InputError(
            f"{short_reference(reference)} failed{where}: {type(error).__name__}: {error}"
        ) from error
