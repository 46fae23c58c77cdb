"""The process that steers: a thread for each site, and the main one to talk with the server."""

import ctypes
import gc
import logging
import multiprocessing
import tempfile
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path

import zmq
from threadpoolctl import threadpool_limits

from ..controller.settings import Site
from ..fleet.live_settings import LiveSettings
from ..fleet.scenario import Scenario
from ..fleet.workers import Group, LocalWorkers
from ..ps.access import Credentials
from ..ps.client import connect, make_socket
from ..ps.keys import read_credentials
from ..ps.settings import FaultSettings
from ..ps.wire import ProtocolError, encode
from ..support.errors import InputError, RisfleetError
from ..support.system import allow_sockets
from .messages import EXCHANGE, HEALTH_EVERY_S, Health, Orders, decode_orders
from .restarts import Restarts
from .retraining import train_sites
from .site_models import SiteModels
from .site_operator import SiteOperator, has_hardware

_CLOSING_S = 2.0
_log = logging.getLogger("risfleet.controller")


def has_link(site: Site) -> bool:
    """Whether there is anything to steer. A site that has only `data` still trains."""
    settings = site.settings
    return (
        has_hardware(site)
        or settings.source == "simulation"
        or bool(settings.motion and settings.motion.replay)
    )


def check_can_steer(site: Site, fast: bool = False) -> None:
    if site.observation.kind != "probes":
        raise InputError(f'steering needs observation.kind = "probes", not {site.observation.kind!r}')
    if fast and has_hardware(site):
        raise InputError(f"--fast is for simulated sites, and {site.name} has a board or a meter")
    if not has_link(site):
        raise InputError(
            f"site {site.name} has `data` but nothing to steer; "
            "give it a [site.board] and a [site.meter], or a recording as `motion.replay`"
        )


class ServerLink:
    """One site's connection for health and orders. Without a server, what is sent is dropped."""

    def __init__(
        self, context: zmq.Context[zmq.Socket[bytes]], access: Credentials, url: str, silence_s: float
    ) -> None:
        self.socket = make_socket(context, access, silence_s)
        self.socket.probe_router = False
        connect(self.socket, url)

    def send(self, health: Health, patience_s: float = 0.0) -> None:
        if self.socket.poll(round(1000 * patience_s), zmq.POLLOUT):
            with suppress(zmq.Again):
                self.socket.send(encode(EXCHANGE, health), zmq.DONTWAIT)

    def orders(self, patience_s: float = 0.0) -> Orders | None:
        """The latest that have come. Each ping renews the patience."""
        orders = None
        while self.socket.poll(0 if orders else round(1000 * patience_s)):
            with suppress(ProtocolError):
                orders = decode_orders(self.socket.recv())[1]
        return orders


type _Sites = Sequence[tuple[SiteOperator, ServerLink]]


def steer_sites(
    settings: LiveSettings, out: Path, fast: bool, group: Group, url: str, faults: FaultSettings
) -> None:
    """The whole life of one of `live`'s steering processes."""
    allow_sockets(0, len(group))
    with connections() as context:
        links = [ServerLink(context, access, url, faults.silence_s) for _, access in group]
        with ExitStack() as stack:
            operators = [
                stack.enter_context(
                    SiteOperator(site, settings, SiteModels(site.name, out / "models"), out / "log", fast)
                )
                for site, _ in group
            ]
            sites = list(zip(operators, links, strict=True))
            if fast:
                _in_simulated_time(sites, faults.give_up_s)
            else:
                with closing(_in_real_time(sites)) as beats:
                    for _, orders in beats:
                        if any(each and each.finish for each in orders):
                            break
        for operator, link in sites:
            link.send(operator.health().model_copy(update={"finished": True}), _CLOSING_S)
        time.sleep(faults.give_up_s)  # The launcher ends this process, and would take an exit for a failure.


def operate_site(
    scenario: Scenario, name: str, url: str, *, keys: Path | str | None = None, out: Path | str | None = None
) -> Generator[Health]:
    """Hold the link of site `name` without end, and yield its health twice a second. It needs no server.

    A second process takes part in each run that the server at `url` holds. `out` keeps models and log.
    """
    site, access = scenario.site_named(name), read_credentials(None if keys is None else Path(keys), name)
    check_can_steer(site)
    is_staged = multiprocessing.RawValue(ctypes.c_bool)  # With no lock for a killed process to keep.
    with ExitStack() as stack:
        folder = Path(out or stack.enter_context(tempfile.TemporaryDirectory(prefix="risfleet-")))
        host = partial(train_sites, folder, partial(getattr, is_staged, "value"))
        trainer = stack.enter_context(closing(LocalWorkers([[(site, access)]], scenario.faults, host)))
        trainer.start()
        link = ServerLink(stack.enter_context(connections()), access, url, scenario.faults.silence_s)
        operator = SiteOperator(
            site, scenario.live, SiteModels(name, folder), folder / "log" if out else None
        )
        stack.enter_context(operator)
        beats = stack.enter_context(closing(_in_real_time([(operator, link)])))
        restarts = Restarts(trainer, url)
        for beat, ((health,), (orders,)) in enumerate(beats):
            if orders:
                is_staged.value = True
            if beat == 1:  # By now a server that holds rollouts has answered.
                trainer.connect_to(url)
            for error in restarts.new_deaths():
                if isinstance(error, InputError):
                    raise error
                _log.warning("the site steers on, and starts its training process again: %s", error)
            restarts.restart_due()
            yield health


@contextmanager
def connections() -> Iterator[zmq.Context[zmq.Socket[bytes]]]:
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    context.max_sockets = context.get(zmq.SOCKET_LIMIT)
    try:
        with threadpool_limits(1):
            yield context
    finally:
        context.destroy(linger=0)


def _in_simulated_time(sites: _Sites, patience_s: float) -> None:
    for beat in count(1):
        for operator, link in sites:
            while operator.time_s < beat * HEALTH_EVERY_S:
                operator.step()
            link.send(operator.health(), patience_s)
        for operator, link in sites:
            if (orders := link.orders(patience_s)) is None:
                raise RisfleetError(
                    f"site {operator.site.name} heard nothing from the server for {patience_s:g} s"
                )
            if orders.finish:
                return
            operator.tend(orders)


def _in_real_time(sites: _Sites) -> Generator[tuple[list[Health], list[Orders | None]]]:
    """Twice a second, yields what each site has said, and the orders that it had heard by then."""
    closed, crashes = threading.Event(), list[BaseException]()

    def steer(operator: SiteOperator) -> None:
        try:
            while not closed.is_set():
                operator.step()
        except BaseException as error:
            crashes.append(error)

    threads = [threading.Thread(target=steer, args=(operator,), daemon=True) for operator, _ in sites]
    gc.freeze()  # Or a full collection would go through all that is imported, and hold every thread up.
    for thread in threads:
        thread.start()
    try:
        while not crashes:
            time.sleep(HEALTH_EVERY_S - time.monotonic() % HEALTH_EVERY_S)
            healths, heard = [], [link.orders() for _, link in sites]
            for (operator, link), orders in zip(sites, heard, strict=True):
                operator.tend(orders or Orders())
                healths.append(operator.health())
                link.send(healths[-1])
            yield healths, heard
        raise crashes[0]
    finally:
        closed.set()
        gc.unfreeze()
        deadline_s = time.monotonic() + _CLOSING_S
        for thread in threads:
            thread.join(max(deadline_s - time.monotonic(), 0))
