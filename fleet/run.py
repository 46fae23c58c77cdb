"""`run`: a parameter server and its controllers on this machine."""

import os
import secrets
from contextlib import closing
from pathlib import Path

from ..ps.access import Gate, Pass
from ..ps.sockets import ServerSocket
from ..ps.training import Observer
from ..support.errors import InputError
from .descriptors import allow_sockets
from .limits import check_memory
from .run_folder import RunFolder
from .scenario import Scenario
from .server import train_fleet
from .summary import Summary
from .workers import LocalWorkers


def run(
    scenario: Scenario,
    out: Path | str,
    *,
    processes: int | None = None,
    resume: bool = False,
    observer: Observer | None = None,
) -> Summary:
    """Train, export and test a fleet, write its run folder `out`, and return the summary.

    The sites are spread over `processes`, which changes the speed and never the result. As with any use of
    multiprocessing, a script must call this under `if __name__ == "__main__":`.
    """
    sites = scenario.sites()
    if processes is not None and processes < 1:
        raise InputError("processes must be at least 1")
    processes = min(processes or max(os.cpu_count() or 1, 4), len(sites))
    check_memory(scenario)
    allow_sockets(len(sites), -(-len(sites) // processes))
    folder = RunFolder(Path(out), scenario, resume, observer)

    # Other users of this machine can reach a loopback port, so each controller gets a password.
    passwords = {secrets.token_hex().encode(): site for site in sites}
    gate = Gate({password: site.name for password, site in passwords.items()})
    members = [(site, Pass(password)) for password, site in passwords.items()]
    with closing(
        LocalWorkers([members[start::processes] for start in range(processes)], scenario.faults)
    ) as workers:
        workers.start()
        with ServerSocket("tcp://127.0.0.1:*", gate, len(sites), scenario.faults.silence_s) as socket:
            workers.connect_to(socket.url)
            return train_fleet(scenario, folder, socket, True, workers.check)
