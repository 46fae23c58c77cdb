"""All of the server's state between two rounds, and its file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

import msgpack
from pydantic import TypeAdapter

from ..support.errors import InputError
from ..support.files import read_bytes
from .messages import Description, Prepare, Vector

_MAX_BYTES = 2_000_000_000


@dataclass
class Checkpoint:
    """Random streams are keyed by the round, so they need no saving."""

    fleet: Description
    prepare: Prepare
    weights: Vector
    velocity: Vector
    algorithm_state: list[float]
    last_turns: list[int]
    """The last round in which each site trained; 0 if it has not."""
    round: int = 0
    exchanges: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    train_seconds: float = 0.0
    format: Literal[1] = 1


def checkpoint_bytes(checkpoint: Checkpoint) -> bytes:
    return bytes(msgpack.packb(_adapter().dump_python(checkpoint, exclude_none=True)))


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        return _adapter().validate_python(msgpack.unpackb(read_bytes(path, _MAX_BYTES)))
    except ValueError as error:
        raise InputError(f"{path}: the checkpoint is damaged or from a newer risfleet") from error


@cache
def _adapter() -> TypeAdapter[Checkpoint]:
    return TypeAdapter(Checkpoint)
