"""Compiling the solver's inner loops with Numba, once for each installation.

Numba is not even imported until a compiled function is called, since that takes longer than a small plan.
"""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np

# Sums may be reordered, which lets them use vector instructions; infinities keep their meaning.
_OPTIONS: dict[str, Any] = {"fastmath": {"reassoc", "contract", "arcp"}, "error_model": "numpy"}
# Inner functions allocate nothing, and code that counts references to their arrays is slow to compile.
_INNER_OPTIONS: Any = _OPTIONS | {"no_cfunc_wrapper": True, "_nrt": False}
_SOURCES = ("compiled", "objective", "continuous", "quantised")

_unregistered: list[tuple[Callable[..., Any], Callable[..., Any]]] = []
"""Inner functions that Numba has yet to learn of: what Python calls, and what is compiled for it."""


class Compiled[**Arguments, Result]:
    """A function that is compiled on its first call, and kept on disk if it can be."""

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self._function = function
        self.__doc__ = function.__doc__

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        return self._dispatcher(*arguments, **named)

    def uncompiled(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        """The same but for rounding. It starts at once, and runs about a hundred times slower."""
        # Compiled code goes on with infinities where `math` raises.
        with np.errstate(all="ignore"), suppress(ArithmeticError, ValueError):
            return self._function(*arguments, **named)
        return self(*arguments, **named)

    @cached_property
    def _dispatcher(self) -> Callable[Arguments, Result]:
        import numba

        register_inner_functions()
        # Numba sees changes in the function's own file only. Its cache goes by name, which covers the rest.
        sources = b"".join(Path(__file__).with_name(f"{name}.py").read_bytes() for name in _SOURCES)
        self._function.__qualname__ += f"_{hashlib.blake2s(sources, digest_size=4).hexdigest()}"
        try:
            dispatcher = numba.njit(cache=True, **_OPTIONS)(self._function)
        except RuntimeError:  # No folder is writable, as for a service without a home.
            dispatcher = numba.njit(**_OPTIONS)(self._function)
        return cast(Callable[Arguments, Result], dispatcher)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """For a function that only compiled ones call, and that is kept on disk as part of them.

    Python can call it too, uncompiled: a compiled entry for Python would take as long to build as the rest.
    """
    _unregistered.append((function, function))
    return function


def inner_or[Function: Callable[..., Any]](in_numpy: Callable[..., Any]) -> Callable[[Function], Function]:
    """As `inner`, for a loop that Python does faster with `in_numpy`."""

    def register(loop: Function) -> Function:
        _unregistered.append((in_numpy, loop))
        return cast(Function, in_numpy)

    return register


def register_inner_functions() -> None:
    from numba.extending import overload

    while _unregistered:
        called, loop = _unregistered.pop()
        overload(called, jit_options=_INNER_OPTIONS, strict=False)(_giving(loop))


def _giving[Value](value: Value) -> Callable[..., Value]:
    return lambda *_: value
