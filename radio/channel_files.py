"""Channels that a user brings: our own `h` and `g`, or the `H` and `G` of the SimRIS channel simulator."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.array_files import Arrays, named, read_arrays
from ..data.array_tables import groups_beside
from ..data.file_sets import Files, described, existing_files
from ..data.sweep_index import Groups
from ..support.errors import InputError
from .channel import Channels

type _Sides = tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]
"""h (n, Q), g (n, Q) and the direct path."""


@dataclass(frozen=True, eq=False)
class ChannelSet:
    channels: Channels
    groups: Groups | None
    """Each sample's region, walk or file, if the files tell them apart."""
    notes: list[str]


def read_channels(path: Files, elements: int, rows: int | None = None) -> Channels:
    """The channels of `read_channel_set`."""
    return read_channel_set(path, elements, rows).channels


def read_channel_set(
    files: Files, elements: int, rows: int | None = None, group_by: str | None = None
) -> ChannelSet:
    """The samples of some files end to end, less blocked ones. A surface with no `rows` is square."""
    paths, sides, found = existing_files(files), [], []
    notes: list[str] = []
    for path in paths:
        arrays = read_arrays(path)
        sides.append(_sides(path, arrays, elements, rows or math.isqrt(elements), notes))
        found.append(groups_beside(path, arrays, len(sides[-1][1]), group_by))
    counts = [len(side[1]) for side in sides]
    groups = None
    if all(found) and len({each.heading for each in found if each}) == 1 and found[0]:
        groups = Groups(found[0].heading, np.concatenate([each.names for each in found if each]))
    elif paths[1:] or group_by:
        groups = Groups.of_files(paths, counts)

    h = np.concatenate([side[0] for side in sides], dtype=np.complex64)
    g = np.concatenate([side[1] for side in sides], dtype=np.complex64)
    directs = [side[2] for side in sides if side[2] is not None]
    if 0 < len(directs) < len(sides):
        raise InputError(f"{described(paths)}: only some of the files have a direct path")
    channels = Channels(h, g, np.concatenate(directs, dtype=np.complex64) if directs else None)
    if not (reached := (h * g).any(axis=1)).any():
        raise InputError(f"{described(paths)}: no sample carries a signal by way of the surface")
    if not reached.all():
        notes.append(f"dropped {(~reached).sum():,} of {len(reached):,} samples, which carry no signal")
        kept = np.flatnonzero(reached)
        channels, groups = channels.take(kept), groups and Groups(groups.heading, groups.names[kept])
    return ChannelSet(channels, groups, list(dict.fromkeys(notes)))


def _sides(path: Path, arrays: Arrays, elements: int, rows: int, notes: list[str]) -> _Sides:
    names = {name.lower() for name in arrays}
    if not names & {"h", "g"}:
        raise InputError(
            f"{path}: no arrays 'h' and 'g' among {', '.join(arrays) or 'its none'}; "
            'if it holds powers, set `layout = "pattern_columns"` or `"pattern_rows"`'
        )
    h, g = named(path, arrays, "h", "g")
    given = "direct" if "direct" in names else "D" if "D" in arrays and "h" not in arrays else None
    direct = named(path, arrays, given)[0] if given else None
    for name, array in arrays.items():
        if (
            direct is None
            and array.dtype.kind == "c"
            and array.size * elements == g.size
            and name.lower() not in ("h", "g")
        ):
            notes.append(f"left out {name}; a direct path must be named `direct`")
    is_simris = "h" not in arrays and (g.ndim == 3 or (path.suffix.lower() == ".mat" and len(g) == 1))
    if is_simris:
        # MATLAB drops a last dimension of one.
        h, g = np.atleast_3d(h), np.atleast_3d(g)
        if h.shape[1] != 1 or g.shape[0] != 1:
            raise InputError(f"{path}: H is {h.shape} and G is {g.shape}; only Nt = Nr = 1 is supported")
        h, g = h[:, 0].T, g[0].T.conj()  # Its gain is |G·diag(φ)·H + D|², and ours conjugates g.
    elif "h" not in arrays and path.suffix.lower() == ".mat":
        raise InputError(
            f"{path}: H is {h.shape} and G is {g.shape}, not SimRIS's N × 1 × n and 1 × N × n; "
            "samples × elements must be named h and g"
        )
    if g.ndim == 2 and h.size == max(h.shape, default=0) == g.shape[1]:  # The transmitter stood still.
        h = np.broadcast_to(h.ravel(), g.shape)
    if h.ndim != 2 or h.shape != g.shape:
        raise InputError(f"{path}: h and g must both be samples × elements, not {h.shape} and {g.shape}")
    if h.shape[1] != elements:
        raise InputError(f"{path}: its channels have {h.shape[1]} elements, but the surface has {elements}")
    if is_simris:  # Its rows of elements count upwards.
        h, g = (side.reshape(len(g), rows, -1)[:, ::-1].reshape(g.shape) for side in (h, g))
    if direct is None:
        return h, g, None
    if direct.size not in (1, len(g)):
        raise InputError(
            f"{path}: the direct path is {direct.shape}, not one number for each of {len(g):,} samples"
        )
    return h, g, np.broadcast_to(direct.ravel(), len(g))
