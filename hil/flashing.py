"""Puts a model on boards. A board keeps its old model until the new one has matched the reference on it."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ..models.conversion import Conversion
from ..models.image import Image, SurfaceShape, image_hash
from ..models.integer import LEVEL_MAX, MAX_GUESSES, Ranking
from ..models.mounting import Mounting, element_order
from ..models.reference_graph import reference_scores
from ..steering.integer_search import integer_search
from ..support.errors import HardwareError, InputError, LinkFault, RisfleetError
from ..support.seeding import random_stream
from .smp_board import SmpBoard, StoredModel
from .smp_client import Refused
from .smp_protocol import Code, Command, model_id

_TRIAL_SAMPLES = 6
_TRIAL_SEARCHES = 2
_MAX_STEPS = 20


@dataclass(frozen=True)
class Flashed:
    """A model that a board has confirmed: the board's `port`, and its name as `board`."""

    port: str
    board: str
    uploaded_bytes: int
    """Less than the image's size where an upload was resumed, and 0 where the board had the image."""


def mounted(conversion: Conversion, mounting: Sequence[Mounting] = ()) -> list[Conversion]:
    """The model for each board of a surface, row by row, with the patterns as that board counts them.

    `mounting` overrules the one that the model brings from its site.
    """
    image, tiles = conversion.image, mounting or conversion.mounting or [Mounting()]
    if (seen := image.surface) is None:
        return [conversion] * len(tiles)
    down, across = max(tile.row for tile in tiles), max(tile.column for tile in tiles)
    if seen.rows % down or seen.columns % across or len(tiles) != down * across:
        raise InputError(f"the model's {seen} cannot be shared among {down} × {across} boards")
    own = SurfaceShape(seen.rows // down, seen.columns // across, seen.bits)
    own = own.turned if tiles[0].rotation_deg % 180 else own
    order = element_order([(own.rows, own.columns)] * len(tiles), tiles)
    patterns = [seen.unpack(image.pattern(n)) for n in range(len(image.patterns) // seen.pattern_bytes)]
    parts = (
        b"".join(own.pack(states[places]) for states in patterns)
        for places in np.argsort(order.ravel()).reshape(len(tiles), -1)
    )
    return [
        replace(conversion, image=replace(image, surface=own, patterns=part), mounting=()) for part in parts
    ]


def flash(
    conversion: Conversion,
    port: str,
    *,
    baud: int | None = None,
    progress: Callable[[int], object] = lambda _: None,
) -> Flashed:
    """Upload, try and confirm a model. `progress` hears how many of the image's bytes the board holds."""
    with open_for_models(port, baud) as board:
        return install(board, conversion, progress)


def install(
    board: SmpBoard, conversion: Conversion, progress: Callable[[int], object] = lambda _: None
) -> Flashed:
    """`flash` a board that is open. `progress` may set patterns, between the upload's chunks."""
    if len(parts := mounted(conversion)) > 1:
        raise InputError(f"the model is for {len(parts)} tiles; flash each with its part, from `mounted`")
    conversion, content = parts[0], parts[0].image.encode()
    if conversion.image.format > board.image_format:
        raise HardwareError(
            f"{board.link.port}: its firmware is too old for an adaptive model; install that of "
            "`risfleet board firmware`, or train with observation.probes and observation.checks"
        )
    _check_fit(board, conversion.image.surface, len(content))
    with _pattern_kept(board) as note_pattern:

        def report(offset: int) -> None:
            progress(offset)
            note_pattern()

        uploaded_bytes = _install(board, conversion, content, report)
    progress(len(content))
    return Flashed(board.link.port, board.info.name, uploaded_bytes)


def roll_back(board: SmpBoard) -> bytes:
    """Go back, for good, to the model that ran before the present one, and return its hash.

    The two change places, so a second call undoes the first. A power cut leaves one or the other.
    """
    running, spare = board.slots()
    missing = HardwareError(
        f"{board.link.port}: the board holds no earlier model that was confirmed; flash one instead"
    )
    if running is None or spare is None:
        raise missing
    with _pattern_kept(board):
        try:
            board.mark(spare.hash, confirm=True, again=True)
        except Refused as refusal:
            raise (missing if refusal.code == Code.NOT_FOUND else refusal) from None
        for _ in range(_MAX_STEPS):
            board.reset()
            if board.slots().running == (spare.hash, True):
                return spare.hash
        raise HardwareError(f"{board.link.port}: the board does not start its earlier model")


@contextmanager
def _pattern_kept(board: SmpBoard) -> Iterator[Callable[[], None]]:
    """A change of model clears the surface, so set it again. Call what this gives after setting another."""
    surface, pattern = board.surface, board.read_pattern()

    def note_pattern() -> None:
        nonlocal surface, pattern
        if board.wanted is not None:
            surface, pattern = board.surface, board.wanted

    try:
        yield note_pattern
    except HardwareError as error:
        if not isinstance(error.__cause__, LinkFault):  # The board still answers.
            with suppress(RisfleetError):
                board.set_pattern(pattern)
        raise
    if board.surface == surface:
        board.set_pattern(pattern)


def flash_all(
    conversions: Sequence[Conversion],
    ports: Sequence[str],
    *,
    bauds: Mapping[str, int | None] | None = None,
    progress: Callable[[str, int], object] = lambda *_: None,
) -> dict[str, Flashed | RisfleetError]:
    """`flash` each port with its own conversion, all at once. One failure does not stop the others."""
    devices = [port if "://" in port else Path(port).resolve() for port in ports]
    if len(set(devices)) < len(ports):
        raise InputError("the same port is given twice")
    abandoned = threading.Event()

    def report(port: str, offset: int) -> None:
        if abandoned.is_set():
            raise HardwareError(f"{port}: interrupted")
        progress(port, offset)

    def flash_one(conversion: Conversion, port: str) -> Flashed | RisfleetError:
        try:
            return flash(conversion, port, baud=(bauds or {}).get(port), progress=partial(report, port))
        except RisfleetError as error:
            return error

    with ThreadPoolExecutor(max(len(ports), 1)) as pool:
        try:
            return dict(zip(ports, pool.map(flash_one, conversions, ports), strict=True))
        finally:
            abandoned.set()


def open_for_models(port: str, baud: int | None = None) -> SmpBoard:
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
    if image.surface and image.plan:
        same &= all(_searches_alike(board, image, model, rng) for _ in range(_TRIAL_SEARCHES))
    elif image.surface and image.network.feature_table:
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


def _searches_alike(board: SmpBoard, image: Image, model: StoredModel, rng: np.random.Generator) -> bool:
    """Whether the board follows the host, step by step, through a search of random readings."""
    search, step, count = integer_search(image, 0), board.steer(model), 0
    try:
        row = next(search)
        while step == (row, False):
            reading_cdbm = int(rng.integers(-6000, -4000))
            step = board.steer(model, count := count + 1, reading_cdbm / 100)
            row = search.send(reading_cdbm)
    except StopIteration as end:
        return step == (end.value, True)
    return False
