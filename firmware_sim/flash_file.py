"""An emulated board's flash: two slots in a file, which suits either emulator and survives a kill."""

import mmap
import struct
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from ..models.image import SurfaceShape
from ..support.arrays import States
from ..support.errors import HardwareError, InputError
from ..support.system import Closable

FILE_BYTES = 16 * 2**20
"""The size of the memory that QEMU maps it to. Most of the file is a hole."""
DEFAULT_SLOT_BYTES = 256 * 1024
_DEFAULT_SURFACE = SurfaceShape(16, 16, 1)
# firmware/ports/mps2-an386.c reads the label too, and writes the pattern that it shows.
_LABEL = struct.Struct("<16sI4H")
_MAGIC = b"risfleet flash 1"
_SHOWN_AT = 2048
_FIRST_SLOT_AT = 4096
_RING_AT, _RING_BYTES = 15 * 2**20, 2**16
"""After two counts, of the bytes written and of those taken: bytes on their way to that firmware."""
_SLOT_SIZES = range(1024, 4 * 2**20 + 1, 8)


class FlashFile(Closable):
    """NOR flash: erasing sets a whole slot to ones, and programming can only clear bits.

    Without a `path` it lasts until closed. Without a `surface` the board takes the shape of its model's
    patterns. A file keeps the slot size that it was made with.
    """

    def __init__(
        self, path: Path | None = None, surface: SurfaceShape | None = None, slot_bytes: int | None = None
    ) -> None:
        if surface and not surface.is_supported:
            raise InputError(
                f"cannot emulate {surface}: the limit is 4,096 bits in all, and 8 for an element"
            )
        if slot_bytes is not None and slot_bytes not in _SLOT_SIZES:
            raise InputError("a slot takes 1 kB to 4 MB, in multiples of 8 bytes")
        self.surface, self.any_surface = surface or _DEFAULT_SURFACE, surface is None
        with ExitStack() as stack:
            self.path = path or Path(stack.enter_context(tempfile.TemporaryDirectory())) / "flash.bin"
            try:
                self._open(stack, slot_bytes)
            except BlockingIOError as error:
                raise HardwareError(f"{self.path}: another emulator is using it") from error
            except OSError as error:
                raise InputError(f"{self.path}: {error.strerror}") from error
            self._opened = stack.pop_all()

    def _open(self, stack: ExitStack, slot_bytes: int | None) -> None:
        if not self.path.exists():
            self.path.touch()
        file = stack.enter_context(self.path.open("r+b", buffering=0))
        if sys.platform != "win32":
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.slot_bytes = slot_bytes or DEFAULT_SLOT_BYTES
        if label := file.read(_LABEL.size):
            magic, self.slot_bytes, *_ = _LABEL.unpack(label.ljust(_LABEL.size))
            if magic != _MAGIC or self.slot_bytes not in _SLOT_SIZES:
                raise InputError(
                    f"{self.path}: not an emulated board's flash, so left alone; name a new file"
                )
            if slot_bytes not in (None, self.slot_bytes):
                raise InputError(f"{self.path}: its slots have {self.slot_bytes:,} bytes; name a new file")
        file.seek(0)
        file.write(_LABEL.pack(_MAGIC, self.slot_bytes, *self.surface, self.any_surface))
        file.truncate(FILE_BYTES)
        self._memory = stack.enter_context(mmap.mmap(file.fileno(), FILE_BYTES))
        self.empty_ring()

    def empty_ring(self) -> None:
        self._memory[_RING_AT : _RING_AT + 8] = bytes(8)

    def put_in_ring(self, data: bytes) -> int:
        """Offer bytes to the firmware on QEMU. Returns how many fitted."""
        # Words are read and written whole, since the firmware runs meanwhile.
        with memoryview(self._memory)[_RING_AT : _RING_AT + 8].cast("I") as counts:
            written, taken = counts[0], counts[1]
            start = written % _RING_BYTES
            piece = data[: min(_RING_BYTES - (written - taken) % 2**32, _RING_BYTES - start)]
            self._memory[_RING_AT + 8 + start : _RING_AT + 8 + start + len(piece)] = piece
            counts[0] = (written + len(piece)) % 2**32
        return len(piece)

    def shown_states(self) -> States:
        """The pattern that the firmware on QEMU has set, row by row."""
        return self.surface.unpack(self._memory[_SHOWN_AT : _SHOWN_AT + self.surface.pattern_bytes])

    def _span(self, slot: int, offset: int, count: int) -> slice:
        start = _FIRST_SLOT_AT + slot * self.slot_bytes + offset
        return slice(start, start + count)

    def read(self, slot: int, offset: int, count: int) -> bytes:
        return self._memory[self._span(slot, offset, count)]

    def overwrite(self, slot: int, offset: int, data: bytes) -> None:
        """Change bytes against flash's rules, as damage does."""
        self._memory[self._span(slot, offset, len(data))] = data

    def erase(self, slot: int) -> None:
        self.overwrite(slot, 0, b"\xff" * self.slot_bytes)

    def program(self, slot: int, offset: int, data: bytes) -> None:
        cleared = int.from_bytes(self.read(slot, offset, len(data))) & int.from_bytes(data)
        self.overwrite(slot, offset, cleared.to_bytes(len(data)))

    def close(self) -> None:
        self._opened.close()
