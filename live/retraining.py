"""Training in an operating fleet: the server's runs, and the controllers' processes that take part."""

import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from ..controller.controller import Controller
from ..controller.recorded_data import current_data
from ..controller.samples import SiteData
from ..controller.settings import Site
from ..controller.sockets import serve_controllers
from ..fleet.run_folder import RunFolder
from ..fleet.scenario import Scenario
from ..fleet.scenario_files import load_scenario
from ..fleet.server import train_fleet
from ..fleet.workers import Group
from ..models.runtime import MAX_MODEL_BYTES
from ..ps.access import stays_on_this_machine
from ..ps.links import REFUSAL
from ..ps.settings import FaultSettings
from ..ps.training import Observer
from ..support.errors import InputError, RisfleetError, printable
from ..support.files import read_bytes, write_atomically
from ..support.system import allow_sockets
from .log import model_name
from .site_models import SiteModels
from .sockets import OperatingSocket

_RUNS_KEPT = 3
_NICENESS = 10
_log = logging.getLogger("risfleet.controller")


class Trainings:
    """Each is an ordinary run in `out/training-N`. It starts from `out/model.onnx`, if there is one."""

    def __init__(self, scenario: Scenario, out: Path) -> None:
        self._scenario, self._out = scenario, out
        self._latest: Path | None = None

    def next_scenario(self) -> Scenario:
        scenario, earlier = self._scenario, self._out / "model.onnx"
        # Nobody waits for the baselines, and nothing steers by an interim model.
        changes: dict[str, object] = {"alone.rounds": 0, "training.evaluations": 0}
        if earlier.exists() and not scenario.training.network:
            changes["training.start_from"] = str(earlier.absolute())
        return load_scenario(scenario, changes)

    def hold(
        self, scenario: Scenario, socket: OperatingSocket, observer: Observer, on_tick: Callable[[], None]
    ) -> dict[str, str]:
        """Train whoever is there, and name each one's new model."""
        numbers = [path.name.removeprefix("training-") for path in self._out.glob("training-*")]
        runs = sorted(int(number) for number in numbers if number.isdecimal())
        for number in runs[: 1 - _RUNS_KEPT]:
            shutil.rmtree(self._out / f"training-{number}", ignore_errors=True)
        self._latest = folder = self._out / f"training-{max(runs, default=0) + 1}"
        socket.call_controllers()
        summary = train_fleet(scenario, RunFolder(folder, scenario, False, observer), socket, False, on_tick)
        names = [site["name"] for site in summary["sites"]]
        return {name: model_name((folder / "sites" / f"{name}.onnx").read_bytes()) for name in names}

    def build_on_latest(self) -> None:
        """Once its models have proved themselves."""
        latest, self._latest = self._latest, None
        try:
            if latest:
                write_atomically(self._out / "model.onnx", read_bytes(latest / "model.onnx", MAX_MODEL_BYTES))
        except RisfleetError as error:  # A full disk need not end the fleet.
            _log.warning("%s", error)


def train_sites(
    folder: Path, is_staged: Callable[[], bool] | None, group: Group, url: str, faults: FaultSettings
) -> None:
    """The whole life of a training process: take part in every run, at a priority that leaves steering alone.

    A controller on a host of its own has `is_staged`, which tells whether its server holds rollouts.
    """
    if sys.platform != "win32":
        os.nice(_NICENESS)
    logging.basicConfig(format="%(message)s")
    _log.setLevel(logging.INFO if is_staged else logging.WARNING)
    allow_sockets(0, len(group))
    kept = [SiteModels(site.name, folder, is_staged or (lambda: True)) for site, _ in group]
    while True:
        try:
            with threadpool_limits(1):
                _one_run(group, kept, url, faults, watched=is_staged is not None)
        except RisfleetError as error:
            # A site that has never been of use to this server is set up wrongly.
            if isinstance(error, InputError) and is_staged and not is_staged() and kept[0].best is None:
                raise
            _log.warning("%s", error)
            time.sleep(faults.silence_s)


def _one_run(
    group: Group, kept: Sequence[SiteModels], url: str, faults: FaultSettings, watched: bool
) -> None:
    in_pieces = not stays_on_this_machine(url)
    controllers = {
        Controller(site, models, reopen=partial(_newest_data, models), takes_pieces=in_pieces): access
        for (site, access), models in zip(group, kept, strict=True)
    }
    serve_controllers(controllers, url, faults, watched=watched)
    for controller in controllers:
        if error := controller.stop and controller.stop.error:
            kind = InputError if error.startswith(REFUSAL) else RisfleetError
            raise kind(f"site {controller.site.name}: {printable(error)}")


def _newest_data(models: SiteModels, site: Site) -> SiteData:
    models.trained_on = models.sweeps_digest()
    return current_data(site, models.sweeps_path)
