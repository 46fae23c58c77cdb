"""The parameter server of a scenario: its training, its socket and its run folder, put together."""

from collections.abc import Callable

from threadpoolctl import threadpool_limits

from ..ps.checkpoint import Checkpoint
from ..ps.coordinator import Coordinator
from ..ps.roster import Roster
from ..ps.sockets import ServerSocket
from ..ps.training import Observer, Outcome, Plan, Training
from ..support.errors import RisfleetError
from .run_folder import RunFolder
from .scenario import Scenario
from .secure_uplink.summary import uplink_summary, without_eavesdropper
from .summary import Summary, summarise


def make_coordinator(
    scenario: Scenario, observer: Observer, needs_everyone: bool, resumed: Checkpoint | None = None
) -> Coordinator[Outcome]:
    """The server's side of `scenario`, with its clock at 0."""
    training, earlier = scenario.training, None
    if training.start_from and not resumed:
        from ..models.export import read_export

        earlier = read_export(training.start_from)
    plan = Plan(scenario.seed, scenario.observation, training, scenario.fine_tuning, scenario.alone, earlier)
    roster = Roster(scenario.names, scenario.observation.kind)
    selector = None
    if scenario.uplink:
        from .secure_uplink.selector import UplinkSelector

        selector = UplinkSelector(scenario, scenario.uplink)
    script = Training(plan, roster, observer, selector, resumed).run()
    return Coordinator(roster, script, scenario.faults, training.sites_per_round, needs_everyone)


def train_fleet(
    scenario: Scenario,
    folder: RunFolder,
    socket: ServerSocket,
    needs_everyone: bool,
    on_tick: Callable[[], None],
) -> Summary:
    """Serve a run to its end, and save it."""
    coordinator = make_coordinator(scenario, folder, needs_everyone, folder.checkpoint)
    try:
        with threadpool_limits(1):
            outcome = socket.serve(coordinator, on_tick)
        summary = summarise(scenario, outcome)
        if scenario.uplink:
            summary["uplink"] = uplink_summary(scenario, folder.records())
            # The comparison trains every site again, which needs their data here.
            summary["uplink"]["without_eavesdropper"] = (
                without_eavesdropper(scenario) if needs_everyone else None
            )
        folder.save(outcome, summary)
    except RisfleetError as error:
        socket.send(coordinator.farewell(f"the run failed: {error}"))
        raise
    finally:
        folder.close()
    socket.send(coordinator.farewell())
    return summary
