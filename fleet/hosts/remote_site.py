"""`controller`: one site's part in a fleet whose server is elsewhere."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path

from threadpoolctl import threadpool_limits

from ...controller.controller import Controller, open_data
from ...controller.kept_models import KeptModels
from ...controller.settings import Site
from ...controller.sockets import serve_controllers
from ...controller.steering import Decision, steer
from ...models.runtime import Classifier
from ...ps.access import Credentials
from ...ps.keys import read_credentials
from ...ps.links import REFUSAL
from ...ps.messages import Stop
from ...ps.settings import FaultSettings
from ...radio.emulation import SimulatedBench
from ...support.errors import InputError, RisfleetError, printable
from ...support.seeding import random_stream
from ..bench.hardware import open_bench, steer_bench
from ..scenario import Scenario

_log = logging.getLogger("risfleet.controller")


def take_part(
    scenario: Scenario, name: str, url: str, *, keys: Path | str | None = None, out: Path | str | None = None
) -> None:
    """Train as site `name` with the server at `url` until its run ends, and keep the models in `out`.

    It reads that site's data and no other's, and outlasts a lost server for `faults.give_up_s`.
    """
    site, access = scenario.site_named(name), read_credentials(None if keys is None else Path(keys), name)
    controller = _remote(site, None if out is None else KeptModels(name, Path(out)))
    with threadpool_limits(1):
        _one_run(controller, access, url, scenario.faults)


def steer_and_take_part(
    scenario: Scenario,
    name: str,
    url: str,
    *,
    keys: Path | str | None = None,
    out: Path | str | None = None,
    pause_s: float = 1.0,
) -> Generator[tuple[Classifier, Decision]]:
    """Steer the site's surface without end, with the best model it has, and yield each decision.

    Meanwhile a thread takes part in whichever runs the server at `url` holds. Steering needs no server.
    """
    site, access = scenario.site_named(name), read_credentials(None if keys is None else Path(keys), name)
    if site.observation.kind != "probes":
        raise InputError(f'steering needs observation.kind = "probes", not {site.observation.kind!r}')
    models = KeptModels(name, None if out is None else Path(out))
    controller, closed = _remote(site, models), threading.Event()
    fatal: list[RisfleetError] = []

    def take_part_in_every_run() -> None:
        while not closed.is_set():
            try:
                _one_run(controller, access, url, scenario.faults)
            except RisfleetError as error:
                if isinstance(error, InputError) and models.best is None:
                    fatal.append(error)
                    return
                _log.warning("%s", error)
            controller.stop = None
            closed.wait(scenario.faults.silence_s)

    with _steering(site) as steer_once, threadpool_limits(1):
        trainer = threading.Thread(target=take_part_in_every_run, daemon=True)
        trainer.start()
        try:
            while trainer.is_alive():
                if model := models.best:
                    yield model, steer_once(model)
                time.sleep(pause_s if model else 0.1)
        finally:
            closed.set()
            controller.stop = Stop()
            trainer.join(scenario.faults.silence_s)
    raise fatal[0] if fatal else RisfleetError("the controller's training has crashed")


def _remote(site: Site, models: KeptModels | None) -> Controller:
    return Controller(site, models, reopen=open_data, takes_pieces=True)


def _one_run(controller: Controller, access: Credentials, url: str, faults: FaultSettings) -> None:
    serve_controllers({controller: access}, url, faults, watched=True)
    if error := controller.stop and controller.stop.error:
        raise (InputError if error.startswith(REFUSAL) else RisfleetError)(printable(error))


@contextlib.contextmanager
def _steering(site: Site) -> Iterator[Callable[[Classifier], Decision]]:
    """On the site's board and meter; or, for a simulated site that has none, on its simulation."""
    if site.settings.source == "simulation" and not (site.settings.board or site.settings.meter):
        simulated = SimulatedBench(site.link(), random_stream(site.seed, site.name, "steering"))
        yield lambda model: steer(model, simulated, simulated)
        return
    with open_bench(site) as bench:

        def on_the_bench(model: Classifier) -> Decision:
            found = steer_bench(site, bench, model)
            return Decision(
                model.card.pattern_names.index(found.pattern), found.power_dbm, found.readings, found.states
            )

        yield on_the_bench
