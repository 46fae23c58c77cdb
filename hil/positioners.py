"""Where the receiver is to go, and the ways to get it there."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path

from ..data.cells import number
from ..data.grid import Row
from ..data.sheets import read_rows
from ..support.errors import HardwareError, InputError
from ..support.user_code import load_callable
from .scpi import ScpiInstrument, is_query
from .sweep_log import Position

type Positioner = Callable[..., object]
"""Takes a position's coordinates, and returns once the receiver stands still there."""

MAX_POSITIONS = 1_000_000
_STATUS_TIMEOUT_S = 2.0
_MOVE_TIMEOUT_S = 300.0
_ERROR_BITS = 0b111100
"""Of IEEE 488.2's event status: query, device, execution and command errors."""


def read_positions(path: Path) -> list[Position]:
    """A table with one position in each row, in the positioner's own coordinates. Notes may follow."""
    positions: list[Position] = []
    for line, cells in _below_header(read_rows(path)):
        position = tuple(value for value in map(number, cells) if value is not None)
        expected = len(positions[0]) if positions else len(position)
        if len(position) != expected or any(number(cell) is None for cell in cells[:expected]):
            raise InputError(f"{path}, line {line}: {cells!r:.80} is not a position like the others")
        positions.append(position)
        if len(positions) > MAX_POSITIONS:
            raise InputError(f"{path}: more than the limit of {MAX_POSITIONS:,} positions")
    if not positions:
        raise InputError(f"{path}: holds no positions")
    return positions


def _below_header(rows: Iterator[Row]) -> Iterator[Row]:
    """From the first row that holds a number. Above a header, such a row is only a title."""
    doubtful: list[Row] = []
    for row in rows:
        numbers = [number(cell) is not None for cell in row[1]]
        if numbers[0]:
            return chain(doubtful, [row], rows)
        doubtful = [*doubtful[:1], row] if any(numbers) else []
    return iter(doubtful)


@contextmanager
def open_positioner(
    reference: str, command: str | None = None, option: str = "--positioner", command_option: str = "--move"
) -> Iterator[Positioner]:
    """The function `FILE.py:NAME` or `MODULE:NAME`, or a VISA resource with the SCPI `command` that moves it.

    In the command, `{0}`, `{1}` and so on stand for the coordinates. Messages name the two options.
    """
    if ("::" in reference) != (command is not None):
        raise InputError(
            f"a {option} that is a VISA resource needs {command_option}, and a function takes none"
        )
    if command is None:
        yield _reporting_failures(load_callable(reference), reference)
        return
    with ScpiInstrument(reference, timeout_s=_STATUS_TIMEOUT_S) as instrument:
        # Asking clears earlier errors. Home-made positioners may not know the question.
        reports_errors = not is_query(command) and _has_event_status(instrument)
        instrument.timeout_s = _MOVE_TIMEOUT_S

        def move(*position: float) -> None:
            text = filled_in(command, position, command_option)
            instrument.send([text] if is_query(text) else [text, "*OPC?"])
            if reports_errors and int(number(instrument.send(["*ESR?"])) or 0) & _ERROR_BITS:
                raise HardwareError(f"{reference} refused {text!r}; check {command_option}, and its range")

        yield move


def filled_in(command: str, values: Position, option: str) -> str:
    try:
        return command.format(*values)
    except LookupError, ValueError, AttributeError, TypeError:
        raise InputError(
            f"{option} {command!r}: write the coordinates as {{0}} to {{{len(values) - 1}}}"
        ) from None


def _has_event_status(instrument: ScpiInstrument) -> bool:
    try:
        return number(instrument.send(["*ESR?"])) is not None
    except HardwareError:
        return False


def _reporting_failures(function: Positioner, name: str) -> Positioner:
    def move(*position: float) -> None:
        try:
            function(*position)
        except Exception as error:
            raise HardwareError(f"{name} failed at {position}: {type(error).__name__}: {error}") from error

    return move
