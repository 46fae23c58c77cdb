"""What a process takes from the system: things to close, outside programs, sockets, memory and turns."""

import contextlib
import os
import shutil
import sys
from typing import Self

from .errors import InputError, RisfleetError


class Closable:
    """Close it afterwards, or use it in a `with` block."""

    def close(self) -> None:
        """Free what it holds, if anything."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def find_program(name: str, debian_package: str) -> str:
    if path := shutil.which(name):
        return path
    raise RisfleetError(
        f"{name} is not on the PATH; install it (`apt install {debian_package}`), "
        "or use `risfleet board sim smp`, which needs no toolchain"
    )


_KEPT_BYTES = 2**24
_SPARE = 128
_FOR_A_CONTROLLER = 2
"""Its connection, and its socket's mailbox."""


def allow_sockets(connections: int, controllers: int = 0) -> None:
    """Raise this process's limit for a server's `connections` or for hosting `controllers`, or refuse.

    Past the limit on open files, ZeroMQ spins and says nothing.
    """
    if sys.platform == "win32":
        return
    import resource

    needed = max(connections, _FOR_A_CONTROLLER * controllers) + _SPARE
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= 2 * needed:
        return
    if hard != resource.RLIM_INFINITY and hard < needed:
        raise InputError(
            f"this fleet needs {needed} open files, but the limit is {hard}; raise it with `ulimit -n`"
        )
    # Twice as many, where allowed: a controller that comes back briefly holds two connections.
    resource.setrlimit(
        resource.RLIMIT_NOFILE,
        (2 * needed if hard == resource.RLIM_INFINITY else min(2 * needed, hard), hard),
    )


def keep_freed_memory() -> None:
    """Have glibc reuse large buffers, which it would hand back to the kernel and fault in again each round.

    It keeps up to twice the largest block that it has freed. This one is never touched, so it costs nothing.
    """
    bytes(_KEPT_BYTES // 2)


def wait_turn_when_woken() -> None:
    """On Linux, this thread then no longer pushes aside the one that woke it. It keeps its share of time."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # A sandbox may forbid it.
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
