"""A whole fleet in one process, with no sockets and no files. It gives the same result as `run`."""

from collections import deque

from threadpoolctl import threadpool_limits

from ..controller.controller import Controller
from ..ps.training import Observer, Outcome
from .scenario import Scenario
from .server import make_coordinator


def run_in_memory(scenario: Scenario, observer: Observer | None = None) -> Outcome:
    """Train, export and test. `summarise` turns the outcome into figures."""
    coordinator = make_coordinator(scenario, observer or Observer(), needs_everyone=True)
    controllers = {site.name.encode(): Controller(site) for site in scenario.sites()}
    to_server = deque((peer, b"") for peer in controllers)
    with threadpool_limits(1):
        while coordinator.result is None:
            sender, message = to_server.popleft()
            for peer, request in coordinator.receive(sender, None, message, 0.0):
                if reply := controllers[peer].handle(request):
                    to_server.append((peer, reply))
    return coordinator.result
