"""The Python board's two slots: the twin of firmware/core/slots.c, which explains the marks."""

import struct
from dataclasses import dataclass
from typing import NamedTuple

from ..hil.smp_protocol import Code
from ..models.image import MAGIC, Image, image_hash, whole_image
from ..support.errors import InputError
from .flash_file import FlashFile

_MARK = struct.Struct("<II")
_WORD_BYTES = _MARK.size
_MARKS_BYTES = 32 * _WORD_BYTES
_ALL_ONES = 0xFFFFFFFF


class Refusal(Exception):
    """Becomes the reply to the request in hand."""

    def __init__(self, code: Code, reason: str) -> None:
        self.reply = {"rc": int(code), "rsn": reason}


class Stored(NamedTuple):
    content: bytes
    image: Image

    @property
    def hash(self) -> bytes:
        return image_hash(self.content)


@dataclass
class _Upload:
    total: int = 0
    name: bytes = b""
    at: int = 0
    unwritten: bytes = b""


class SlotPair:
    """Making one is a power-up."""

    def __init__(self, flash: FlashFile) -> None:
        self._flash = flash
        self.capacity = flash.slot_bytes - _MARKS_BYTES
        self._stored = [self._open(0), self._open(1)]
        self._spare, self._trial_pending = 0, False
        self.reset()

    def reset(self) -> None:
        confirmed = self._confirmed_slot()
        chosen = self._spare if self._trial_pending else confirmed
        self.running = None if chosen is None else self._stored[chosen]
        self._on_trial = chosen != confirmed
        self._spare = int(chosen == 0)
        self._trial_pending = False
        self._upload = _Upload()

    def states(self) -> list[dict[str, object]]:
        """SMP's slot 0 is whichever runs, and slot 1 the spare."""
        spare_starts_next = self._confirmed_slot() == self._spare
        permanent = spare_starts_next and not self._on_trial
        rows = [
            (self.running, False, not self._on_trial, False),
            (
                self._stored[self._spare],
                permanent or self._trial_pending,
                spare_starts_next and self._on_trial,
                permanent,
            ),
        ]
        return [
            {"slot": number, "version": "1.0.0", "hash": stored.hash, "bootable": True, "pending": pending}
            | {"confirmed": confirmed, "active": number == 0, "permanent": for_good}
            for number, (stored, pending, confirmed, for_good) in enumerate(rows)
            if stored
        ]

    def mark(self, wanted: bytes | None, for_good: bool, again: bool = False) -> None:
        spare = None if again and not self._serial_number(self._spare) else self._stored[self._spare]
        is_running = for_good and self.running is not None and wanted in (None, b"", self.running.hash)
        if not is_running and not (spare and spare.hash == wanted):
            raise Refusal(Code.NOT_FOUND, "no such image to try or confirm")
        if for_good:
            self._confirm(1 - self._spare if is_running else self._spare)
        self._on_trial &= not is_running
        self._trial_pending = not for_good

    def erase_spare(self) -> None:
        if self._on_trial:
            raise Refusal(Code.BAD_STATE, "an image is on trial; confirm it or reset")
        self._stored[self._spare], self._trial_pending, self._upload = None, False, _Upload()
        self._flash.erase(self._spare)

    def upload(self, offset: int, data: bytes, total: int | None, name: bytes) -> int:
        """Returns the offset to go on from. Data for any other is ignored."""
        if offset == 0:
            if not total or not data.startswith(MAGIC):
                raise Refusal(Code.INVALID, "not the start of an image")
            if total > self.capacity:
                raise Refusal(Code.NO_MEMORY, "the image is larger than a slot")
            if not name or (total, name) != (self._upload.total, self._upload.name):
                self.erase_spare()
                self._upload = _Upload(total, name)
        if offset == self._upload.at < self._upload.total:
            try:
                self._append(self._upload, data)
            except Refusal:
                self._upload = _Upload()
                raise
        return self._upload.at

    def _append(self, upload: _Upload, data: bytes) -> None:
        if len(data) > upload.total - upload.at:
            raise Refusal(Code.INVALID, "data past the end of the image")
        start, waiting = upload.at - len(upload.unwritten), upload.unwritten + data
        whole = len(waiting) - len(waiting) % _WORD_BYTES
        self._flash.program(self._spare, start, waiting[:whole])
        upload.at, upload.unwritten = upload.at + len(data), waiting[whole:]
        if upload.at == upload.total:
            self._stored[self._spare] = self._open(self._spare)
            if self._stored[self._spare] is None:
                raise Refusal(Code.CORRUPT, "the image is damaged or does not suit this board")

    def _open(self, slot: int) -> Stored | None:
        if (content := whole_image(self._flash.read(slot, 0, self.capacity))) is None:
            return None
        try:
            image = Image.decode(content)
        except InputError:
            return None
        suits = self._flash.any_surface or image.surface in (None, self._flash.surface)
        return Stored(content, image) if suits else None

    def _marks(self, slot: int) -> list[tuple[int, int]]:
        return list(_MARK.iter_unpack(self._flash.read(slot, self.capacity, _MARKS_BYTES)))

    def _serial_number(self, slot: int) -> int:
        return max((serial for serial, check in self._marks(slot) if serial ^ check == _ALL_ONES), default=0)

    def _confirmed_slot(self) -> int | None:
        serials = [self._serial_number(slot) if self._stored[slot] else 0 for slot in (0, 1)]
        return serials.index(max(serials)) if any(serials) else None

    def _confirm(self, slot: int) -> None:
        if self._confirmed_slot() == slot:
            return
        serial, marks = max(map(self._serial_number, (0, 1))) + 1, self._marks(slot)
        if (_ALL_ONES, _ALL_ONES) not in marks:
            raise Refusal(Code.UNKNOWN, "cannot mark the image; upload it again")
        offset = self.capacity + _WORD_BYTES * marks.index((_ALL_ONES, _ALL_ONES))
        self._flash.program(slot, offset, _MARK.pack(serial, serial ^ _ALL_ONES))
