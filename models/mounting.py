"""How boards are mounted to make a surface, and where each element then lies."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from ..support.arrays import Indices
from ..support.errors import InputError
from ..support.settings import Settings

Rotation = Literal[0, 90, 180, 270]


class Mounting(Settings):
    """One board's place in a surface. Seen from the front, row 1, column 1 is top left."""

    row: int = Field(default=1, ge=1, le=16)
    """The board's row among the tiles, from the top."""
    column: int = Field(default=1, ge=1, le=16)
    """Its column, from the left."""
    rotation_deg: Rotation = 0
    """How far the board is turned clockwise, seen from the front."""
    mirrored: bool = False
    """The board counts its columns from the right."""


def element_order(shapes: Sequence[tuple[int, int]], tiles: Sequence[Mounting]) -> Indices:
    """For each place on the surface (rows, columns), the element there, counted through board after board.

    `shapes` are the boards' own rows and columns, and `tiles` run row by row.
    """
    rows: dict[int, list[Indices]] = {}
    first = 0
    for (height, width), tile in zip(shapes, tiles, strict=True):
        numbers = first + np.arange(height * width).reshape(height, width)
        seen = np.rot90(numbers[:, ::-1] if tile.mirrored else numbers, -tile.rotation_deg // 90)
        rows.setdefault(tile.row, []).append(seen)
        first += numbers.size
    if len({seen.shape for row in rows.values() for seen in row}) > 1:
        raise InputError("as mounted, the tiles differ in rows or columns; check each one's `rotation_deg`")
    return np.block(list(rows.values()))
