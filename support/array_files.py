"""Reading users' NumPy files. Pickled objects are never loaded."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .files import read_bytes

MAX_ARRAY_FILE_BYTES = 4_000_000_000
_UNREADABLE = (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile)


def check_numbers(array: NDArray[Any], source: str) -> NDArray[Any]:
    """`array`, if it holds finite numbers only."""
    if array.dtype.kind not in "biufc":
        raise InputError(f"{source} must hold numbers, not {array.dtype}")
    if not np.isfinite(array).all():
        index = np.argwhere(~np.isfinite(array))[0].tolist()
        raise InputError(f"{source} is not finite at index {index}")
    return array


def read_array(path: Path) -> NDArray[Any]:
    """The finite numbers of an `.npy` file."""
    try:
        array = np.lib.format.read_array(io.BytesIO(read_bytes(path, MAX_ARRAY_FILE_BYTES)))
    except _UNREADABLE as error:
        raise InputError(f"{path}: not an .npy file of numbers ({error})") from error
    return check_numbers(array, str(path))


def read_named_arrays(path: Path, *names: str) -> list[NDArray[Any]]:
    """The finite arrays `names` of an `.npz` file, in whatever letter case they were saved."""
    try:
        content = io.BytesIO(read_bytes(path, MAX_ARRAY_FILE_BYTES))
        with np.lib.npyio.NpzFile(content) as archive:
            if sum(entry.file_size for entry in zipfile.ZipFile(content).infolist()) > MAX_ARRAY_FILE_BYTES:
                raise InputError(f"{path}: unpacks to more than {MAX_ARRAY_FILE_BYTES / 1e6:,.0f} MB")
            saved = {name.lower(): name for name in archive} | {name: name for name in archive}
            if missing := [name for name in names if name not in saved]:
                raise InputError(f"{path}: no array {missing[0]!r}; it holds {', '.join(archive) or 'none'}")
            return [check_numbers(np.asarray(archive[saved[name]]), f"{path}: {name}") for name in names]
    except _UNREADABLE as error:
        raise InputError(f"{path}: not an .npz file of numbers ({error})") from error
