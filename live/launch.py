"""Starting an operating fleet: `live` on one machine, and `serve --live` for controllers elsewhere."""

import json
import logging
import math
import secrets
import shutil
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from ..fleet.process_pool import check_processes, usable_cores
from ..fleet.scenario import Scenario
from ..fleet.workers import Group, LocalWorkers
from ..models.runtime import MAX_MODEL_BYTES, Classifier
from ..ps.access import Authenticator, Credentials
from ..ps.keys import read_authenticator
from ..reports.live_report import live_report
from ..support.errors import InputError, RisfleetError
from ..support.files import make_folder, only_writer, read_bytes, write_atomically
from ..support.system import allow_sockets
from .restarts import Restarts
from .retraining import train_sites
from .server import LiveServer
from .site_host import check_can_steer, has_link, steer_sites
from .site_operator import has_hardware
from .supervisor import Event
from .web import WebPage

_MOST_PROCESSES = 16
_SITE_KEYS = ("name", "model", "readings", "sweep_readings", "loss_db", "outage_share", "longest_pause_s")
_log = logging.getLogger("risfleet.server")


@dataclass(frozen=True)
class Operation:
    """What `live` and `serve --live` share."""

    name: str = "fleet"
    """The page's title."""
    duration_s: float | None = None
    """With None it runs until Ctrl-C."""
    resume: bool = False
    host: str = "127.0.0.1"
    port: int | None = None
    host_names: Sequence[str] = ()
    on_page: Callable[[str], None] = lambda _: None
    """Is given the page's link, which holds its token."""
    on_event: Callable[[Event], None] = lambda _: None
    on_begun: Callable[[], None] = lambda: None
    """Is called once, when every site has begun to steer."""
    stop: threading.Event = field(default_factory=threading.Event)
    """Another thread sets it to do as Ctrl-C does."""

    def __post_init__(self) -> None:
        if self.duration_s is not None and not 0 < self.duration_s < math.inf:
            raise InputError("--duration-s must be above 0; leave it out to run until Ctrl-C")


@dataclass
class _WorkerError(Exception):
    """Carries a worker's error past a training, which would take it for its own and go on."""

    error: RisfleetError
    at_the_start: bool


def live(
    scenario: Scenario,
    out: Path | str,
    operation: Operation | None = None,
    *,
    models: Path | str | None = None,
    fast: bool = False,
    processes: int | None = None,
) -> dict[str, Any]:
    """Operate a fleet on this machine, write its folder `out`, and return the summary. Ctrl-C ends it.

    `models` is a run's folder to start from. With `fast`, the sites must be simulated, and so is the clock.
    """
    out, operation, sites = Path(out), operation or Operation(), scenario.sites()
    check_processes(processes)
    for site in list(filter(has_link, sites)) or sites:
        check_can_steer(site, fast)
    files = _files_of_run(Path(models), scenario.names) if models else {}
    allow_sockets(2 * len(sites))
    # Other users of this machine can reach a loopback port, so each controller gets a password.
    passwords = {secrets.token_hex().encode(): site.name for site in sites}
    members = list(zip(sites, map(Credentials, passwords), strict=True))
    simulated = [member for member in members if has_link(member[0]) and not has_hardware(member[0])]
    groups: list[Group] = [[member] for member in members if has_hardware(member[0])]
    groups += _shared_out(simulated, processes or (usable_cores() if fast else _MOST_PROCESSES))
    steering = LocalWorkers(groups, scenario.faults, partial(steer_sites, scenario.live, out, fast))
    trainers = _shared_out(members, usable_cores())
    training = LocalWorkers(trainers, scenario.faults, partial(train_sites, out / "models", None))

    with _own_folder(out, operation.resume), closing(steering), closing(training):
        steering.start()
        training.start()
        with _serving(
            scenario, out, "tcp://127.0.0.1:*", Authenticator(passwords), operation, fast
        ) as server:
            make_folder(out / "models")
            for name, content in files.items():
                if not (out / name).exists():
                    write_atomically(out / name, content)
            steering.connect_to(server.socket.url)
            training.connect_to(server.socket.url)
            restarts = [Restarts(each, server.socket.url) for each in (steering, training)]
            check = partial(_check_workers, restarts, server, fast)
            return _operate(server, scenario, out, operation, check, owns_sites=True)


def serve_live(
    scenario: Scenario,
    url: str,
    out: Path | str,
    operation: Operation | None = None,
    *,
    keys: Path | str | None,
) -> dict[str, Any]:
    """As `live`, for the controllers that connect to `url`. They steer on when it has ended."""
    out, operation, names = Path(out), operation or Operation(), scenario.names
    authenticator = Authenticator() if keys is None else read_authenticator(Path(keys), names)
    allow_sockets(2 * len(names))
    with _own_folder(out, operation.resume), _serving(scenario, out, url, authenticator, operation) as server:
        _log.info("listening on %s for %d sites", server.socket.url, len(names))
        return _operate(server, scenario, out, operation, lambda: None, owns_sites=False)


def _shared_out(members: Group, processes: int) -> list[Group]:
    return [members[start::processes] for start in range(min(processes, len(members)))]


def _files_of_run(run: Path, names: Sequence[str]) -> dict[str, bytes]:
    """The models of a finished run, by their places in the fleet's folder."""
    if not (run / "model.onnx").is_file():
        raise InputError(f"{run} holds no model.onnx; --models takes the folder of a finished `risfleet run`")
    paths = {f"models/{name}.onnx": run / "sites" / f"{name}.onnx" for name in names}
    if not (found := {place: path for place, path in paths.items() if path.exists()}):
        raise InputError(f"{run} has a model for none of this scenario's sites")
    for path in sorted(set(paths.values()) - set(found.values())):
        _log.warning("%s does not exist, so that site starts with no model", path)
    files = {}
    for place, path in (found | {"model.onnx": run / "model.onnx"}).items():
        Classifier(content := read_bytes(path, MAX_MODEL_BYTES), str(path))
        files[place] = content
    return files


@contextmanager
def _own_folder(out: Path, resume: bool) -> Iterator[None]:
    with only_writer(out):
        is_empty = all(entry.name.startswith(".") for entry in out.iterdir())
        if not is_empty and not (resume and (out / "token").exists()):
            hint = ", or --resume" * (out / "token").exists()
            raise InputError(f"{out} is in use, and is never overwritten; give another --out{hint}")
        try:
            yield
        except _WorkerError as failed:
            if is_empty and failed.at_the_start:  # Leave the folder free for another try.
                for entry in out.glob("[!.]*"):
                    shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
            raise failed.error from None


@contextmanager
def _serving(
    scenario: Scenario,
    out: Path,
    url: str,
    authenticator: Authenticator,
    operation: Operation,
    fast: bool = False,
) -> Iterator[LiveServer]:
    with ExitStack() as stack:
        server = LiveServer(scenario, operation.name, out, url, authenticator, fast, operation.on_event)
        stack.enter_context(server)
        page = stack.enter_context(WebPage(operation.host, operation.port, operation.host_names))
        write_atomically(out / "token", f"{page.token}\n".encode(), private=True)
        write_atomically(out / "scenario.toml", tomli_w.dumps(scenario.as_tables()).encode())
        page.show(server)
        operation.on_page(f"{page.url}#token={page.token}")
        yield server


def _check_workers(restarts: Sequence[Restarts], server: LiveServer, fast: bool) -> None:
    """Once the fleet is under way, a process that dies is started again, and the other links stay up."""
    for each in restarts:
        for error in each.new_deaths():
            if fast or not server.all_have_begun:  # A simulated clock could not go on from where it was.
                raise _WorkerError(error, not server.all_have_begun)
            with server.supervising() as supervisor:
                supervisor.note(server.now_s, None, "restart", f"{error}; starting it again")
        each.restart_due()


def _operate(
    server: LiveServer,
    scenario: Scenario,
    out: Path,
    operation: Operation,
    check: Callable[[], None],
    owns_sites: bool,
) -> dict[str, Any]:
    interrupted = has_begun = False

    def check_or_stop() -> None:
        nonlocal has_begun
        if operation.stop.is_set():
            raise KeyboardInterrupt
        check()
        if server.all_have_begun and not has_begun:
            has_begun = True
            operation.on_begun()

    try:
        server.run(operation.duration_s, check_or_stop)
    except KeyboardInterrupt:
        interrupted = True
    duration_s = server.now_s
    if owns_sites:
        server.see_sites_off()
    with server.supervising() as supervisor:
        figures, events = server.figures(), [vars(event) for event in supervisor.events]
        powers = {name: view.span.points for name, view in supervisor.sites.items()}
    summary = {
        **{key: figures[key] for key in ("format", "name", "simulated_clock")},
        "seed": scenario.seed,
        "duration_s": round(duration_s, 3),
        "interrupted": interrupted,
        **{key: figures[key] for key in ("mean_loss_db", "mean_outage_share", "trainings", "rollout")},
        "alarms_raised": sum(sum(site["alarms_raised"].values()) for site in figures["sites"]),
        "sites": [
            {key: site[key] for key in (*_SITE_KEYS, "alarms", "alarms_raised")} for site in figures["sites"]
        ],
        "events": events,
    }
    write_atomically(out / "report.html", live_report(summary, powers))
    write_atomically(out / "summary.json", json.dumps(summary, indent=2).encode() + b"\n")
    return summary
