"""Work on an existing Dask cluster, and so on SLURM or Kubernetes: controller processes, or any function."""

import contextlib
import logging
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from importlib.metadata import version
from typing import Any
from urllib.parse import urlsplit

from ...ps.settings import FaultSettings
from ...support.errors import InputError, RisfleetError
from ..workers import Group, hosted_names

_CONNECT_TIMEOUT_S = 10
_WORKER_TIMEOUT_S = 600
_WATCH_S = 0.25
_CENSUS_S = 1.0
_log = logging.getLogger("risfleet.cluster")


@contextlib.contextmanager
def cluster_client(url: str) -> Iterator[Any]:
    """A client of the scheduler at `url`, once that has a worker. It never starts a cluster of its own."""
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError("--cluster needs Dask; install the extra [dask]") from error
    if not _host_of(url):
        raise InputError(f"--cluster takes a scheduler's address, such as tcp://HOST:8786, not {url!r}")
    try:
        client: Any = Client(url, timeout=_CONNECT_TIMEOUT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {url}: {error}") from error
    # Dask logs a page of traceback for a lost scheduler, which the caller learns of anyway.
    logging.getLogger("distributed.client").addFilter(_has_no_traceback)
    with contextlib.closing(client):
        if not client.nthreads():
            _log.warning("waiting up to %d s for the cluster's first worker", _WORKER_TIMEOUT_S)
            try:
                client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_S)
            except TimeoutError:
                raise RisfleetError(f"the cluster at {url} has no workers") from None
        try:
            others = set(client.run(version, "risfleet").values()) - {version("risfleet")}
        except ImportError:
            others = {"none"}
        if others:
            raise InputError(
                f"the cluster's workers need risfleet {version('risfleet')}; one has {min(others)}"
            )
        yield client


def _has_no_traceback(record: logging.LogRecord) -> bool:
    return not record.exc_info


def _host_of(url: str) -> str | None:
    try:
        return urlsplit(url if "://" in url else f"tcp://{url}").hostname
    except ValueError:
        return None


@contextlib.contextmanager
def cluster_executor(url: str) -> Iterator[Executor]:
    """Runs functions on the cluster. Work is cancelled at the end, or once workers have long been gone."""
    with cluster_client(url) as client:
        from distributed import KilledWorker

        ended = threading.Event()
        threading.Thread(target=_close_when_deserted, args=(client, ended), daemon=True).start()
        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise RisfleetError("a run killed each worker that tried it; give workers more memory") from error
        finally:
            ended.set()


def _close_when_deserted(client: Any, ended: threading.Event) -> None:
    """Dask itself would wait for ever."""
    with contextlib.suppress(Exception):  # The deadline has passed, or the scheduler has gone too.
        while not ended.wait(_CENSUS_S):
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_S)
        return
    client.close()


class ClusterWorkers:
    """A run's controller processes, spread over the cluster's workers."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._tasks: list[tuple[Any, Group]] = []
        self._threads: dict[str, int] = client.nthreads()
        self.thread_count = sum(self._threads.values())
        self.own_host: str = _host_of(client.scheduler_comm.comm.local_address) or ""
        """This machine's address towards the scheduler, which the workers can therefore reach."""

    def start(self, groups: Sequence[Group], url: str, faults: FaultSettings) -> None:
        slots = sorted((slot, worker) for worker, count in self._threads.items() for slot in range(count))
        for index, group in enumerate(groups):
            # Pickled here, so that the dashboard shows no keys and Dask looks into no site's settings.
            task = self._client.submit(
                _host_in_a_process,
                _Order(pickle.dumps((group, url, faults))),
                workers=[slots[index % len(slots)][1]],
                allow_other_workers=True,
                pure=False,
            )
            self._tasks.append((task, group))

    def check(self) -> None:
        """Raise the error of the first process that has failed. Dask replaces one whose worker has died."""
        for task, group in self._tasks:
            if task.status in ("error", "cancelled"):
                error = task.exception() if task.status == "error" else "the cluster has cancelled it"
                if isinstance(error, InputError):
                    raise error
                raise RisfleetError(f"the controller of {hosted_names(group)} failed: {error}")


class _Order:
    def __init__(self, pickled: bytes) -> None:
        self.pickled = pickled


def _host_in_a_process(order: _Order) -> None:
    """The Dask task. The process ends with the run, the task or the worker, whichever ends first."""
    from distributed import get_worker, secede

    worker: Any = get_worker()
    key = worker.get_current_task()
    # All controllers must run at once, however few threads the cluster has.
    secede()  # type: ignore[no-untyped-call]
    command = [sys.executable, "-m", f"{__package__}.cluster_process"]
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=subprocess.PIPE, stderr=errors, bufsize=0) as process,
    ):
        assert process.stdin
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(order.pickled)
        while process.poll() is None:
            if worker.state.tasks[key].state == "cancelled":
                return
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_WATCH_S)
        if process.returncode:
            errors.seek(0)
            *_, last = f"status {process.returncode}", *errors.read().decode(errors="replace").splitlines()
            raise (InputError if process.returncode == InputError.exit_status else RisfleetError)(last)
