"""The driver for boards that run risfleet's firmware: patterns, models and their two slots."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..data.array_files import load_features
from ..models.image import FORMAT, NOTES_AT, Notes, SurfaceShape, notes_end
from ..models.integer import LEVEL_MAX, MAX_GUESSES, Ranking, in_cdbm
from ..support.arrays import Indices, States
from ..support.errors import HardwareError, InputError, LinkFault
from .board import Board, BoardInfo
from .smp_client import Refused, SmpClient
from .smp_protocol import Command, model_id

# Generous for a 16 MHz core: an STM32F4 may take 2 s to erase a sector.
_ERASE_S, _HASH_S, _PROGRAM_S, _INFER_S = 4.0, 2.0, 0.1, 0.1
_SMALLEST_CHUNK_BYTES = 64
_UPLOAD_OVERHEAD_BYTES = 32
_UPLOAD_SETBACKS = 8


class Slot(NamedTuple):
    hash: bytes
    confirmed: bool


class Slots(NamedTuple):
    running: Slot | None
    spare: Slot | None


class StoredModel(NamedTuple):
    """The model that a board ran when asked. Requests made with it fail once another has taken its place."""

    id: int
    notes: Notes


class Choices(NamedTuple):
    labels: list[int | float | str]
    """A class's index, unless the model has labels of its own."""
    clipped: int
    """How many samples had a feature beyond the board's range."""


class SearchStep(NamedTuple):
    row: int
    """The pattern that the board has set: one of its codebook, or past that a probe."""
    done: bool
    """It is the choice, and needs no reading."""


class SmpBoard(Board):
    """A board that reports its own shape, and can run a model."""

    surface: SurfaceShape
    any_surface: bool
    """An emulator that takes the shape of its model's patterns."""
    image_bytes: int
    """The largest image that a slot holds."""
    image_format: int
    """The newest that the firmware runs. With format 2 it also came to steer by itself."""
    _known: tuple[bytes, StoredModel] | None = None
    """The last model that was read, by its hash. Reading its notes takes longer than a search."""

    @cached_property
    def _client(self) -> SmpClient:
        return SmpClient(self.link)

    def request(self, command: Command, work_s: float = 0.0, **fields: object) -> dict[str, Any]:
        """The reply to any command that is safe to repeat."""
        return self.retry(lambda: self._client.request(command, work_s, **fields))

    def identify(self) -> BoardInfo:
        self.resynchronise()
        try:
            facts = self._client.request(Command.INFO)
        except Refused:
            facts = {}
        if "risfleet" not in facts:
            raise HardwareError(
                f"{self.link.port}: speaks SMP but does not run risfleet's firmware; check --port"
            )
        if facts["risfleet"] != FORMAT:
            raise HardwareError(
                f"{self.link.port}: its firmware takes format {facts['risfleet']}, and this risfleet writes "
                f"{FORMAT}; install the firmware from `risfleet board firmware`"
            )
        self.surface = SurfaceShape(facts["rows"], facts["columns"], facts["bits"])
        self.any_surface, self.image_bytes = facts["any_surface"], facts["image_bytes"]
        self.image_format = facts.get("image_format", FORMAT)
        self._request_bytes: int = facts["request_bytes"]
        running = _slots(self._client.request(Command.READ_STATE)).running
        model = running.hash.hex()[:16] + " (on trial)" * (not running.confirmed) if running else None
        details = {"model": model, "image_bytes": self.image_bytes}
        info = BoardInfo(facts["board"], facts["rows"], facts["columns"], 2 ** facts["bits"], details=details)
        if self.any_surface:  # A change of shape does not make it another board.
            self.info = info
        return info

    def resynchronise(self) -> None:
        self.link.write(b"\n")

    def send_pattern(self, states: States) -> None:
        self._client.request(Command.WRITE_PATTERN, states=self.surface.pack(states))

    def fetch_pattern(self) -> States:
        packed = self._client.request(Command.READ_PATTERN)["states"]
        if len(packed) != self.surface.pattern_bytes:
            raise HardwareError(f"{self.link.port}: the board's surface has changed; open it again")
        return self.surface.unpack(packed)

    def model(self) -> StoredModel:
        """The running model, read from the board itself."""
        if (running := self.slots().running) is None:
            raise HardwareError(
                f"{self.link.port}: the board holds no model; give it one with `risfleet flash`"
            )
        if self._known is None or self._known[0] != running.hash:
            self._known = running.hash, self._read_model(model_id(running.hash))
        return self._known[1]

    def _read_model(self, name: int) -> StoredModel:
        start = b""
        while len(start) < NOTES_AT or len(start) < notes_end(start):
            start += self.request(Command.READ_IMAGE, id=name, off=len(start))["data"]
        return StoredModel(name, Notes.decode(start[NOTES_AT : notes_end(start)]))

    def choose(self, features: Path | str | ArrayLike) -> Choices:
        """The running model's choice for each sample of an array (n, F) or a NumPy file."""
        model = self.model()
        levels = model.notes.levels(load_features(features, len(model.notes.steps)))
        labels = [model.notes.label(self.infer(model, sample).guesses[0]) for sample in levels]
        return Choices(labels, int((np.abs(levels) == LEVEL_MAX).any(axis=1).sum()))

    def infer(self, model: StoredModel, levels: Indices, top: int = 1) -> Ranking:
        """Run the model on one sample (F,) from `model.notes.levels`. The pattern stays as it is."""
        return self._rank(Command.INFER, model, levels, top)

    def decide(self, model: StoredModel, readings_dbm: ArrayLike, top: int = MAX_GUESSES) -> Ranking:
        """From one reading for each probe, the board sets its best guess and returns the `top` best.

        Probe k is set by `set_stored_pattern(model, model.notes.classes + k)`. Read the `guesses` as checks
        with `top=model.notes.checks`.
        """
        readings_cdbm, self.wanted = in_cdbm(readings_dbm), None
        return self._rank(Command.DECIDE, model, readings_cdbm, top)

    def steer(self, model: StoredModel, count: int = 0, last_dbm: float = 0.0) -> SearchStep:
        """Begin a search, or give it its `count`-th reading. The board sets the next pattern by itself.

        Read the step's `row`, which the board has set, and pass the reading on until the step is `done`.
        """
        reading = (
            {"x": in_cdbm(last_dbm).astype("<i2").tobytes()} if count else {"checks": model.notes.checks}
        )
        self.wanted = None
        reply = self.request(Command.STEER, _INFER_S, id=model.id, n=count, **reading)
        return SearchStep(reply["index"], reply["done"])

    def set_stored_pattern(self, model: StoredModel, index: int) -> None:
        """Set a pattern that the model carries. The codebook's come first, and then the probes'."""
        self.wanted = None
        self.request(Command.WRITE_PATTERN, id=model.id, index=int(index))

    def _rank(self, command: Command, model: StoredModel, inputs: Indices, top: int) -> Ranking:
        if inputs.shape != model.notes.steps.shape:
            raise InputError(f"the model takes {len(model.notes.steps)} values at a time, not {inputs.shape}")
        reply = self.request(command, _INFER_S, id=model.id, x=inputs.astype("<i2").tobytes(), top=top)
        return Ranking(reply["top"], reply["scores"], reply["sum"])

    def slots(self) -> Slots:
        return _slots(self.request(Command.READ_STATE))

    def upload(self, image: bytes, progress: Callable[[int], object] = lambda _: None) -> int:
        """Write the spare slot, reporting each offset reached. Returns how much was already there."""
        first = {"len": len(image), "sha": hashlib.sha256(image).digest()}
        largest = self._request_bytes - _UPLOAD_OVERHEAD_BYTES
        offset, chunk_bytes, setbacks, resumed_at = 0, largest, 0, 0

        def send_chunk() -> int:
            nonlocal chunk_bytes
            if offset == 0:  # Short, since the board may answer that it has this much already.
                data, work_s, extra = image[:_SMALLEST_CHUNK_BYTES], _ERASE_S, first
            else:
                data, extra = image[offset : offset + chunk_bytes], {}
                work_s = _HASH_S if offset + len(data) == len(image) else _PROGRAM_S
            # Shorter chunks get through a noisy line; they grow back after each success.
            tried, chunk_bytes = chunk_bytes, max(chunk_bytes // 2, _SMALLEST_CHUNK_BYTES)
            reached: int = self._client.request(Command.UPLOAD, work_s, off=offset, data=data, **extra)["off"]
            chunk_bytes = min(tried * 3 // 2, largest)
            return reached

        while offset < len(image):
            reached = self.retry(send_chunk)
            setbacks += reached <= offset
            if setbacks > _UPLOAD_SETBACKS:
                raise HardwareError(f"{self.link.port}: the board keeps restarting; check its power supply")
            if offset == 0:
                resumed_at = reached if reached > _SMALLEST_CHUNK_BYTES else 0
            progress(offset := reached)
        return resumed_at

    def erase(self) -> None:
        """Empty the spare slot."""
        self.request(Command.ERASE, _ERASE_S)

    def mark(self, image_hash: bytes, *, confirm: bool, again: bool = False) -> None:
        """Have an image tried at the next `reset`, or with `confirm` kept for good.

        With `again`, the board refuses a spare image that has never been confirmed, as after a failed trial.
        """
        extra = {"again": True} if again else {}
        self.request(Command.WRITE_STATE, _PROGRAM_S, hash=image_hash, confirm=confirm, **extra)

    def reset(self) -> None:
        """Sent once only, since a second reset would end a trial. `slots` tells whether it arrived."""
        self.wanted = None
        with suppress(LinkFault):
            self._client.request(Command.RESET, _PROGRAM_S)
        self.info = self.retry(self.identify)


def _slots(state: dict[str, Any]) -> Slots:
    found = {image["slot"]: Slot(image["hash"], image["confirmed"]) for image in state["images"]}
    return Slots(found.get(0), found.get(1))
