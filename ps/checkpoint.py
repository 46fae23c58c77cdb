"""All of the server's state between two rounds, and its file."""

import hashlib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import msgpack
import numpy as np
from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import read_bytes
from .messages import Description, Prepare, Vector
from .site_marks import DataMark

_MAX_BYTES = 2_000_000_000
_ABSURD_WEIGHT = 1e15


def _stored(values: Any) -> list[float] | bytes:
    return values if isinstance(values, bytes) else [float(value) for value in values]


def _raw(values: list[float] | bytes | Floats) -> Any:
    if isinstance(values, np.ndarray):
        return values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    return values


@dataclass
class Checkpoint:
    """Random streams are keyed by the round, so they need no saving."""

    fleet: Description
    prepare: Prepare
    weights: Vector
    velocity: Vector
    algorithm_state: Annotated[list[float] | bytes | Floats, PlainValidator(_stored), PlainSerializer(_raw)]
    """In a run the algorithm's own array, which can be as large as a model for each site. In a file, flat."""
    last_turns: list[int]
    """The last round in which each site trained; 0 if it has not."""
    round: int = 0
    exchanges: int = 0
    bytes_up: int = 0
    bytes_down: int = 0
    train_seconds: float = 0.0
    algorithm_shape: list[int] | None = None
    algorithm_type: str = "float64"
    step_scale: float = 1.0
    """Multiplies the scenario's step."""
    site_data: dict[str, DataMark] = field(default_factory=dict)

    def keep_algorithm_state(self, state: Floats) -> None:
        if state is not self.algorithm_state:
            self.algorithm_state = state
            self.algorithm_shape, self.algorithm_type = list(state.shape), state.dtype.name

    def algorithm_state_like(self, fresh: Floats) -> Floats:
        """The state as it was kept. Format 1 holds no shape, and takes that of a `fresh` one if it can."""
        values = self.algorithm_state
        if isinstance(values, bytes):
            values = np.frombuffer(values, np.dtype(self.algorithm_type).newbyteorder("<"))
        state = np.array(values, self.algorithm_type)
        if self.algorithm_shape is not None:
            return state.reshape(self.algorithm_shape)
        return state.reshape(fresh.shape) if state.size == fresh.size else state


def checkpoint_bytes(checkpoint: Checkpoint) -> bytes:
    state = msgpack.packb(_adapter().dump_python(checkpoint, exclude_none=True))
    return bytes(msgpack.packb({"format": 2, "sha256": hashlib.sha256(state).digest(), "state": state}))


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        match msgpack.unpackb(read_bytes(path, _MAX_BYTES)):
            case {"format": 2, "sha256": digest, "state": bytes(state)} if (
                hashlib.sha256(state).digest() == digest
            ):
                return _adapter().validate_python(msgpack.unpackb(state))
            case {"format": 1} as fields:
                return _checked(_adapter().validate_python(fields))
        raise ValueError("unknown format, or wrong checksum")
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path}: the checkpoint is damaged or from a newer risfleet; restore it, or start a new run"
        ) from error


def _checked(old: Checkpoint) -> Checkpoint:
    """Format 1 has no checksum, but a flipped exponent shows. It describes the data of one site only."""
    for vector in (old.weights, old.velocity):
        if not np.abs(vector).max(initial=0) < _ABSURD_WEIGHT:
            raise ValueError("absurd weights")
    old.site_data[old.fleet.site] = DataMark(old.fleet.train_samples, old.fleet.test_samples)
    return old


@cache
def _adapter() -> TypeAdapter[Checkpoint]:
    return TypeAdapter(Checkpoint)
