"""A live fleet from a notebook. It runs in the background, so that other cells can watch it."""

import atexit
import threading
from collections.abc import Mapping
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any
from urllib.parse import quote

from .fleet.run_folder import output_folder
from .fleet.scenario_files import ScenarioSource, load_scenario, scenario_name
from .live.launch import Operation, live
from .live.status import ask_page, figures_text, live_figures
from .support.errors import InputError, RisfleetError, suggestion
from .support.system import Closable

_PATIENCE_S = 120.0


class LiveFleet(Closable):
    """A fleet that `operate` has started. A `with` block stops it at its end."""

    def __init__(self, path: Path, link: str, ending: Future[dict[str, Any]], stop: threading.Event) -> None:
        self.path = path
        self.link = link
        """To its page, with the token."""
        self._ending, self._stop = ending, stop
        atexit.register(self.close)
        ending.add_done_callback(lambda _: atexit.unregister(self.close))

    def __repr__(self) -> str:
        if self._ending.done():
            return f"A fleet that has ended, in {self.path}"
        return f"A fleet in {self.path}, shown at {self.link}\n{figures_text(self.status())}"

    def status(self) -> dict[str, Any]:
        """Its figures now, as `risfleet status --json` prints them."""
        if self._ending.done():
            self._ending.result()
            raise InputError("the fleet has ended; `wait()` gives its summary")
        return live_figures(self.link, timeout_s=_PATIENCE_S)

    def train(self) -> None:
        """Have the fleet train now, and roll its new models out. It does not wait for that."""
        ask_page(self.link, "train", _PATIENCE_S)

    def roll_back(self, site: str) -> None:
        """Have `site` go back to its previous model."""
        ask_page(self.link, f"sites/{quote(site)}/rollback", _PATIENCE_S)

    def log_path(self, site: str) -> Path:
        """The CSV file of every reading at `site`. pandas can read it while it grows."""
        logs = {path.stem: path for path in (self.path / "log").glob("*.csv")}
        if site not in logs:
            raise InputError(f"the fleet has no log of {site!r}; {suggestion(site, logs)}")
        return logs[site]

    def wait(self, timeout_s: float | None = None) -> dict[str, Any]:
        """What summary.json holds, once `duration_s` is over. Raises the error that ended it, if any."""
        return self._ending.result(timeout_s)

    def stop(self) -> dict[str, Any]:
        """End it now, as Ctrl-C ends `risfleet live`, and return the summary."""
        self._stop.set()
        return self.wait(_PATIENCE_S)

    def close(self) -> None:
        self.stop()


def operate(
    scenario: ScenarioSource = "atrium",
    out: Path | str | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    duration_s: float | None = None,
    fast: bool = False,
    models: Path | str | None = None,
    seed: int | None = None,
    port: int | None = None,
    processes: int | None = None,
    resume: bool = False,
) -> LiveFleet:
    """Start `risfleet live` in the background, and return once every site steers.

    `models` is a run's folder to start from. With `fast`, simulated sites run on a simulated clock.
    """
    if resume and out is None:
        raise InputError("to resume, give the fleet's folder as `out`")
    chosen = load_scenario(scenario, {**(changes or {}), **({} if seed is None else {"seed": seed})})
    name, links, begun = scenario_name(scenario), list[str](), Future[None]()
    operation = Operation(
        name, duration_s, resume, port=port, on_page=links.append, on_begun=lambda: begun.set_result(None)
    )
    ending = Future[dict[str, Any]]()

    def run(folder: Path) -> None:
        try:
            ending.set_result(live(chosen, folder, operation, models=models, fast=fast, processes=processes))
        except BaseException as error:
            ending.set_exception(error)

    with output_folder(out, f"{name}-live") as folder:
        threading.Thread(target=run, args=(folder,), daemon=True).start()
        try:
            either: list[Future[Any]] = [begun, ending]
            if not wait(either, chosen.faults.give_up_s, "FIRST_COMPLETED").done:
                raise RisfleetError(f"the fleet has not begun to steer in {chosen.faults.give_up_s:g} s")
        except BaseException:
            operation.stop.set()
            raise
        if ending.done():
            ending.result()
    return LiveFleet(folder, links[0], ending, operation.stop)
