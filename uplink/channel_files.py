"""Channels files: NumPy archives that hold n draws of each link."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.array_files import read_named_arrays
from ..support.errors import InputError
from ..support.files import write_atomically
from .channels import Channels
from .settings import MAX_DEVICES, MAX_ELEMENTS

FORMAT = 1
_AXES = {"h_kr": "KM", "h_rb": "M", "h_re": "M", "h_kb": "K", "h_ke": "K"}


def write_channels(path: Path, draws: Sequence[Channels]) -> None:
    content = io.BytesIO()
    arrays = {name: np.array([getattr(draw, name) for draw in draws]) for name in _AXES}
    np.savez(content, allow_pickle=False, format=FORMAT, **arrays)
    write_atomically(path, content.getvalue())


def read_channels(path: Path | str) -> list[Channels]:
    """The draws in a file with `h_kr` (n, K, M), `h_rb` and `h_re` (n, M), `h_kb` and `h_ke` (n, K).

    Other arrays are ignored. A single draw may leave out the first axis.
    """
    found = read_named_arrays(Path(path), *_AXES)
    arrays = {name: array.astype(complex) for name, array in zip(_AXES, found, strict=True)}
    shape = arrays["h_kr"].shape
    if len(shape) not in (2, 3) or 0 in shape:
        raise InputError(f"{path}: h_kr has the shape {shape}; it must be (draws, devices, elements)")
    *leading, devices, elements = shape
    if devices > MAX_DEVICES or elements > MAX_ELEMENTS:
        raise InputError(
            f"{path}: h_kr has {devices} devices and {elements} elements; "
            f"the limits are {MAX_DEVICES} and {MAX_ELEMENTS}"
        )
    for name, axes in _AXES.items():
        array = arrays[name]
        expected = (*leading, *(devices if axis == "K" else elements for axis in axes))
        if array.shape != expected:
            raise InputError(
                f"{path}: {name} has the shape {array.shape}, but h_kr's {shape} calls for {expected}"
            )
    if not leading:
        return [Channels(**arrays)]
    return [Channels(**{name: array[draw] for name, array in arrays.items()}) for draw in range(shape[0])]
