"""Updates of a few bits a weight. docs/protocol.md specifies the bytes.

Each block of values is scaled by its largest and rounded at random, so that the errors of sites and rounds
average out and no site needs a memory of its own. Zero stays zero.
"""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Floats
from .messages import Packed, Train, Update

BLOCK = 128
_FLOAT = np.dtype("<f4")


@dataclass(frozen=True)
class Packing:
    """Only the first `parameter_count` of a model's values lose bits: a variance must not turn negative."""

    bits: int
    parameter_count: int

    def pack(self, request: Train, update: Update, rng: np.random.Generator) -> Packed:
        count = self.parameter_count

        def change(weights: Floats) -> bytes:
            return self._packed(weights[:count] - request.weights[:count], weights[count:], rng)

        def extra(vector: Floats) -> bytes:
            is_model = len(vector) == len(request.weights)
            return self._packed(vector[:count], vector[count:], rng) if is_model else vector.tobytes()

        return Packed(
            weights=change(update.weights),
            loss=update.loss,
            dual=update.dual,
            snapshot=None if update.snapshot is None else change(update.snapshot),
            vectors={name: extra(vector) for name, vector in (update.vectors or {}).items()} or None,
        )

    def unpack(self, request: Train, packed: Packed) -> Update:
        """Raises a ValueError for data of the wrong length."""
        count, length = self.parameter_count, len(request.weights)

        def weights(data: bytes) -> Floats:
            values = self._unpacked(data, length)
            values[:count] += request.weights[:count]
            return values

        def extra(name: str, data: bytes) -> Floats:
            is_model = (request.returns or {}).get(name) == length
            return self._unpacked(data, length) if is_model else np.frombuffer(data, _FLOAT)

        with np.errstate(all="ignore"):  # What is not finite is refused next.
            return Update(
                weights=weights(packed.weights),
                loss=packed.loss,
                dual=packed.dual,
                snapshot=None if packed.snapshot is None else weights(packed.snapshot),
                vectors={name: extra(name, data) for name, data in (packed.vectors or {}).items()} or None,
            )

    def model_bytes(self, weight_count: int) -> int:
        return 4 * self._blocks + self._code_bytes + 4 * (weight_count - self.parameter_count)

    @property
    def _blocks(self) -> int:
        return -(-self.parameter_count // BLOCK)

    @property
    def _code_bytes(self) -> int:
        return -(-self.parameter_count * self.bits // 8)

    @property
    def _zero(self) -> int:
        """The code of 0. Codes run from 0 to twice this."""
        return (1 << self.bits - 1) - 1

    def _packed(self, values: Floats, whole: Floats, rng: np.random.Generator) -> bytes:
        blocks = np.pad(values, (0, -len(values) % BLOCK)).reshape(-1, BLOCK)
        scales = np.abs(blocks).max(axis=1, keepdims=True)
        levels = blocks / np.where(scales > 0, scales, 1) * self._zero
        below = np.floor(levels)
        codes = (below + (rng.random(blocks.shape, np.float32) < levels - below) + self._zero).astype("<u2")
        bits = np.unpackbits(codes.view(np.uint8), bitorder="little").reshape(-1, 16)
        stream = np.packbits(bits[: len(values), : self.bits], bitorder="little")
        return b"".join(part.tobytes() for part in (scales.astype(_FLOAT), stream, whole.astype(_FLOAT)))

    def _unpacked(self, data: bytes, length: int) -> Floats:
        if len(data) != (size := self.model_bytes(length)):
            raise ValueError(
                f"it packs a model into {len(data):,} bytes, where {self.bits} bits take {size:,}"
            )
        count, start = self.parameter_count, 4 * self._blocks
        stream = np.frombuffer(data, np.uint8, self._code_bytes, start)
        bits = np.unpackbits(stream, count=count * self.bits, bitorder="little").reshape(count, self.bits)
        codes = bits @ (1 << np.arange(self.bits)).astype(np.float32)
        scales = np.frombuffer(data, _FLOAT, self._blocks).repeat(BLOCK)[:count]
        whole = np.frombuffer(data[start + self._code_bytes :], _FLOAT)
        return np.concatenate([(codes - self._zero) / self._zero * scales, whole])


def packing_of(bits: int | None, parameter_count: int) -> Packing | None:
    """For a `prepare` with these `update_bits`."""
    return Packing(bits, parameter_count) if bits else None


def upload_bytes(request: Train, packing: Packing | None) -> int:
    """Of the vectors in the reply. The rest of it is under a hundred bytes, and the vectors' names."""
    weight_count = len(request.weights)
    model = packing.model_bytes(weight_count) if packing and not request.plain else 4 * weight_count
    lengths = [weight_count] * (1 + (request.snapshot_step is not None))
    lengths += (request.returns or {}).values()
    return sum(model if length == weight_count else 4 * length for length in lengths)
