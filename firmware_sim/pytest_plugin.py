"""The `ris_board` fixture for users' own tests: an emulated board, or a real one with `--ris-port`.

pytest loads this in every project where risfleet is installed, so it imports nothing else until asked.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from ..hil.board import Board


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("risfleet")
    group.addoption("--ris-port", metavar="PORT", help="give ris_board the real board on this port")
    group.addoption("--ris-driver", default="opensourceris", metavar="NAME", help="the kind of board")


@pytest.fixture
def ris_board(request: pytest.FixtureRequest) -> Iterator[Board]:
    """An open board. Its pattern is put back after the test."""
    from ..hil.drivers import open_board
    from ..support.errors import RisfleetError
    from .device import BoardKind
    from .emulator import Emulator

    if {"ris_bench", "ris_meter"} & set(request.fixturenames) or request.config.getoption(
        "--ris-scenario", None
    ):
        yield request.getfixturevalue("ris_bench").surface.boards[0]  # The one that the meter reads.
        return
    port, driver = request.config.getoption("--ris-port"), request.config.getoption("--ris-driver")
    with ExitStack() as stack:
        try:
            if port is None:
                port = stack.enter_context(Emulator(stack.enter_context(BoardKind(driver).emulated()))).port
            board = stack.enter_context(open_board(port, driver))
        except RisfleetError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if (pattern := board.pattern_if_known()) is not None:
            stack.callback(board.set_pattern, pattern)
        yield board
