"""Boards that run risfleet's firmware. They report their own size, so a scenario gives their surface."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..firmware.build import build_firmware
from ..firmware_sim.flash_file import FlashFile
from ..firmware_sim.qemu_board import Mps2Board
from ..firmware_sim.smp_board import EmulatedSmpBoard
from ..hil.smp_board import SmpBoard
from ..models.image import SurfaceShape
from ..support.errors import RisfleetError


@contextmanager
def _in_python(
    flash: Path | None = None, surface: SurfaceShape | None = None, slot_kb: int | None = None
) -> Iterator[EmulatedSmpBoard]:
    with FlashFile(flash, surface, slot_kb and 1024 * slot_kb) as file:
        yield EmulatedSmpBoard(file)


@contextmanager
def _on_qemu(
    flash: Path | None = None, surface: SurfaceShape | None = None, slot_kb: int | None = None
) -> Iterator[Mps2Board]:
    if sys.platform == "win32":
        raise RisfleetError("QEMU cannot keep its flash in a file on Windows; use `board sim smp`, or WSL")
    with (
        FlashFile(flash, surface, slot_kb and 1024 * slot_kb) as file,
        tempfile.TemporaryDirectory() as folder,
        Mps2Board(build_firmware("mps2-an386", Path(folder)), file) as board,
    ):
        yield board


class Smp(SmpBoard):
    """Its emulator is written in Python, and needs no toolchain."""

    emulator = _in_python


class SmpOnQemu(SmpBoard):
    """Its emulator is the C firmware itself, built on the spot and run on QEMU's Cortex-M4."""

    emulator = _on_qemu
