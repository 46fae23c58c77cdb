"""Channels that a user brings: NumPy's `.npz`, or the `.mat` of the SimRIS channel simulator."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.array_files import MAX_ARRAY_FILE_BYTES, check_numbers, read_named_arrays
from ..support.errors import InputError
from ..support.files import check_file
from .channel import Channels

CHANNEL_SUFFIXES = (".npz", ".mat")


def read_channels(path: Path, elements: int, notes: list[str] | None = None) -> Channels:
    """The channels of a file, for a surface of `elements` elements, less those that are blocked."""
    h, g = _read_simris(path) if path.suffix.lower() == ".mat" else read_named_arrays(path, "h", "g")
    if g.ndim == 2 and h.shape in (g.shape[1:], (1, g.shape[1])):  # The transmitter stood still.
        h = np.broadcast_to(h, g.shape)
    if h.ndim != 2 or h.shape != g.shape:
        raise InputError(f"{path}: h and g must both be samples × elements, not {h.shape} and {g.shape}")
    if h.shape[1] != elements:
        raise InputError(f"{path}: its channels have {h.shape[1]} elements, but the surface has {elements}")
    channels = Channels(h.astype(np.complex64), g.astype(np.complex64))
    if not (reached := (channels.h * channels.g).any(axis=1)).any():
        raise InputError(f"{path}: no sample carries a signal")
    if notes is not None and not reached.all():
        notes.append(f"dropped {(~reached).sum():,} of {len(reached):,} samples, which carry no signal")
    return Channels(channels.h[reached], channels.g[reached])


def _read_simris(path: Path) -> list[NDArray[Any]]:
    from scipy.io import loadmat

    check_file(path, MAX_ARRAY_FILE_BYTES)
    try:
        variables = loadmat(path, variable_names=["H", "G"])
    except Exception as error:  # SciPy raises many kinds for a damaged or HDF5-based file.
        raise InputError(f"{path}: cannot read it ({error}); save it in MATLAB with -v7") from error
    if "H" not in variables or "G" not in variables:
        raise InputError(f"{path}: needs SimRIS's variables H (N × Nt × n) and G (Nr × N × n)")
    # MATLAB drops a last dimension of one.
    h, g = (np.atleast_3d(check_numbers(np.asarray(variables[name]), f"{path}: {name}")) for name in "HG")
    if h.shape[1] != 1 or g.shape[0] != 1:
        raise InputError(f"{path}: H is {h.shape} and G is {g.shape}; only Nt = Nr = 1 is supported")
    # SimRIS's gain is |G·diag(φ)·H|², and ours conjugates g.
    return [h[:, 0].T, g[0].T.conj()]
