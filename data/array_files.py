"""The arrays in NumPy, MATLAB and HDF5 files. Pickled objects are never loaded."""

import io
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import check_file, read_bytes, write_atomically

MAX_ARRAY_FILE_BYTES = 4_000_000_000
_HDF5_SUFFIXES = (".h5", ".hdf5")
ARCHIVE_SUFFIXES = (".npz", ".mat", *_HDF5_SUFFIXES)
ARRAY_SUFFIXES = (".npy", *ARCHIVE_SUFFIXES)
_UNREADABLE = (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)

type Arrays = dict[str, NDArray[Any]]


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
    return check_numbers(_read_npy(path), str(path))


def read_named_arrays(path: Path, *names: str) -> list[NDArray[Any]]:
    """The finite arrays `names` of an `.npz` file, in whatever letter case they were saved."""
    return named(path, _read_npz(path), *names)


def named(path: Path, arrays: Arrays, *names: str) -> list[NDArray[Any]]:
    """The finite arrays `names` among those of a file, in whatever letter case they were saved."""
    saved = {name.lower(): name for name in arrays} | {name: name for name in arrays}
    if missing := [name for name in names if name not in saved]:
        raise InputError(f"{path}: no array {missing[0]!r}; it holds {', '.join(arrays) or 'none'}")
    return [check_numbers(arrays[saved[name]], f"{path}: {name}") for name in names]


def read_arrays(path: Path) -> Arrays:
    """Every array of a file, unchecked, in the shape that its maker saw. So is each field of a struct."""
    suffix = path.suffix.lower()
    if suffix == ".npy":
        array = _read_npy(path)
        return {name: array[name] for name in array.dtype.names} if array.dtype.names else {"": array}
    if suffix == ".npz":
        return _read_npz(path)
    check_file(path, MAX_ARRAY_FILE_BYTES)
    try:
        if suffix == ".mat":
            from scipy.io.matlab import loadmat, matfile_version

            if matfile_version(path)[0] < 2:
                return dict(_matlab_arrays(loadmat(path)))
        return _read_hdf5(path)
    except InputError:
        raise
    except Exception as error:  # SciPy and h5py raise many kinds for a damaged file.
        raise InputError(f"{path}: not a {suffix} file that can be read ({error})") from error


def _read_npy(path: Path) -> NDArray[Any]:
    try:
        return np.lib.format.read_array(io.BytesIO(read_bytes(path, MAX_ARRAY_FILE_BYTES)))
    except _UNREADABLE as error:
        raise InputError(f"{path}: not an .npy file of numbers ({error})") from error


def _check_unpacked(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_ARRAY_FILE_BYTES:
        raise InputError(f"{path}: unpacks to more than {MAX_ARRAY_FILE_BYTES / 1e6:,.0f} MB")


def _read_npz(path: Path) -> Arrays:
    arrays = {}
    try:
        content = io.BytesIO(read_bytes(path, MAX_ARRAY_FILE_BYTES))
        with np.lib.npyio.NpzFile(content) as archive:
            _check_unpacked(path, sum(entry.file_size for entry in zipfile.ZipFile(content).infolist()))
            for name in archive:
                try:
                    arrays[name] = np.asarray(archive[name])
                except ValueError as error:
                    if "allow_pickle" not in str(error):
                        raise
                    arrays[name] = np.array(None)  # It is refused only if it is wanted.
    except _UNREADABLE as error:
        raise InputError(f"{path}: not an .npz file of numbers ({error})") from error
    return arrays


def _matlab_arrays(variables: Mapping[str, Any]) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, value in variables.items():
        if name.startswith("__") or not isinstance(value, np.ndarray):
            continue
        if value.dtype.names and value.size == 1:
            fields = {field: value[field].item() for field in value.dtype.names}
            yield from (
                (f"{name}.{key}" if key in variables else key, a) for key, a in _matlab_arrays(fields)
            )
        elif value.dtype == object and all(np.shape(cell) == (1,) for cell in value.flat):  # Cells of text.
            yield name, np.array([str(cell[0]) for cell in value.flat])
        else:
            yield name, value


def _read_hdf5(path: Path) -> Arrays:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        found: list[Any] = []
        file.visititems(lambda _, item: found.append(item))
        # Only what the file itself holds: a dataset may point at any other file.
        datasets = [d for d in found if isinstance(d, h5py.Dataset) and not (d.external or d.is_virtual)]
        datasets = [dataset for dataset in datasets if not dataset.name.startswith("/#") and dataset.size]
        _check_unpacked(path, sum(dataset.nbytes for dataset in datasets))
        arrays: Arrays = {}
        for dataset in datasets:
            array = np.asarray(dataset.asstr()[()] if h5py.check_string_dtype(dataset.dtype) else dataset[()])
            if array.dtype.names == ("real", "imag"):
                array = array["real"] + 1j * array["imag"]
            if (kind := dataset.attrs.get("MATLAB_class")) is not None:
                array = array.T  # MATLAB stores columns first.
                if kind in (b"char", b"cell", "char", "cell"):
                    continue
            name = dataset.name.rpartition("/")[2]
            arrays[dataset.name if name in arrays else name] = (
                array.astype(str) if h5py.check_string_dtype(dataset.dtype) else array
            )
        return arrays


def check_archive_name(path: Path) -> None:
    """Refuse a name whose ending promises what `write_arrays` does not write."""
    if path.suffix and path.suffix.lower() not in ARCHIVE_SUFFIXES:
        raise InputError(f"{path}: the name must end in {' or '.join(ARCHIVE_SUFFIXES)}")


def holds_arrays(path: Path, *names: str) -> bool:
    """Whether a file that `write_arrays` may have written has all of `names`."""
    return set(names) <= set(read_arrays(path) if path.suffix else _read_npz(path))


def write_arrays(path: Path, arrays: Arrays) -> None:
    """Save in the format that the name's ending stands for."""
    check_archive_name(path)
    content = io.BytesIO()
    if path.suffix.lower() == ".mat":
        from scipy.io import savemat

        if large := [name for name, array in arrays.items() if array.nbytes >= 2**31]:
            raise InputError(f"{path}: {large[0]} is over the 2 GB of a .mat file; save it as .h5 or .npz")
        savemat(content, arrays, oned_as="column")
    elif path.suffix.lower() in _HDF5_SUFFIXES:
        import h5py

        with h5py.File(content, "w") as file:
            for name, array in arrays.items():
                file[name] = array.astype(h5py.string_dtype()) if array.dtype.kind == "U" else array
    else:
        np.savez(content, allow_pickle=False, **arrays)
    write_atomically(path, content.getvalue())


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
