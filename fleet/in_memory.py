"""A scenario's server with no sockets or files, and a whole fleet in one process with `run`'s result."""

from collections import deque
from functools import partial

from threadpoolctl import threadpool_limits

from ..controller.controller import Controller
from ..models.features import Features
from ..ps.algorithm import Exchanges
from ..ps.checkpoint import Checkpoint
from ..ps.coordinator import Coordinator
from ..ps.roster import Roster
from ..ps.training import Observer, Outcome, Plan, Training
from .feature_choice import choose_features
from .scenario import Scenario


def run_in_memory(
    scenario: Scenario,
    observer: Observer | None = None,
    *,
    features: Features | None = None,
    baselines: bool = True,
) -> Outcome:
    """Train, export and test. `summarise` turns the outcome into figures.

    `features` are those that an earlier run chose for the same sites, and spare the search for probes.
    """
    coordinator = make_coordinator(
        scenario, observer or Observer(), True, features=features, baselines=baselines
    )
    controllers = {site.name.encode(): Controller(site) for site in scenario.sites()}
    to_server = deque((peer, b"") for peer in controllers)
    with threadpool_limits(1):
        while coordinator.result is None:
            sender, message = to_server.popleft()
            for peer, request in coordinator.receive(sender, None, message, 0.0):
                if reply := controllers[peer].handle(request):
                    to_server.append((peer, reply))
    return coordinator.result


def _chosen(features: Features, _: object) -> Exchanges[Features]:
    yield from ()
    return features


def make_coordinator(
    scenario: Scenario,
    observer: Observer,
    needs_everyone: bool,
    resumed: Checkpoint | None = None,
    *,
    features: Features | None = None,
    baselines: bool = True,
) -> Coordinator[Outcome]:
    """The server's side of `scenario`, with its clock at 0."""
    training, earlier = scenario.training, None
    if training.start_from and not resumed:
        from ..models.export import read_export

        earlier = read_export(training.start_from)
    choose = partial(
        choose_features, scenario.observation, scenario.seed, earlier[2].features if earlier else None
    )
    alone = scenario.alone if baselines else None
    plan = Plan(
        scenario.seed,
        partial(_chosen, features) if features else choose,
        training,
        scenario.fine_tuning,
        alone,
        earlier,
    )
    roster = Roster(scenario.names, scenario.observation.kind)
    selector = None
    if scenario.uplink:
        from .secure_uplink.selector import UplinkSelector

        selector = UplinkSelector(scenario, scenario.uplink)
    script = Training(plan, roster, observer, selector, resumed).run()
    return Coordinator(roster, script, scenario.faults, training.sites_per_round, needs_everyone)
