"""The controller processes of a local run. None outlives the launcher, however that ends."""

import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

from threadpoolctl import threadpool_limits

from ..controller.controller import Controller
from ..controller.settings import Site
from ..controller.sockets import serve_controllers
from ..models.card import ModelCard
from ..models.runtime import load_runtime
from ..ps.access import Credentials, stays_on_this_machine
from ..ps.settings import FaultSettings
from ..ps.wire import decode_reply, decode_request
from ..support.errors import RisfleetError
from ..support.system import allow_sockets

Group = Sequence[tuple[Site, Credentials]]
"""The sites that one process hosts."""
Host = Callable[[Group, str, FaultSettings], None]
"""What a process does with its sites, given the server's URL."""

_EXIT_WAIT_S = 5.0


def start_method() -> str:
    """Forked workers share the launcher's memory and start at once, but only one thread may be forked."""
    has_threads = threading.active_count() > 1 or "torch" in sys.modules or "polars" in sys.modules
    can_fork = sys.platform == "linux" and not has_threads
    return os.environ.get("RISFLEET_START_METHOD") or ("fork" if can_fork else "spawn")


def hosted_names(group: Group) -> str:
    return ", ".join(site.name for site, _ in group[:3]) + ", …" * (len(group) > 3)


def host_sites(group: Group, url: str, faults: FaultSettings) -> None:
    """Run the controllers of `group` in this process until the server stops them."""
    allow_sockets(0, len(group))
    is_local = stays_on_this_machine(url)
    # Three sites on two cores take as long as four, unless they change places half way.
    midway = getattr(os, "sched_yield", None) if is_local and len(group) == 1 else None
    controllers = {
        Controller(site, takes_pieces=not is_local, midway=midway): access for site, access in group
    }
    # The same seed must give the same sums, and more threads gain nothing on matrices this small.
    with threadpool_limits(1):
        serve_controllers(controllers, url, faults, beside_server=is_local)


class LocalWorkers:
    """Start them before any socket is opened, so that a forked worker inherits none. Each runs `host`."""

    def __init__(self, groups: Sequence[Group], faults: FaultSettings, host: Host = host_sites) -> None:
        self._host = host
        self._groups = groups
        self._faults = faults
        self._workers: list[tuple[BaseProcess, Connection, Group]] = []

    def start(self) -> None:
        if start_method() == "fork":
            # The workers then share one copy of these, and the collector does not write to shared pages.
            load_runtime()
            ModelCard.model_rebuild()
            decode_request.build()
            decode_reply.build()
            gc.freeze()
        with starting_workers():
            for index in range(len(self._groups)):
                self._workers.append(self._started(index))

    def _started(self, index: int) -> tuple[BaseProcess, Connection, Group]:
        context: Any = multiprocessing.get_context(start_method())
        (ours, theirs), group = context.Pipe(), self._groups[index]
        process = context.Process(
            target=_work, args=(self._host, group, self._faults, theirs, index == 0), daemon=True
        )
        process.start()
        theirs.close()
        return process, ours, group

    def connect_to(self, url: str) -> None:
        for _, pipe, _ in self._workers:
            with contextlib.suppress(OSError):  # It has died, and `check` will say how.
                pipe.send(url)

    def check(self) -> None:
        """Raise the error of the first worker that has failed."""
        for index in self.dead():
            raise self.error_of(index)

    def dead(self) -> list[int]:
        return [index for index, (process, _, _) in enumerate(self._workers) if process.exitcode is not None]

    def error_of(self, index: int) -> RisfleetError:
        """Why a dead worker ended. Its own words can be had only once."""
        process, pipe, group = self._workers[index]
        with contextlib.suppress(EOFError, OSError):
            if pipe.poll():
                error: RisfleetError = pipe.recv()
                return error
        code = process.exitcode or 0
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"ended with status {code}"
        return RisfleetError(f"the controller of {hosted_names(group)} {how}")

    def restart(self, index: int, url: str) -> None:
        """Start a dead worker anew. The caller has threads by then, so it is spawned, with no socket."""
        _, old_pipe, _ = self._workers[index]
        with starting_workers():
            self._workers[index] = _, pipe, _ = self._started(index)
        old_pipe.close()
        with contextlib.suppress(OSError):
            pipe.send(url)

    def close(self) -> None:
        """Workers hold nothing that needs saving."""
        gc.unfreeze()
        for process, _, _ in self._workers:
            process.kill()
        for process, pipe, _ in self._workers:
            process.join(_EXIT_WAIT_S)
            pipe.close()


@contextlib.contextmanager
def starting_workers() -> Iterator[None]:
    """Keeps two things from the processes that start within it.

    Ctrl-C, until they have chosen to ignore it: they inherit the mask. And the user's script, which a spawned
    one would run again; what they need of it comes as `PassedCode`.
    """
    with contextlib.ExitStack() as stack:
        if sys.platform != "win32":
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
        if start_method() != "fork":
            stack.callback(sys.modules.__setitem__, "__main__", sys.modules["__main__"])
            sys.modules["__main__"] = ModuleType("__main__")
        yield


def follow_launcher(speaks: bool = False) -> None:
    """Call it first in a worker, which then ends when the launcher does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The launcher answers Ctrl-C for everyone.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_launcher, args=(speaks,), daemon=True).start()


def _work(host: Host, group: Group, faults: FaultSettings, pipe: Connection, speaks: bool) -> None:
    follow_launcher(speaks)
    try:
        if pipe.poll(faults.give_up_s):
            host(group, pipe.recv(), faults)
    except RisfleetError as error:
        pipe.send(error)
    except MemoryError:
        pipe.send(RisfleetError(f"the controller of {group[0][0].name} ran out of memory; use fewer samples"))
    except EOFError:
        pass


def _end_with_launcher(speaks: bool) -> None:
    launcher = multiprocessing.parent_process()
    assert launcher
    launcher.join()
    with contextlib.suppress(OSError):
        if speaks:
            os.write(2, b"error: the launcher was killed, so its controllers have stopped\n")
    os._exit(1)
