"""Independent jobs, side by side: in processes on this machine, or on the caller's executor."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import (
    BrokenExecutor,
    CancelledError,
    Executor,
    Future,
    ProcessPoolExecutor,
    as_completed,
)
from contextlib import contextmanager

from ..support.errors import InputError, RisfleetError
from .workers import follow_launcher, start_method, starting_workers

_WINDOWS_MOST_WORKERS = 61


def usable_cores() -> int:
    """Under SLURM or `taskset`, these are fewer than the machine has."""
    return os.process_cpu_count() or 1


def pool_size(processes: int | None, job_count: int) -> int:
    """On Windows, `ProcessPoolExecutor` refuses more workers than the system can wait for at once."""
    size = min(processes or usable_cores(), job_count)
    return min(size, _WINDOWS_MOST_WORKERS) if sys.platform == "win32" else size


def check_processes(processes: int | None) -> None:
    if processes is not None and processes < 1:
        raise InputError("processes must be at least 1")


@contextmanager
def run_jobs[Job, Result](
    work: Callable[[Job], Result],
    jobs: Sequence[Job],
    processes: int | None = None,
    executor: Executor | None = None,
) -> Iterator[Iterator[tuple[Job, Result]]]:
    """Each job with its result, as it finishes. However the block ends, no work is left behind."""
    others = set(multiprocessing.active_children())
    pool = executor or ProcessPoolExecutor(
        pool_size(processes, len(jobs)),
        multiprocessing.get_context(start_method()),
        initializer=follow_launcher,
    )
    futures: dict[Future[Result], Job] = {}
    try:
        with starting_workers():  # A local pool starts its workers here.
            for job in jobs:
                futures[pool.submit(work, job)] = job
        yield ((futures[future], future.result()) for future in as_completed(futures))
    except (BrokenExecutor, MemoryError) as error:
        raise RisfleetError(
            "a worker was killed or ran out of memory; run it again to go on, with fewer --processes"
        ) from error
    except CancelledError as error:
        raise RisfleetError("the cluster was lost, or cancelled the work; run it again to go on") from error
    finally:
        if executor:
            for future in futures:
                future.cancel()
        else:
            for process in set(multiprocessing.active_children()) - others:
                process.kill()
            pool.shutdown()
