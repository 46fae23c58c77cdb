"""Steering by a flashed board: it sets its own patterns, and the host only passes readings on."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..models.features import MAX_READINGS
from ..models.image import ADAPTIVE_FORMAT
from ..support.errors import HardwareError, InputError
from .board import Board
from .readings import Meter
from .smp_board import SearchStep, SmpBoard, StoredModel
from .smp_client import Refused
from .smp_protocol import Code

_ATTEMPTS = 10


@dataclass(frozen=True)
class BoardChoice:
    pattern: int
    """Its index in the model's codebook."""
    power_dbm: float
    readings: int
    """Also those of searches that a reset cut short."""


def steer_on_board(boards: Sequence[Board], meter: Meter) -> BoardChoice:
    """Have one board, or the tiles of one surface, find the best pattern and keep it set."""
    tiles, readings = [_able_to_steer(board) for board in boards], 0
    for _ in range(_ATTEMPTS):
        models, read_dbm = {tile: tile.model() for tile in tiles}, {}
        try:
            step = _step(models, 0, 0.0)
            for count in range(1, MAX_READINGS + 1):
                read_dbm[step.row], readings = meter.read_dbm(), readings + 1
                if (step := _step(models, count, read_dbm[step.row])).done:
                    if step.row not in read_dbm:  # As with fixed probes and no checks.
                        read_dbm[step.row], readings = meter.read_dbm(), readings + 1
                        _step(models, count, 0.0)  # A repeat is refused if the board has restarted.
                    return BoardChoice(step.row, read_dbm[step.row], readings)
        except Refused as refusal:
            if refusal.code == Code.NOT_SUPPORTED:
                raise InputError(f"{refusal}; flash a site's model, sites/NAME.onnx of a run") from None
            # A board that restarts forgets its search, so a reading through a lost pattern is never used.
            if refusal.code != Code.BAD_STATE:
                raise
    raise HardwareError(f"the board lost its search {_ATTEMPTS} times in a row; check its power supply")


def _able_to_steer(board: Board) -> SmpBoard:
    if not isinstance(board, SmpBoard):
        raise InputError(f'{board.link.port}: only risfleet\'s firmware can steer; it takes driver = "smp"')
    if board.image_format < ADAPTIVE_FORMAT:
        raise HardwareError(
            f"{board.link.port}: its firmware is too old to steer; install that of `risfleet board firmware`"
        )
    return board


def _step(models: dict[SmpBoard, StoredModel], count: int, last_dbm: float) -> SearchStep:
    """Every tile holds the whole network, and so must come to the same pattern."""
    steps = {tile.steer(model, count, last_dbm) for tile, model in models.items()}
    if len(steps) > 1:
        raise HardwareError("the tiles chose different patterns; flash them all with the site's one model")
    return steps.pop()
