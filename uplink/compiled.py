"""Compiling the solver's inner loops with Numba, once for each installation."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba.extending import register_jitable

# Sums may be reordered, which lets them use vector instructions; infinities keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}
_SOURCES = ("compiled", "objective", "continuous", "quantised")
_DIGEST = hashlib.blake2s(
    b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _SOURCES), digest_size=4
).hexdigest()


def compiled[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, and keep the result on disk if it can."""
    # Numba notices a change in the function's own file only. Its cache goes by name, so this covers the rest.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # No folder is writable, as for a service without a home.
        return cast(Function, numba.njit(**_OPTIONS)(function))


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that only compiled ones call, and that is kept on disk as part of them.

    Python can call it too, uncompiled: a compiled entry for Python would take as long to build as the rest.
    """
    return register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)
