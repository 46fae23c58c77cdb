"""Samples of features, from a user's NumPy file or array."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from ..support.array_files import check_numbers, read_array, read_named_arrays
from ..support.arrays import Floats
from ..support.errors import InputError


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
