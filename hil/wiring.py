"""The groups of elements that one broken part takes with it: boards, rows, columns and shift registers."""

from collections.abc import Sequence

import numpy as np

from ..models.mounting import element_order
from ..support.arrays import Indices, bits_for
from .settings import TileSettings

_REGISTER_BITS = 8
_SMALLEST_GROUP = 4


def pattern_bytes(elements: int, state_count: int) -> list[Indices]:
    """The elements of each 8-bit register, on a board that shifts its pattern out in the order given."""
    size = max(_REGISTER_BITS // bits_for(state_count), 1)
    return np.split(np.arange(elements), range(size, elements, size))


def element_groups(
    shape: tuple[int, int],
    state_count: int,
    tiles: Sequence[TileSettings],
    registers: Sequence[Indices] | None = None,
) -> dict[str, Indices]:
    """Each group's places on the surface, by a name that says where it is, seen from the front and from 1.

    `shape` and `registers` are those of one board, in its own numbering. Unknown registers are guessed.
    """
    order = element_order([shape] * len(tiles), tiles)
    columns, size = len(order[0]), shape[0] * shape[1]
    grid = np.arange(order.size).reshape(-1, columns)
    groups = {f"row {number}": row for number, row in enumerate(grid, 1)}
    groups |= {f"column {number}": column for number, column in enumerate(grid.T, 1)}
    for tile, places in zip(tiles, np.argsort(order.ravel()).reshape(len(tiles), size), strict=True):
        if len(tiles) > 1:
            groups[f"the board on {tile.port}"] = places
            own = places.reshape(shape)
            groups |= {_described(line, columns): line for line in (*own, *own.T)}
        for members in registers or ():
            groups[f"the shift register of {_described(places[members], columns)}"] = places[members]
        kind = "one byte of the pattern" if registers else "one byte of the pattern, as in a shift register"
        for members in pattern_bytes(size, state_count):
            groups[f"{_described(places[members], columns)} ({kind})"] = places[members]
    return {name: members for name, members in groups.items() if len(members) >= _SMALLEST_GROUP}


def _described(places: Indices, columns: int) -> str:
    """Such as `column 5, rows 1 to 8`."""
    (top, bottom), (left, right) = ((each.min() + 1, each.max() + 1) for each in np.divmod(places, columns))
    if top == bottom:
        return f"row {top}, columns {left} to {right}"
    if left == right:
        return f"column {left}, rows {top} to {bottom}"
    return f"{place_name(places[0], columns)} to {place_name(places[-1], columns)}"


def place_name(element: int, columns: int) -> str:
    return f"row {element // columns + 1} column {element % columns + 1}"
