"""Powers in a NumPy, MATLAB or HDF5 file: a matrix with vectors that label it, or a long table's columns."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..support.errors import InputError, suggestion
from .array_files import Arrays, read_arrays
from .cells import folded
from .grid import Grid, column_of
from .headings import (
    Columns,
    Layout,
    Meaning,
    ask,
    check_declared,
    declared_roles,
    is_derived,
    is_linear,
    is_not_received,
    meaning_of,
    words,
)
from .long_tables import long_readings, numbered
from .readings import Field, Readings
from .sweep_index import FILE, Groups
from .wide_tables import wide_readings

_ANGLES = {"angle", "azimuth", "az", "elevation", "el", "theta", "phi"}
"""These could be the receiver's or the beams'."""


def read_array_table(
    path: Path, layout: Layout, columns: Columns | None, notes: list[str], *, one_of_many: bool
) -> Readings:
    saved = read_arrays(path)
    arrays = {name: np.squeeze(array) for name, array in saved.items() if array.dtype.kind in "biufUS"}
    if "format" in arrays and "features" in arrays:  # As `dataset` writes it, whose `power` is in mW.
        with np.errstate(divide="ignore", invalid="ignore"):
            arrays = {"power_dbm": 10 * np.log10(arrays["power"])} if "power" in arrays else {}
    by_name = columns if isinstance(columns, Mapping) else None
    declared = {list(arrays)[index]: role for index, role in declared_roles(by_name, list(arrays)).items()}
    meanings: dict[str, Meaning] = {name: declared.get(name) or meaning_of(name) for name in arrays}
    matrices = [name for name, array in arrays.items() if array.ndim > 1 and array.dtype.kind in "iuf"]
    matrices = [name for name in matrices if meanings[name] in ("power_dbm", "unknown")]
    received = [
        n for n in meanings if meanings[n] == "power_dbm" and not is_derived(n) and not is_not_received(n)
    ]
    rivals = [name for name in declared if declared[name] == "power_dbm"] or [
        n for n in received if n in matrices
    ]
    lowered = {name.lower() for name in saved}
    if not rivals and ({"h", "g"} <= lowered or "cascade" in lowered):
        raise InputError(f"{path}: holds channels, for which the site needs a `surface`, and no `layout`")
    rivals = rivals or [name for name in received if arrays[name].ndim == 1 and not matrices][:1] or matrices
    if not rivals:
        raise InputError(f"{path}: no matrix of powers in dBm among {', '.join(saved) or 'its arrays'}")
    if len(rivals) > 1:
        ask(str(path), f"{' and '.join(rivals):.200} could each be the powers", rivals[0], "power_dbm")
    name, powers = rivals[0], arrays[rivals[0]]
    if is_linear(name):
        raise InputError(f"{path}: {name} must be in dBm, not in linear units")

    if powers.ndim < 2:
        vectors = {name: array for name, array in arrays.items() if array.shape == (powers.size,)}
        return long_readings(
            path, list(vectors), _grid(*vectors.values()), by_name, notes, one_of_many=one_of_many
        )
    if layout == "long" and columns and not by_name:
        if powers.shape[1:] != (len(columns),):
            raise InputError(f"{path}: `columns` has {len(columns)} roles, but the matrix is {powers.shape}")
        return long_readings(
            path, numbered(len(columns)), _grid(*powers.T), columns, notes, one_of_many=one_of_many
        )

    del arrays[name]
    if layout == "long":
        layout = _layout_by_labels(path, name, powers, arrays, meanings)
    if layout == "pattern_rows":
        powers = powers.reshape(len(powers), -1)
    else:
        powers = powers.reshape(-1, powers.shape[-1])
    inner = {key: role for key, role in by_name.items() if key.startswith("column ")} if by_name else columns
    check_declared(str(path), by_name, [name, *arrays, *(inner if by_name and inner else ())])
    readings = wide_readings(path, None, _grid(*powers.T), layout, inner, notes)
    sweeps, patterns = readings.power_dbm.shape
    notes.append(f"read {name or 'the matrix'} as {sweeps:,} sweeps of {patterns:,} patterns")
    return _labelled(readings, arrays, meanings, set(declared))


def _grid(*vectors: NDArray[Any]) -> Grid:
    return Grid(np.arange(1, len(vectors[0]) + 1), list(map(column_of, vectors)))


def _layout_by_labels(
    path: Path, name: str, powers: NDArray[Any], arrays: Arrays, meanings: dict[str, Meaning]
) -> Layout:
    """A vector of positions or patterns shows which way a matrix lies. Our own name for it does too."""
    if powers.ndim == 2 and powers.shape[0] != powers.shape[1]:
        for other, array in arrays.items():
            labels = meanings[other] in ("position", "pattern", "group") and not is_derived(other)
            labels &= not words(other) & _ANGLES
            if labels and array.ndim and len(array) in powers.shape:
                down = len(array) == len(powers)
                return "pattern_rows" if down == (meanings[other] == "pattern") else "pattern_columns"
    if name != "power_dbm":
        raise InputError(
            f"{path}: {name or 'the matrix'} is {' × '.join(map(str, powers.shape))}; set `layout` to "
            '"pattern_columns" if each row is a sweep, or to "pattern_rows" if each is a pattern'
        )
    return "pattern_columns"


def _labelled(
    readings: Readings, arrays: Arrays, meanings: dict[str, Meaning], declared: set[str]
) -> Readings:
    """`readings`, with the positions, groups and names that lie beside its matrix."""
    (sweeps, pattern_count), fields, patterns = readings.power_dbm.shape, [], readings.patterns
    for name, array in arrays.items():
        meaning = "remark" if is_derived(name) and name not in declared else meanings[name]
        # Angles that are as many as the patterns are the patterns' own.
        if meaning == "pattern" and array.shape == (pattern_count,):
            patterns = column_of(array)
        elif array.shape == (sweeps,) or (array.ndim == 2 and len(array) == sweeps and meaning == "position"):
            meaning = "remark" if meaning in ("pattern", "power_dbm") else meaning
            vectors = array.reshape(sweeps, -1).T
            fields += [
                Field(
                    name if len(vectors) == 1 else f"{name} {index + 1}",
                    meaning,
                    column_of(vector),
                    name in declared,
                )
                for index, vector in enumerate(vectors)
            ]
    has_position = any(field.meaning == "position" for field in fields)
    inner = [field for field in readings.fields if not (has_position and field.meaning == "position")]
    return replace(readings, fields=inner + fields, patterns=patterns)


def groups_beside(path: Path, arrays: Arrays, count: int, group_by: str | None) -> Groups | None:
    """The array `group_by`, or else one named such as `region`, that groups `count` samples."""
    fitting = [name for name, a in arrays.items() if a.size == count and a.dtype.kind in "biufUS"]
    wanted = [n for n in fitting if (folded(n) == folded(group_by) if group_by else meaning_of(n) == "group")]
    if not wanted:
        if group_by and group_by != FILE:
            raise InputError(
                f"{path}: no array {group_by!r} of {count:,} values to group by; "
                f"{suggestion(group_by, [*fitting, FILE])}"
            )
        return None
    return Groups.of(wanted[0], column_of(arrays[wanted[0]].ravel()))
