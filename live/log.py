"""The log of every reading: plain CSV that survives a kill and never outgrows its limit."""

import contextlib
import hashlib
import logging
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from ..support.errors import InputError
from ..support.system import Closable

DEFAULT_LIMIT_MB = 100.0
NO_MODEL = "none"

_HEADER = b"utc,time_s,pattern,power_dbm,model,activity,loss_db\n"
_LONGEST_LINE = 4096
_RETRY_S = 10.0
_log = logging.getLogger("risfleet.controller")


def model_name(model: bytes | None) -> str:
    """What logs, pages and messages call an ONNX file. The letter keeps it from being read as a number."""
    return NO_MODEL if model is None else f"m-{hashlib.sha256(model).hexdigest()[:8]}"


class ReadingLog(Closable):
    """Appends to `path`. At half of `limit_mb` the file becomes `FILE.old`, in place of the one before.

    Each line goes to the system in one write, so a killed process leaves whole lines. A disk that fills
    costs lines, and never stops the steering.
    """

    def __init__(self, path: Path, limit_mb: float = DEFAULT_LIMIT_MB) -> None:
        self.path = path
        self.problem: str | None = None
        """Why lines are being lost, while they are."""
        self._file_limit = round(limit_mb * 1e6 / 2)
        self._lock = FileLock(path.with_name(f".{path.name}.lock"), thread_local=False)
        self._retry_at_s = 0.0
        self._file: BinaryIO | None = None
        try:
            self._lock.acquire(0)
            self._open()
        except Timeout:
            raise InputError(f"another program is logging to {path}; give another file") from None
        except OSError as error:
            self.close()
            raise InputError(f"cannot log to {path}: {error.strerror}") from error
        except InputError:
            self.close()
            raise

    def write(
        self,
        time_s: float,
        pattern: int | None,
        power_dbm: float,
        model: str,
        activity: str,
        loss_db: float | None = None,
    ) -> None:
        """`pattern` is an index into the site's list, or None for any other. Only a simulation has a loss."""
        cells = (
            datetime.now(UTC).isoformat(timespec="milliseconds"),
            f"{time_s:.3f}",
            "" if pattern is None else str(pattern),
            f"{power_dbm:.2f}",
            model,
            activity,
            "" if loss_db is None else f"{loss_db:.3f}",
        )
        if self.problem and time.monotonic() < self._retry_at_s:
            return
        try:
            self._append(",".join(cells).encode() + b"\n")
            self.problem = None
        except (OSError, InputError) as error:
            problem = f"cannot log to {self.path}: {getattr(error, 'strerror', error)}"
            if not self.problem:
                _log.warning("%s", problem)
            self.problem, self._retry_at_s = problem, time.monotonic() + _RETRY_S
            self._close_file()

    def close(self) -> None:
        self._close_file()
        if self._lock.is_locked:
            with contextlib.suppress(OSError):
                Path(self._lock.lock_file).unlink()
            self._lock.release()

    def _append(self, line: bytes) -> None:
        file = self._file or self._open()
        if self._size + len(line) > self._file_limit:
            self._close_file()
            self.path.replace(self.path.with_name(f"{self.path.name}.old"))
            file = self._open()
        if (written := file.write(line)) < len(line):
            file.truncate(self._size)
            raise OSError(0, "the disk is full")
        self._size += written

    def _open(self) -> BinaryIO:
        self._file = file = self.path.open("a+b", buffering=0)
        file.seek(0)
        if not _HEADER.startswith(file.read(len(_HEADER))):
            raise InputError(f"{self.path} is not a log of readings, and stays as it is; give another file")
        # A power cut or a full disk may have torn the last line.
        start = file.seek(max(file.seek(0, 2) - _LONGEST_LINE, 0))
        self._size = file.truncate(start + file.read().rfind(b"\n") + 1)
        if not self._size:
            self._size = file.write(_HEADER)
        return file

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file = None
