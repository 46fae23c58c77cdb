"""The file that a board stores and runs in place. Numbers are little-endian.

header     MCUboot's 32 bytes, marked as not bootable, so that SMP tools take the file
summary    "RISM"; u16 format, features, classes, probes, floor_cdb, rows, columns, bits; u32 notes' size
notes      for hosts only: see `Notes`. Padded to 4 bytes
table      the features' 257 knots (i16) and 2 spare bytes, unless floor_cdb is 0
plan       only in format 2, for adaptive models: u16 max_readings, u16 count, the opening's rows (u16).
           Padded to 4 bytes. There are then classes + probes + 1 features, and as many scores
layers     u16 outputs, u16 kind; a table for kind 2; then for every four outputs: four biases (i32),
           their weights (i8) and four multipliers (i32). The layer of kind 0 is the last
patterns   the codebook's, then the probes', each packed into whole bytes. Padded to 8 bytes
trailer    MCUboot's SHA-256 of all the above
"""

import hashlib
import struct
from dataclasses import dataclass
from io import BytesIO
from typing import NamedTuple, Self

import msgpack
import numpy as np

from ..support.arrays import Floats, Indices, States, states_from_hex, states_to_hex
from ..support.errors import InputError
from .features import MAX_READINGS
from .integer import (
    LEVEL_MAX,
    TABLE_KNOTS,
    TABLE_POSITIONS,
    FeatureTable,
    IntegerLayer,
    IntegerNetwork,
    check_sizes,
    in_fours,
)

FORMAT = 1
ADAPTIVE_FORMAT = 2
MAGIC = struct.pack("<I", 0x96F3B83D)
MAX_PATTERN_BYTES = 512
_HEADER = struct.Struct("<4sIHHIIB11x")
_NOT_BOOTABLE = 0x10
_SUMMARY = struct.Struct("<4s8HI")
_LAYER = struct.Struct("<HH")
_SCORES, _RELU, _TABLE = range(3)
_HASH_BYTES = 32
_TRAILER_START = struct.pack("<4H", 0x6907, 8 + _HASH_BYTES, 0x10, _HASH_BYTES)
NOTES_AT = _HEADER.size + _SUMMARY.size

# firmware/core/dot.c says why four weights are stored in this order.
_STORED_ORDER = [2, 0, 3, 1]


class SurfaceShape(NamedTuple):
    """A board's elements, and the bits of each one's state."""

    rows: int
    columns: int
    bits: int

    def __str__(self) -> str:
        return f"{self.rows} × {self.columns} elements of {self.bits} bit{'s' * (self.bits != 1)}"

    @property
    def pattern_bytes(self) -> int:
        return -(-self.rows * self.columns * self.bits // 8)

    @property
    def turned(self) -> SurfaceShape:
        """By a quarter."""
        return SurfaceShape(self.columns, self.rows, self.bits)

    @property
    def is_supported(self) -> bool:
        return min(self) > 0 and self.bits <= 8 and self.pattern_bytes <= MAX_PATTERN_BYTES

    def pack(self, states: States) -> bytes:
        """One pattern (Q,), most significant bit first."""
        return bytes.fromhex(states_to_hex(states, self.bits).ljust(2 * self.pattern_bytes, "0"))

    def unpack(self, packed: bytes) -> States:
        """The states (Q,) that `pack` was given."""
        return states_from_hex(packed.hex(), self.bits)[: self.rows * self.columns]


def image_hash(content: bytes) -> bytes:
    """The hash by which SMP knows an image."""
    return content[-_HASH_BYTES:]


def notes_end(start: bytes) -> int:
    """Where the notes end, from an image's first `NOTES_AT` bytes."""
    return NOTES_AT + int(_SUMMARY.unpack_from(start, _HEADER.size)[-1])


class SearchPlan(NamedTuple):
    """What an adaptive model's search needs beside the network, whose last bias holds a reading's cost."""

    pattern_count: int
    opening: tuple[int, ...]
    max_readings: int

    def encode(self) -> bytes:
        count = len(self.opening)
        return struct.pack(f"<{2 + count}H{count % 2 * 2}x", self.max_readings, count, *self.opening)

    @classmethod
    def decode(cls, file: BytesIO, classes: int, probes: int) -> Self:
        max_readings, count = struct.unpack("<2H", _take(file, 4))
        opening = struct.unpack_from(f"<{count}H", _take(file, in_fours(2 * count)))
        listed = classes + probes
        if not (classes and 0 < count < max_readings <= min(MAX_READINGS, listed) and max(opening) < listed):
            raise InputError("the image's search does not fit its patterns")
        return cls(classes, opening, max_readings)


@dataclass(frozen=True, eq=False)
class Image:
    network: IntegerNetwork
    notes: bytes = b""
    surface: SurfaceShape | None = None
    patterns: bytes = b""
    """Packed: one for each class, then one for each probe."""
    plan: SearchPlan | None = None

    @property
    def format(self) -> int:
        """The oldest that can hold it, so that older firmware takes what it can run."""
        return ADAPTIVE_FORMAT if self.plan else FORMAT

    def pattern(self, index: int) -> bytes:
        """One packed pattern, or nothing if there is no such."""
        size = self.surface.pattern_bytes if self.surface else 0
        return self.patterns[index * size : (index + 1) * size]

    def encode(self) -> bytes:
        sizes, table = self.network.sizes, self.network.feature_table
        check_sizes(sizes)
        classes = self.plan.pattern_count if self.plan else sizes[-1]
        probes = len(self.patterns) // self.surface.pattern_bytes - classes if self.surface else 0
        probes = sizes[-1] - classes - 1 if self.plan else probes
        counts = (sizes[0], classes, probes, table.floor_cdb if table else 0, *(self.surface or (0, 0, 0)))
        body = _SUMMARY.pack(b"RISM", self.format, *counts, len(self.notes)) + self.notes
        body += bytes(-len(body) % 4) + (_encode_table(table.knots) if table else b"")
        body += self.plan.encode() if self.plan else b""
        for depth, layer in enumerate(self.network.layers, start=1):
            body += _encode_layer(layer, last=depth == len(self.network.layers))
        body += self.patterns
        body += bytes(-len(body) % 8)
        hashed = _HEADER.pack(MAGIC, 0, _HEADER.size, 0, len(body), _NOT_BOOTABLE, FORMAT) + body
        return hashed + _TRAILER_START + hashlib.sha256(hashed).digest()

    @classmethod
    def decode(cls, content: bytes) -> Self:
        """The image that `content`, as cut by `whole_image`, holds. Raises `InputError` if it is unsound."""
        if content != whole_image(content):
            raise InputError("not a whole risfleet image")
        file = BytesIO(content[_HEADER.size : -len(_TRAILER_START) - _HASH_BYTES])
        tag, version, features, classes, probes, floor_cdb, *shape, notes_bytes = _SUMMARY.unpack(
            _take(file, _SUMMARY.size)
        )
        if tag != b"RISM" or version not in (FORMAT, ADAPTIVE_FORMAT):
            raise InputError(f"not a risfleet image of format {FORMAT} or {ADAPTIVE_FORMAT}")
        notes = _take(file, in_fours(notes_bytes))[:notes_bytes]
        table = FeatureTable(floor_cdb, _decode_table(file)) if floor_cdb else None
        plan = SearchPlan.decode(file, classes, probes) if version == ADAPTIVE_FORMAT else None
        network = IntegerNetwork(_decode_layers(file, features), table)
        check_sizes(network.sizes)
        surface = SurfaceShape(*shape) if shape[-1] else None
        patterns = _take(file, (classes + probes) * (surface.pattern_bytes if surface else 0))
        _take(file, -file.tell() % 8)
        outputs = network.sizes[-1]
        fits = floor_cdb and features == outputs == classes + probes + 1 if plan else outputs == classes
        sound = fits and floor_cdb < TABLE_POSITIONS and not file.read()
        if not sound or (surface and not surface.is_supported):
            raise InputError("the image's parts do not agree")
        return cls(network, notes, surface, patterns, plan)


def whole_image(memory: bytes) -> bytes | None:
    """The image at the start of `memory`, if its hash is right."""
    if len(memory) < _HEADER.size or not memory.startswith(MAGIC):
        return None
    end = _HEADER.size + _HEADER.unpack_from(memory)[4]
    content = memory[:end] + _TRAILER_START + hashlib.sha256(memory[:end]).digest()
    return content if memory.startswith(content) else None


def _take(file: BytesIO, count: int) -> bytes:
    if len(data := file.read(count)) < count:
        raise InputError("the image ends too soon")
    return data


def _encode_table(knots: Indices) -> bytes:
    return knots.astype("<i2").tobytes() + bytes(2)


def _decode_table(file: BytesIO) -> Indices:
    return np.frombuffer(_take(file, 2 * TABLE_KNOTS + 2), "<i2", TABLE_KNOTS)


def _group_type(inputs: int) -> np.dtype[np.void]:
    weights = ("weights", "i1", (in_fours(inputs) // 4, 4, 4))
    return np.dtype([("bias", "<i4", 4), weights, ("multipliers", "<i4", 4)])


def _pair_products(stored: Indices) -> Indices:
    """Winograd's w0·w2 + w1·w3, summed along each row: (groups, 4)."""
    wide = stored.astype(np.int64)
    return np.asarray((wide[..., 0::2] * wide[..., 1::2]).sum(axis=(1, 3)))


def _encode_layer(layer: IntegerLayer, last: bool) -> bytes:
    inputs, outputs = layer.weights.shape
    groups = np.zeros(in_fours(outputs) // 4, _group_type(inputs))
    rows = np.pad(layer.weights.T, [(0, -outputs % 4), (0, -inputs % 4)])
    groups["weights"] = rows.reshape(len(groups), 4, -1, 4).swapaxes(1, 2)[..., _STORED_ORDER]
    groups["bias"] = np.pad(layer.bias, (0, -outputs % 4)).reshape(-1, 4) - _pair_products(groups["weights"])
    groups["multipliers"] = np.pad(layer.multipliers, (0, -outputs % 4)).reshape(-1, 4)
    if last or layer.table is None:
        return _LAYER.pack(outputs, _SCORES if last else _RELU) + groups.tobytes()
    return _LAYER.pack(outputs, _TABLE) + _encode_table(layer.table) + groups.tobytes()


def _decode_layers(file: BytesIO, inputs: int) -> tuple[IntegerLayer, ...]:
    layers, kind = [], _RELU
    while kind != _SCORES:
        outputs, kind = _LAYER.unpack(_take(file, _LAYER.size))
        if not inputs or not outputs or kind > _TABLE:
            raise InputError("the image has an empty layer, or one of an unknown kind")
        table = _decode_table(file) if kind == _TABLE else None
        group = _group_type(inputs)
        groups = np.frombuffer(_take(file, in_fours(outputs) // 4 * group.itemsize), group)
        rows = groups["weights"][..., np.argsort(_STORED_ORDER)].swapaxes(1, 2).reshape(4 * len(groups), -1)
        bias = (groups["bias"] + _pair_products(groups["weights"])).ravel()[:outputs]
        layers.append(
            IntegerLayer(rows[:outputs, :inputs].T, bias, groups["multipliers"].ravel()[:outputs], table)
        )
        inputs = outputs
    return tuple(layers)


@dataclass(frozen=True, eq=False)
class Notes:
    """feature = offset + step · level"""

    offsets: Floats
    steps: Floats
    classes: int
    labels: list[int | float | str] | None = None
    """What the model calls its classes, if not 0, 1, 2…"""
    checks: int = 0

    def levels(self, features: Floats) -> Indices:
        """(n, F) from (n, F). Features beyond the board's range are clipped to it."""
        with np.errstate(over="ignore"):
            exact = (np.asarray(features, np.float64) - self.offsets) / self.steps
        return np.rint(np.clip(exact, -LEVEL_MAX, LEVEL_MAX)).astype(np.int16)

    def label(self, index: int) -> int | float | str:
        return self.labels[index] if self.labels else index

    def encode(self) -> bytes:
        arrays = (values.astype("<f4").tobytes() for values in (self.offsets, self.steps))
        return bytes(msgpack.packb([*arrays, self.classes, self.labels, self.checks]))

    @classmethod
    def decode(cls, content: bytes) -> Self:
        try:
            offsets, steps, classes, labels, checks = msgpack.unpackb(content)
            return cls(np.frombuffer(offsets, "<f4"), np.frombuffer(steps, "<f4"), classes, labels, checks)
        except (ValueError, TypeError) as error:
            raise InputError("the image does not say how to scale features; flash the model again") from error
