"""Channels that a user brings: our own `h` and `g`, their `cascade`, or the `H` and `G` of SimRIS."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.array_files import MAX_ARRAY_FILE_BYTES, Arrays, named, read_arrays
from ..data.array_tables import groups_beside
from ..data.file_sets import Files, described, existing_files
from ..data.sweep_index import Groups
from ..support.errors import InputError
from .channel import Channels
from .settings import RadioSettings

type _Array = NDArray[Any]

_MAX_BYTES = 4 * MAX_ARRAY_FILE_BYTES
"""Of `h`, once it stands beside every sample and subcarrier."""
_AXES = "samples × subcarriers × antennas × elements"


@dataclass(frozen=True, eq=False)
class ChannelSet:
    channels: Channels
    groups: Groups | None
    """Each sample's region, walk or file, if the files tell them apart."""
    notes: list[str]


def read_channels(
    path: Files, elements: int, rows: int | None = None, radio: RadioSettings | None = None
) -> Channels:
    """The channels of `read_channel_set`."""
    return read_channel_set(path, elements, rows, radio=radio).channels


def read_channel_set(
    files: Files,
    elements: int,
    rows: int | None = None,
    group_by: str | None = None,
    radio: RadioSettings | None = None,
) -> ChannelSet:
    """The samples of some files end to end, less blocked ones. A surface with no `rows` is square.

    The files decide how many antennas and subcarriers there are. `radio` only settles which an axis holds.
    """
    paths, sides, found = existing_files(files), [], []
    notes: list[str] = []
    for path in paths:
        arrays = read_arrays(path)
        sides.append(_stored(path, arrays, elements, rows or math.isqrt(elements), radio, notes))
        found.append(groups_beside(path, arrays, len(sides[-1].g), group_by))
        if (own := _size(sides[-1])) != (first := _size(sides[0])):
            raise InputError(f"{path} has {own}, but {paths[0]} has {first}")
    if (needed := 8 * sum(side.h.size for side in sides)) > _MAX_BYTES:
        raise InputError(
            f"{described(paths)}: {_size(sides[0])} would need {needed / 1e9:,.0f} GB; "
            f"the limit is {_MAX_BYTES / 1e9:.0f}"
        )
    if sides[0].h.ndim > 2:
        notes.append(f"its channels have {_size(sides[0])}")
    counts = [len(side.g) for side in sides]
    groups = None
    if all(found) and len({each.heading for each in found if each}) == 1 and found[0]:
        groups = Groups(found[0].heading, np.concatenate([each.names for each in found if each]))
    elif paths[1:] or group_by:
        groups = Groups.of_files(paths, counts)

    h = np.concatenate([side.h for side in sides], dtype=np.complex64)
    g = np.concatenate([side.g for side in sides], dtype=np.complex64)
    directs = [side.direct for side in sides if side.direct is not None]
    if 0 < len(directs) < len(sides):
        raise InputError(f"{described(paths)}: only some of the files have a direct path")
    channels = Channels(h, g, np.concatenate(directs, dtype=np.complex64) if directs else None)
    if not (reached := (h * g).any(axis=tuple(range(1, h.ndim)))).any():
        raise InputError(f"{described(paths)}: no sample carries a signal by way of the surface")
    if not reached.all():
        notes.append(f"dropped {(~reached).sum():,} of {len(reached):,} samples, which carry no signal")
        kept = np.flatnonzero(reached)
        channels, groups = channels.take(kept), groups and Groups(groups.heading, groups.names[kept])
    return ChannelSet(channels, groups, list(dict.fromkeys(notes)))


def _size(channels: Channels) -> str:
    counts = {"subcarrier": channels.subcarriers, "antenna": channels.antennas}
    return " and ".join(f"{count:,} {word}{'s' * (count > 1)}" for word, count in counts.items())


def _stored(
    path: Path, arrays: Arrays, elements: int, rows: int, radio: RadioSettings | None, notes: list[str]
) -> Channels:
    """One file's channels, as views of its arrays."""
    names = {name.lower() for name in arrays}
    if not names & {"h", "g", "cascade"}:
        raise InputError(
            f"{path}: no arrays 'h' and 'g', and no 'cascade', among {', '.join(arrays) or 'its none'}; "
            'if it holds powers, set `layout = "pattern_columns"` or `"pattern_rows"`'
        )
    is_cascade = "cascade" in names and not {"h", "g"} <= names
    given = "direct" if "direct" in names else "D" if "D" in arrays and "H" in arrays else None
    direct = named(path, arrays, given)[0] if given else None
    is_simris = False
    if is_cascade:
        h, g = _cascade_sides(path, named(path, arrays, "cascade")[0], radio)
    else:
        h, g = named(path, arrays, "h", "g")
        is_matlab = path.suffix.lower() == ".mat"
        is_simris = "h" not in arrays and (g.ndim == 3 or (is_matlab and len(g) == 1))
        if is_matlab and "h" not in arrays and not is_simris:
            raise InputError(
                f"{path}: H is {h.shape} and G is {g.shape}, not SimRIS's N × Nt × n and 1 × N × n; "
                "samples × elements must be named h and g"
            )
        h, g = (_simris_sides if is_simris else _own_sides)(path, h, g)
    if h.shape[-1] != elements:
        raise InputError(
            f"{path}: its channels have {h.shape[-1]} elements, but the surface has {elements}"
            + "; elements must be the last axis" * (elements in h.shape)
        )
    if is_simris:  # Its rows of elements count upwards.
        h, g = (side.reshape(-1, rows, elements // rows)[:, ::-1].reshape(side.shape) for side in (h, g))
    shape = h.shape[:3]
    if direct is not None:
        direct = _direct(path, direct.T if is_simris else direct, shape)
    else:
        notes += [
            f"left out {name}; a direct path must be named `direct`"
            for name, array in arrays.items()
            if array.dtype.kind == "c"
            and array.size in (len(h), math.prod(shape))
            and name.lower() not in ("h", "g", "cascade")
        ]
    channels = Channels(h, g, direct)
    return channels.take(np.s_[:, 0, 0]) if shape[1:] == (1, 1) else channels


def _simris_sides(path: Path, h: _Array, g: _Array) -> tuple[_Array, _Array]:
    """From H (N, Nt, n) and G (Nr, N, n). Its gain is |G·diag(φ)·H + D|², and ours conjugates g."""
    h, g = np.atleast_3d(h), np.atleast_3d(g)  # MATLAB drops a last dimension of one.
    if h.ndim > 3 or g.shape != (1, len(h), h.shape[2]):
        raise InputError(
            f"{path}: H is {h.shape} and G is {g.shape}, not SimRIS's N × Nt × n and 1 × N × n; "
            "the receiver must have one antenna (Nr = 1), and other layouts must be named h and g"
        )
    return h.T[:, None], g[0].T.conj()[:, None, None]


def _own_sides(path: Path, h: _Array, g: _Array) -> tuple[_Array, _Array]:
    """h (n, K, M, Q) and g (n, K, 1, Q). What does not change along an axis may be stored once."""
    shapes = f"not {h.shape} and {g.shape}"
    if h.ndim <= 2 and g.shape[-1:] == (h.size,) == (max(h.shape, default=0),):
        h = h.reshape(1, -1)
    if h.ndim == g.ndim == 3 and g.shape[1] > 1 and (g == g[:, :1]).all():
        raise InputError(
            f"{path}: g is alike all along its middle axis, which may be antennas or subcarriers; "
            f"save h as {_AXES}, and g with one antenna"
        )
    # g has no antennas, so a third axis that only h has holds them.
    h_lacks = {2: (1, 2), 3: (2,) if g.ndim > 2 and g.shape[1] > 1 else (1,)}.get(h.ndim, ())
    h, g = np.expand_dims(h, h_lacks), np.expand_dims(g, {2: (1, 2), 3: (2,)}.get(g.ndim, ()))
    if h.ndim == g.ndim == 4 and g.shape[2] == 1 and h.shape[3] == g.shape[3] and h.size and g.size:
        count, tones = len(g), max(h.shape[1], g.shape[1])
        if len(h) in (1, count) and {h.shape[1], g.shape[1]} <= {1, tones}:
            h, g = (np.broadcast_to(side, (count, tones, *side.shape[2:])) for side in (h, g))
            return h, g
    raise InputError(
        f"{path}: h and g must both be samples × elements, or {_AXES} with one antenna for g, {shapes}"
    )


def _cascade_sides(path: Path, cascade: _Array, radio: RadioSettings | None) -> tuple[_Array, _Array]:
    """The cascade is conj(g)·h, so it stands for h beside a g of ones."""
    lacks: tuple[int, ...] = (1, 2) if cascade.ndim == 2 else ()
    if cascade.ndim == 3:
        count = cascade.shape[1]
        is_antennas, is_tones = (
            (count == radio.antennas, count == radio.subcarriers) if radio else (False,) * 2
        )
        if is_antennas == is_tones and count > 1:
            raise InputError(
                f"{path}: cascade is {cascade.shape}, whose {count} may be antennas or subcarriers; "
                f"set only one of radio.antennas and radio.subcarriers to {count}, or save it as {_AXES}"
            )
        lacks = (1,) if is_antennas else (2,)
    if (h := np.expand_dims(cascade, lacks)).ndim != 4 or not h.size:
        raise InputError(f"{path}: cascade must be samples × elements, or {_AXES}, not {cascade.shape}")
    return h, np.broadcast_to(np.complex64(1), h[:, :, :1].shape)


def _direct(path: Path, direct: _Array, shape: tuple[int, ...]) -> _Array:
    """(n, K, M), from an array that may lack the axes of length 1, or from one number."""
    if direct.size == 1:
        return np.broadcast_to(direct.ravel(), shape)
    if np.squeeze(direct).shape != tuple(length for length in shape if length > 1):
        more = f" × {shape[1]} subcarriers × {shape[2]} antennas" * (shape[1:] != (1, 1))
        raise InputError(
            f"{path}: the direct path is {direct.shape}, "
            f"not one number for each of {shape[0]:,} samples{more}"
        )
    return direct.reshape(shape)
