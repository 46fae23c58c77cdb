"""Keeps boards that hold a model in step with their controller, while they steer."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from ..hil.flashing import install, mounted, roll_back
from ..hil.smp_board import SmpBoard
from ..models.conversion import Conversion, convert
from ..models.image import image_hash
from ..support.errors import HardwareError, RisfleetError
from .watched_bench import WatchedBench


class BoardUpdates:
    """A board that holds no model at the start is only a surface, and is left as it is."""

    def __init__(self, bench: WatchedBench, model: Path | None) -> None:
        """`model` is in use, so an earlier start may have installed it."""
        self._bench = bench
        boards = self._boards()
        self.are_wanted = bool(boards) and all(board.slots().running for board in boards)
        self._installed: set[bytes] = set()
        with suppress(RisfleetError):  # Then no board holds it.
            images = self.prepare(model) if self.are_wanted else ()
            self._installed.update(image_hash(each.image.encode()) for each in images)

    def prepare(self, model: Path | None) -> Sequence[Conversion]:
        """An image for each tile. This is slow, and needs no port."""
        return mounted(convert(model)) if model else ()

    def apply(self, images: Sequence[Conversion], read: Callable[[], None]) -> None:
        """`read` steers between the chunks of an upload. With no images, undo what this has installed."""
        boards = self._boards()
        if not boards or (images and len(images) != len(boards)):
            raise HardwareError("the boards are not connected, or the model is for other tiles")
        for board, image in zip(boards, images, strict=False):
            self._installed.add(image_hash(image.image.encode()))
            install(board, image, lambda _: read())
        for board in () if images else boards:
            slots = board.slots()
            if slots.spare and slots.running and slots.running.hash in self._installed:
                roll_back(board)

    def _boards(self) -> list[SmpBoard]:
        return [board for board in self._bench.boards if isinstance(board, SmpBoard)]
