"""Reading users' files, and writing ours so that neither a crash nor a second writer spoils one."""

import contextlib
import hashlib
import logging
import os
import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from .errors import InputError, RisfleetError


def check_file(path: Path, limit_bytes: int) -> None:
    """Refuse, unread, what is not a file or is larger than `limit_bytes`."""
    if not path.is_file():
        raise InputError(f"{path}: {'a folder, not a file' if path.is_dir() else 'no such file'}")
    if path.stat().st_size > limit_bytes:
        raise InputError(f"{path}: larger than the limit of {limit_bytes / 1e6:,.0f} MB")


def read_bytes(path: Path, limit_bytes: int) -> bytes:
    """The whole file, or an `InputError` that says why it cannot be read."""
    check_file(path, limit_bytes)
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def read_text(path: Path, limit_bytes: int) -> str:
    """The text of a file in UTF-8, UTF-16 or Windows-1252."""
    from bs4.dammit import UnicodeDammit

    logging.getLogger("bs4.dammit").setLevel(logging.ERROR)  # We say what is wrong, and of which file.
    text = UnicodeDammit(read_bytes(path, limit_bytes), user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError(f"{path}: not a text file; save it as CSV or plain text")
    return text


def file_digest(path: Path) -> bytes:
    """The SHA-256 of its content, or nothing if it cannot be read: whoever reads it will say why."""
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError:
        return b""


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path}: {error.strerror}") from error


def check_output(path: Path, kind: str, mark: bytes | Callable[[], bool]) -> None:
    """Refuse an output's name if a file of another `kind` has it.

    `mark` is a regular expression for the start of such a file, or a function that tells.
    """
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.is_dir():
        raise InputError(f"{path}: a folder, not a file")
    with contextlib.suppress(OSError, InputError):
        if path.is_file() and (mark() if callable(mark) else _starts_like(path, mark)):
            return
    raise InputError(f"{path} exists and is not {kind}, so it is left alone; give another name")


def _starts_like(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file:
        return re.match(pattern, file.read(4096), re.DOTALL) is not None


def spreadsheet_text(text: str) -> str:
    """A spreadsheet would run text that starts like a formula; a leading apostrophe keeps it text."""
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", text)
    return "'" * (text.lstrip().startswith(("=", "+", "-", "@")) and not is_number) + text


def write_atomically(path: Path, content: bytes, *, private: bool = False) -> None:
    """Replace `path` in one step: it holds the old content or the new, even after a power cut."""
    if path.is_dir():
        raise InputError(f"{path}: a folder, not a file")
    mode = 0o600 if private else 0o666
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _replace(draft, path)
    except OSError as error:
        raise RisfleetError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if draft.exists():
            draft.unlink()


_PATIENCE_S = 2.0
"""A run that was killed a moment ago may still be on its way out."""
_REPLACE_WAITS_S = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0)


def _replace(draft: Path, path: Path) -> None:
    """Windows, and a share that it serves, refuse while a virus scanner or a viewer has either file open."""
    for wait_s in _REPLACE_WAITS_S:
        try:
            draft.replace(path)
            return
        except PermissionError:
            time.sleep(wait_s)
    draft.replace(path)


@contextlib.contextmanager
def only_writer(folder: Path) -> Iterator[None]:
    """Hold `folder`, and clear it of half-written files. The system frees it however this process ends."""
    from filelock import FileLock, Timeout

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


@contextlib.contextmanager
def only_writer_of(file: Path) -> Iterator[None]:
    """Hold one file that is added to, under whichever name it is reached."""
    from filelock import FileLock, Timeout

    real = file.resolve()
    lock = FileLock(real.with_name(f".{real.name}.lock"))
    if not real.parent.is_dir():
        raise InputError(f"{file}: its folder does not exist")
    try:
        lock.acquire(_PATIENCE_S)
    except Timeout:
        raise InputError(f"another program is writing to {file}; stop it, or use another file") from None
    except OSError as error:
        raise InputError(f"cannot write beside {file}: {error.strerror}") from error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            Path(lock.lock_file).unlink()
        lock.release()
