"""Starts a controller process again when it has died: at once, then ever more slowly if it keeps dying."""

import time

from ..fleet.workers import LocalWorkers
from ..support.errors import RisfleetError

_FIRST_WAIT_S, _LONGEST_WAIT_S = 1.0, 60.0


class Restarts:
    """Call both methods often, `new_deaths` first."""

    def __init__(self, workers: LocalWorkers, url: str) -> None:
        self._workers, self._url = workers, url
        self._due_s: dict[int, float] = {}
        self._last: dict[int, tuple[float, float]] = {}
        """When each was last restarted, and how long it will wait the next time."""

    def new_deaths(self) -> list[RisfleetError]:
        now_s, errors = time.monotonic(), []
        for index in self._workers.dead():
            if index not in self._due_s:
                errors.append(self._workers.error_of(index))
                restarted_s, wait_s = self._last.get(index, (now_s, 0.0))
                wait_s = wait_s if now_s - restarted_s < _LONGEST_WAIT_S else 0.0
                self._due_s[index] = due_s = now_s + wait_s
                self._last[index] = due_s, min(max(2 * wait_s, _FIRST_WAIT_S), _LONGEST_WAIT_S)
        return errors

    def restart_due(self) -> None:
        for index, due_s in list(self._due_s.items()):
            if time.monotonic() >= due_s:
                try:
                    self._workers.restart(index, self._url)
                    del self._due_s[index]
                except OSError:  # Such as a machine that is out of memory. The other links matter more.
                    self._due_s[index] = time.monotonic() + _LONGEST_WAIT_S
