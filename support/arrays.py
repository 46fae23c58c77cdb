"""Short names for array types, and patterns as the hex digits in which boards and their users write them."""

import re
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import InputError

type Floats = NDArray[np.floating[Any]]
type Complexes = NDArray[np.complexfloating[Any, Any]]
type Indices = NDArray[np.integer[Any]]
type States = NDArray[np.uint8]
"""A state index for each element of a surface, row by row, as seen from the front."""


def states_from_hex(text: str, bits: int = 1) -> States:
    """The states in hex digits, `bits` for each element, the most significant first."""
    digits = "".join(text.split()).lower().removeprefix("0x")
    if not re.fullmatch("[0-9a-f]+", digits):
        raise InputError(f"{text!r:.80} is not a pattern of hex digits")
    flat = np.unpackbits(np.frombuffer(bytes.fromhex(digits + "0"[: len(digits) % 2]), np.uint8))
    groups = flat[: 4 * len(digits) // bits * bits].reshape(-1, bits)
    return (np.packbits(groups, axis=1)[:, 0] >> (8 - bits)).astype(np.uint8)


def states_to_hex(states: States, bits: int = 1) -> str:
    """The inverse of `states_from_hex`, in upper case, padded with zeros to a whole digit."""
    flat = np.unpackbits(states.reshape(-1, 1), axis=1)[:, 8 - bits :].ravel()
    return np.packbits(flat).tobytes().hex().upper()[: -(-len(flat) // 4)]


def bits_for(state_count: int) -> int:
    """The bits that hold one element's state."""
    return (state_count - 1).bit_length()
