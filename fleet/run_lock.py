"""Keeps two servers from writing to one run folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from ..support.errors import InputError

_PATIENCE_S = 2.0
"""A run that was killed a moment ago may still be on its way out."""


@contextlib.contextmanager
def only_writer(folder: Path) -> Iterator[None]:
    """Hold `folder`, and clear it of half-written files. The system frees it however this process ends."""
    is_new, lock = not folder.exists(), FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(_PATIENCE_S)
    except Timeout:
        raise InputError(f"another run is writing to {folder}; stop it, or give another --out") from None
    except OSError as error:
        raise InputError(f"cannot use {folder} as the run's folder: {error.strerror}") from error
    try:
        for draft in folder.glob(".checkpoint.msgpack.*.tmp"):
            draft.unlink()
        yield
    finally:
        with contextlib.suppress(OSError):
            (folder / ".lock").unlink()
        lock.release()
        with contextlib.suppress(OSError):
            if is_new:
                folder.rmdir()  # It is empty only if the run never began.
