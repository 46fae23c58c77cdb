"""Puts a model on boards. A board keeps its old model until the new one has matched the reference on it."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..models.conversion import Conversion
from ..models.image import Image, SurfaceShape, image_hash
from ..models.integer import LEVEL_MAX, MAX_GUESSES, Ranking
from ..models.reference_graph import reference_scores
from ..support.errors import HardwareError, InputError, LinkFault, RisfleetError
from ..support.seeding import random_stream
from .settings import TileSettings
from .smp_board import SmpBoard, StoredModel
from .smp_client import Refused
from .smp_protocol import Code, Command, model_id
from .surface import element_order

_TRIAL_SAMPLES = 6
_MAX_STEPS = 20


@dataclass(frozen=True)
class Flashed:
    port: str
    board: str
    uploaded_bytes: int
    """Less than the image's size where an upload was resumed, and 0 where the board had the image."""


def mounted(image: Image, rotation_deg: int = 0, mirrored: bool = False) -> Image:
    """`image` for a board that is turned clockwise, or counts its columns from the right."""
    tile = TileSettings.parse({"port": "any", "rotation_deg": rotation_deg, "mirrored": mirrored}, "mounting")
    if (seen := image.surface) is None or not (rotation_deg or mirrored):
        return image
    own = seen.turned if rotation_deg % 180 else seen
    places = np.argsort(element_order([(own.rows, own.columns)], [tile]).ravel())
    count = len(image.patterns) // seen.pattern_bytes
    patterns = b"".join(own.pack(seen.unpack(image.pattern(index))[places]) for index in range(count))
    return replace(image, surface=own, patterns=patterns)


def flash(
    conversion: Conversion,
    port: str,
    *,
    baud: int | None = None,
    progress: Callable[[int], object] = lambda _: None,
) -> Flashed:
    """Upload, try and confirm a model. `progress` hears how many of the image's bytes the board holds."""
    content = conversion.image.encode()
    with _open(port, baud) as board:
        _check_fit(board, conversion.image.surface, len(content))
        surface, pattern = board.surface, board.read_pattern()
        try:
            uploaded_bytes = _install(board, conversion, content, progress)
        except HardwareError as error:
            if not isinstance(error.__cause__, LinkFault):  # The board still answers.
                with suppress(RisfleetError):
                    board.set_pattern(pattern)
            raise
        if board.surface == surface:
            board.set_pattern(pattern)
        progress(len(content))
        return Flashed(port, board.info.name, uploaded_bytes)


def flash_all(
    conversion: Conversion,
    ports: Sequence[str],
    *,
    baud: int | None = None,
    progress: Callable[[str, int], object] = lambda *_: None,
) -> dict[str, Flashed | RisfleetError]:
    """`flash` several boards at once. One board's failure does not stop the others."""
    devices = [port if "://" in port else Path(port).resolve() for port in ports]
    if len(set(devices)) < len(ports):
        raise InputError("the same port is given twice")
    abandoned = threading.Event()

    def report(port: str, offset: int) -> None:
        if abandoned.is_set():
            raise HardwareError(f"{port}: interrupted")
        progress(port, offset)

    def flash_one(port: str) -> Flashed | RisfleetError:
        try:
            return flash(conversion, port, baud=baud, progress=partial(report, port))
        except RisfleetError as error:
            return error

    with ThreadPoolExecutor(max(len(ports), 1)) as pool:
        try:
            return dict(zip(ports, pool.map(flash_one, ports), strict=True))
        finally:
            abandoned.set()


def _open(port: str, baud: int | None) -> SmpBoard:
    try:
        return SmpBoard(port, baud=baud)
    except HardwareError as error:
        if type(error.__cause__) is not LinkFault:
            raise
        raise HardwareError(
            f"{port}: no answer; check the board's power, and that it runs risfleet's firmware "
            "(`risfleet board firmware`), since stock firmware takes no models"
        ) from error


def _check_fit(board: SmpBoard, surface: SurfaceShape | None, image_bytes: int) -> None:
    if image_bytes > board.image_bytes:
        raise InputError(
            f"{board.link.port}: the model takes {image_bytes:,} bytes, and the board's memory holds "
            f"{board.image_bytes:,}; use narrower layers or fewer patterns"
        )
    if surface and surface != board.surface and not board.any_surface:
        raise InputError(
            f"{board.link.port}: the model's patterns are for a surface of {surface}, and the board has "
            f"{board.surface}; flash the model of this board's own site"
        )


def _install(
    board: SmpBoard, conversion: Conversion, content: bytes, progress: Callable[[int], object]
) -> int:
    """Each step follows from what the board now holds, so a reset at any point only repeats some work."""
    wanted, uploaded_bytes, tried = image_hash(content), 0, False
    for _ in range(_MAX_STEPS):
        running, spare = board.slots()
        try:
            if running and running.hash == wanted:
                if tried and running.confirmed:
                    return uploaded_bytes
                _try_out(board, conversion, StoredModel(model_id(wanted), conversion.notes))
                tried = True
                board.mark(wanted, confirm=True)
            elif running and not running.confirmed:
                board.reset()
            elif spare and spare.hash == wanted:
                board.mark(wanted, confirm=False)
                board.reset()
            else:
                uploaded_bytes += len(content) - board.upload(content, progress)
        except Refused as refusal:
            if refusal.code == Code.BAD_STATE:  # The board has restarted.
                continue
            _end_trial(board)
            if refusal.code != Code.UNKNOWN or uploaded_bytes or not (running and running.hash == wanted):
                raise
            # An image that was already there has used up its marks. A new upload renews them.
            board.erase()
    _end_trial(board)
    raise HardwareError(f"{board.link.port}: the board keeps restarting; check its power supply")


def _end_trial(board: SmpBoard) -> None:
    with suppress(HardwareError):
        for _ in range(3):
            if (running := board.slots().running) is None or running.confirmed:
                return
            board.reset()


def _try_out(board: SmpBoard, conversion: Conversion, model: StoredModel) -> None:
    """Every score must match the reference graph's, on typical and extreme inputs."""
    image, rng = conversion.image, random_stream(0, "trial")
    feature_count = image.network.sizes[0]
    extremes = rng.choice([-LEVEL_MAX, LEVEL_MAX], (2, feature_count))
    levels = np.concatenate([conversion.test_levels[:_TRIAL_SAMPLES], extremes])
    same = all(
        board.infer(model, sample, MAX_GUESSES) == Ranking.of(scores, MAX_GUESSES)
        for sample, scores in zip(levels, reference_scores(image.network, levels), strict=True)
    )
    if image.surface and image.network.feature_table:
        readings_cdbm = rng.integers(-7000, -4000, (_TRIAL_SAMPLES, feature_count))
        expected = reference_scores(image.network, readings_cdbm, from_readings=True)
        for readings_dbm, scores in zip(readings_cdbm / 100, expected, strict=True):
            wanted = Ranking.of(scores, MAX_GUESSES), image.pattern(int(scores.argmax()))
            # Twice if need be, since a reset between the two requests clears the pattern.
            same &= any(
                (board.decide(model, readings_dbm), board.request(Command.READ_PATTERN)["states"]) == wanted
                for _ in range(2)
            )
    if not same:
        _end_trial(board)
        raise HardwareError(
            f"{board.link.port}: the board's results differ from the reference, so it keeps its old model; "
            "rebuild its firmware, and check its port of the core"
        )
