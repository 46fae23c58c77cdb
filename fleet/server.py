"""The parameter server of a scenario: its training, its socket and its run folder, put together."""

from collections.abc import Callable

from threadpoolctl import threadpool_limits

from ..ps.sockets import ServerSocket
from ..support.errors import RisfleetError
from ..support.system import keep_freed_memory
from .in_memory import make_coordinator
from .run_folder import RunFolder
from .scenario import Scenario
from .secure_uplink.summary import uplink_summary, without_eavesdropper
from .summary import Summary, summarise


def train_fleet(
    scenario: Scenario,
    folder: RunFolder,
    socket: ServerSocket,
    needs_everyone: bool,
    on_tick: Callable[[], None],
) -> Summary:
    """Serve a run to its end, and save it."""
    keep_freed_memory()
    coordinator = make_coordinator(scenario, folder, needs_everyone, folder.checkpoint)

    def tick() -> None:
        folder.write_log()
        on_tick()

    try:
        with threadpool_limits(1):
            outcome = socket.serve(coordinator, tick)
        summary = summarise(scenario, outcome)
        if scenario.uplink and not folder.finished:
            summary["uplink"] = uplink_summary(scenario, folder.records())
            # The comparison trains every site again, which needs their data here.
            summary["uplink"]["without_eavesdropper"] = (
                without_eavesdropper(scenario) if needs_everyone else None
            )
        summary = folder.save(outcome, summary)
    except RisfleetError as error:
        socket.send(coordinator.farewell(f"the run failed: {error}"))
        raise
    finally:
        folder.close()
    socket.send(coordinator.farewell())
    return summary
