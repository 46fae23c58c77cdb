"""`run`: a parameter server on this machine, and its controllers here or on a Dask cluster."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from ..ps.access import Authenticator, Credentials
from ..ps.keys import keys_for_one_run
from ..ps.sockets import ServerSocket
from ..ps.training import Observer
from ..support.files import only_writer
from ..support.system import allow_sockets
from .limits import check_memory
from .process_pool import check_processes, usable_cores
from .resuming import relocated
from .run_folder import RunFolder
from .scenario import Scenario
from .server import train_fleet
from .summary import Summary
from .workers import Group, LocalWorkers

_Fleet = Iterator[tuple[ServerSocket, Callable[[], None]]]
"""The server's socket, and a function that raises if a controller's process has failed."""


def run(
    scenario: Scenario,
    out: Path | str,
    *,
    processes: int | None = None,
    resume: bool = False,
    cluster: str | None = None,
    observer: Observer | None = None,
) -> Summary:
    """Train, export and test a fleet, write its run folder `out`, and return the summary.

    The sites are spread over `processes`, which changes the speed and never the result. They run on this
    machine, or on the workers of the Dask scheduler at the URL `cluster`.
    """
    check_processes(processes)
    allow_sockets(len(scenario.site))
    if resume and Path(out, "checkpoint.msgpack").exists():
        scenario = relocated(scenario, Path(out))
    fleet = _here(scenario, processes) if cluster is None else _on_cluster(scenario, processes, cluster)
    with only_writer(Path(out)):
        folder = RunFolder(Path(out), scenario, resume, observer)
        with fleet as (socket, check):
            return train_fleet(scenario, folder, socket, True, check)


@contextmanager
def _here(scenario: Scenario, processes: int | None) -> _Fleet:
    check_memory(scenario)
    # Other users of this machine can reach a loopback port, so each controller gets a password.
    passwords = {secrets.token_hex().encode(): name for name in scenario.names}
    groups = _groups(scenario, list(map(Credentials, passwords)), processes or max(usable_cores(), 4))
    allow_sockets(0, len(groups[0]))
    with closing(LocalWorkers(groups, scenario.faults)) as workers:
        workers.start()
        with ServerSocket("tcp://127.0.0.1:*", Authenticator(passwords), len(passwords)) as socket:
            workers.connect_to(socket.url)
            yield socket, workers.check


@contextmanager
def _on_cluster(scenario: Scenario, processes: int | None, url: str) -> _Fleet:
    from .hosts.cluster import ClusterWorkers, cluster_client

    authenticator, credentials = keys_for_one_run(scenario.names)
    with cluster_client(url) as client:
        workers = ClusterWorkers(client)
        host = f"[{workers.own_host}]" if ":" in workers.own_host else workers.own_host
        with ServerSocket(f"tcp://{host}:*", authenticator, len(credentials)) as socket:
            workers.start(
                _groups(scenario, credentials, processes or workers.thread_count), socket.url, scenario.faults
            )
            yield socket, workers.check


def _groups(scenario: Scenario, credentials: Sequence[Credentials], processes: int) -> list[Group]:
    members = list(zip(scenario.sites(), credentials, strict=True))
    return [members[start::processes] for start in range(min(processes, len(members)))]
