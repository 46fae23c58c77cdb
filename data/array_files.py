"""Reading users' NumPy files. Pickled objects are never loaded."""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import read_bytes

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


def load_features(source: Path | str | ArrayLike, feature_count: int) -> Floats:
    """Samples (n, F) from an array, a .npy file, or the `features` of a .npz file.

    A sample may have any shape that holds F values, and one sample may stand alone.
    """
    if isinstance(source, Path | str):
        name, path = str(source), Path(source)
        array = read_named_arrays(path, "features")[0] if path.suffix.lower() == ".npz" else read_array(path)
    else:
        name, array = "the features", check_numbers(np.asarray(source), "the array of features")
    if not array.size:
        raise InputError(f"{name}: no samples")
    if array.dtype.kind == "c" or np.abs(array).max() > np.finfo(np.float32).max:
        raise InputError(f"{name}: features must be real numbers within the range of float32")
    if array.size != feature_count and (array.ndim == 0 or array[0].size != feature_count):
        shape = " × ".join(map(str, array.shape)) or "one number"
        raise InputError(f"{name}: the model takes n × {feature_count} features, not {shape}")
    return array.reshape(-1, feature_count).astype(np.float64)
