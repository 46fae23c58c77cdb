"""Makes room for a fleet's sockets. Past the limit on open files, ZeroMQ spins and says nothing."""

import sys

from ..support.errors import InputError

_SPARE = 128
_FOR_A_CONTROLLER = 2
"""Its connection, and its socket's mailbox."""


def allow_sockets(connections: int, controllers: int = 0) -> None:
    """Raise this process's limit for a server's `connections` or for hosting `controllers`, or refuse."""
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
