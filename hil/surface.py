"""One or more mounted boards as a single surface, seen from the front."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import numpy as np

from ..models.mounting import element_order
from ..support.arrays import States
from ..support.errors import InputError
from ..support.system import Closable
from .board import Board, checked_states
from .drivers import open_board
from .settings import BoardSettings


class BoardSurface(Closable):
    """A `Surface` on real boards. Making one opens their ports. Several boards are set at the same time."""

    def __init__(self, settings: BoardSettings) -> None:
        self.settings = settings
        tiles = settings.all_tiles
        with ExitStack() as stack:
            self.boards = [
                stack.enter_context(
                    open_board(
                        tile.port,
                        settings.driver,
                        baud=settings.baud,
                        read_back=settings.read_back,
                        patience_s=settings.patience_s,
                    )
                )
                for tile in tiles
            ]
            self.state_count = self.boards[0].info.state_count
            if any(board.info.state_count != self.state_count for board in self.boards):
                raise InputError("the tiles' elements differ in their number of states")
            order = element_order([(board.info.rows, board.info.columns) for board in self.boards], tiles)
            self._pool = stack.enter_context(ThreadPoolExecutor(len(tiles)))
            self._opened = stack.pop_all()
        self.rows, self.columns = order.shape
        self._elements = order.ravel()
        self._places = dict(zip(self.boards, np.argsort(self._elements).reshape(len(tiles), -1), strict=True))

    def set_pattern(self, states: States, *, read_back: bool | None = None) -> None:
        """Give each element its state, row by row. Returns once every board holds its part, or raises."""
        flat = checked_states(states, self.rows, self.columns, self.state_count)
        self._on_each(lambda board: board.set_pattern(flat[self._places[board]], read_back=read_back))

    def read_pattern(self) -> States:
        """The states (Q,) that the boards report, as seen from the front."""
        return np.concatenate(self._on_each(lambda board: board.read_pattern()))[self._elements]

    def confirm_pattern(self) -> bool:
        """Whether every board still held its part. Any that did not holds it again now."""
        return all(self._on_each(lambda board: board.confirm_pattern()))

    def _on_each[T](self, action: Callable[[Board], T]) -> list[T]:
        if len(self.boards) == 1:
            return [action(self.boards[0])]
        running = [self._pool.submit(action, board) for board in self.boards]
        wait(running)
        return [future.result() for future in running]

    def close(self) -> None:
        self._opened.close()
