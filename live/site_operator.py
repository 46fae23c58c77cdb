"""One operating site: the steering loop, with its log, its alarms and its changes of model round it."""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Any

from ..controller.recorded_data import current_data
from ..controller.scenes import site_scene
from ..controller.settings import Site
from ..fleet.live_settings import LiveSettings
from ..models.card import SitePatterns
from ..models.conversion import Conversion
from ..models.runtime import Classifier
from ..steering.tracker import Tracker
from ..support.errors import HardwareError, RisfleetError
from ..support.files import make_folder
from ..support.system import Closable
from .alarms import LinkWatch, Service
from .board_updates import BoardUpdates
from .jumps import JumpWatch
from .links import BenchLink, Link, SceneLink
from .log import ReadingLog
from .loop import SteeringLoop, Step
from .messages import Activity, Alarm, AlarmKind, Health, Orders
from .outer_beams import OuterLink
from .room_learning import RoomLearning
from .site_models import Probation, SiteModels
from .tracking import site_tracker
from .watched_bench import WatchedBench

_RETRY_S = 1.0
_log = logging.getLogger("risfleet.controller")


def has_hardware(site: Site) -> bool:
    return bool(site.settings.board or site.settings.meter)


class SiteOperator(Closable):
    """One thread calls `step`. What is slow is left to `tend`, which another may call, as it may `health`.

    With `fast`, a simulated site runs on its own clock.
    """

    def __init__(
        self,
        site: Site,
        settings: LiveSettings,
        models: SiteModels,
        log_folder: Path | None,
        fast: bool = False,
    ) -> None:
        self.site, self._settings, self._models = site, settings, models
        self.time_s = 0.0
        """When the last reading ended."""
        self._watch = LinkWatch(settings)
        self._learning = RoomLearning(site, settings, models)
        self._probation = Probation(models, settings.probation_s, self._service)
        self._lock = threading.Lock()
        model, self._model = models.named_best
        self._can_widen = bool(site.settings.surface and site.codebook.directions_deg)
        self._prepared = self._model, self._is_wide
        """The latest model and width for which a tracker was made, or could not be."""
        self._waiting: tuple[Tracker, str, Sequence[Conversion] | None] | None = None
        self._switch_error: str | None = None
        self._is_flashing = False
        self._readings = self._sweep_readings = 0
        self._longest_pause_s = 0.0
        self._powers_dbm: list[float] = []
        self._tracked: Step | None = None
        tracker = self._tracker(model)
        self._jumps = JumpWatch(site.drawing) if site.settings.surface and tracker.site.any_pattern else None
        with ExitStack() as stack:
            self._bench = stack.enter_context(WatchedBench(site)) if has_hardware(site) else None
            updates = BoardUpdates(self._bench, models.best_path) if self._bench else None
            self._boards = updates if updates and updates.are_wanted else None
            link: Link = (
                BenchLink(self._bench, self._bench, tracker.site.patterns)
                if self._bench
                else SceneLink(site_scene(site), None if fast else time)
            )
            self._link = OuterLink(link, len(self._learning.names), tracker.site.patterns)
            self._loop, self._log = SteeringLoop(self._link, tracker), None
            if log_folder:
                make_folder(log_folder)
                self._log = stack.enter_context(ReadingLog(log_folder / f"{site.name}.csv", settings.log_mb))
            self._opened = stack.pop_all()

    def close(self) -> None:
        self._opened.close()

    def step(self) -> None:
        """Take one reading. Hardware that fails is tried again by the next step."""
        try:
            if self._waiting:
                self._switch(*self._waiting)
            self._read()
        except HardwareError:
            time.sleep(_RETRY_S)

    def tend(self, orders: Orders) -> None:
        """Obey the server, follow the folder of models, and save what is due."""
        probation, now_s = self._probation, self.time_s
        try:
            if error := self._switch_error:
                self._switch_error = None
                if not probation.fail(error):
                    _log.warning("site %s: %s", self.site.name, error)
            probation.obey(orders, now_s)
            if probation.trial:
                probation.watch(now_s, is_in_service=self._model == self._models.named_best[1])
            self._prepare_tracker()
            self._learning.save_if_done()
        except RisfleetError as error:  # Such as a full disk. The link matters more.
            _log.warning("site %s: %s", self.site.name, error)
        with self._lock:
            self._learning.follow(probation.trial, probation.tried_on)

    def health(self) -> Health:
        can_roll_back = self._models.can_roll_back
        with self._lock:
            powers_dbm, self._powers_dbm = self._powers_dbm, []
            score = self._loop.score if self._readings else None
            sweeps, sweeps_wanted = self._learning.sweeps
            return Health(
                site=self.site.name,
                time_s=self.time_s,
                activity=self._activity() if powers_dbm or not self._readings else "waiting",
                readings=self._readings,
                power_dbm=round(fmean(powers_dbm), 2) if powers_dbm else None,
                lowest_dbm=round(min(powers_dbm), 2) if powers_dbm else None,
                **self._beam(),
                model=self._model,
                can_roll_back=can_roll_back,
                alarms=self._alarms(),
                sweeps=sweeps,
                sweeps_wanted=sweeps_wanted,
                sweep_readings=self._sweep_readings,
                wants_training=self._learning.wants_training,
                trial=self._probation.trial,
                loss_db=score.loss_db if score else None,
                outage_share=min(score.outage_share, 1.0) if score else None,
                longest_pause_s=round(self._longest_pause_s, 3),
            )

    def _read(self) -> None:
        recorder, jumps = self._learning.recorder, self._jumps
        look = jumps.next_pattern() if jumps else None
        pattern = self._learning.pattern_to_record() if look is None else look
        step = self._loop.step() if pattern is None else self._loop.read(pattern)
        is_recorded = pattern is not None and look is None
        with self._lock:
            if self._readings:
                self._longest_pause_s = max(self._longest_pause_s, step.time_s - self.time_s)
            self.time_s, self._readings = step.time_s, self._readings + 1
            if recorder and is_recorded:
                self._sweep_readings += 1
                recorder.record(step.power_dbm)
            else:
                self._follow(step)
        if self._log:
            activity = self._activity() if step.view else "recording" if is_recorded else "searching"
            listed = step.pattern is not None and step.pattern < len(self._learning.names)
            index = step.pattern if listed else None
            self._log.write(step.time_s, index, step.power_dbm, self._model, activity, step.loss_db)

    def _follow(self, step: Step) -> None:
        view, watch = step.view, self._watch
        self._powers_dbm.append(step.power_dbm)
        watch.add(step.time_s, step.power_dbm, not view or view.state != "tracking")
        change = watch.take_change()
        jumps = self._jumps
        if jumps and step.states is not None and jumps.add(step.time_s, step.states, step.power_dbm, view):
            change = "the beam jumped faster than anyone walks, as when the transmitter is moved"
        if change:
            self._learning.room_changed(change)
        if view:
            self._tracked = step
            if recorder := self._learning.recorder:
                is_still = view.state == "tracking" and view.still and not watch.lost
                recorder.tracked(self._nearest_listed(view.best), is_still)

    def _nearest_listed(self, pattern: int) -> int:
        count, codebook = len(self._learning.names), self._loop.strategy.site.codebook
        if pattern < count or codebook is None:
            return pattern
        return int(abs(codebook.beams[:count] @ codebook.beams[pattern].conj()).argmax())

    @property
    def _is_wide(self) -> bool:
        return self._can_widen and self._learning.has_changed

    def _tracker(self, model: Classifier | None) -> Tracker:
        """Sweeps recorded in service displace the site's `data` only along with a model."""
        site, recorded = self.site, self._models.sweeps_path
        if not (model and site.settings.data and recorded.exists()):
            return site_tracker(site, model, wide=self._is_wide)
        samples = current_data(site, recorded).samples(model.card.features, "train")
        return site_tracker(site, model, samples.readings_dbm, wide=self._is_wide)

    def _prepare_tracker(self) -> None:
        model, name = self._models.named_best
        if (name, self._is_wide) == self._prepared or self._waiting:
            return
        self._prepared = name, self._is_wide
        try:
            boards = self._boards if name != self._model else None
            images = boards.prepare(self._models.best_path) if boards else None
            self._waiting = self._tracker(model), name, images
        except RisfleetError as error:
            self._switch_error = f"it cannot steer with model {name}: {error}"

    def _switch(self, tracker: Tracker, name: str, images: Sequence[Conversion] | None) -> None:
        self._is_flashing = images is not None
        try:
            if self._boards and images is not None:
                self._boards.apply(images, self._read)
            self._link.patterns = tracker.site.patterns
            self._loop.swap(tracker)
            self._model = name
        except RisfleetError as error:
            self._switch_error = f"its board did not take model {name}: {error}"
        finally:
            self._waiting, self._is_flashing = None, False

    def _service(self, since_s: float) -> Service | None:
        with self._lock:
            return self._watch.service(since_s)

    def _activity(self) -> Activity:
        if not (self._tracked and self._tracked.view):
            return "starting"
        if self._is_flashing:
            return "flashing"
        return "tracking" if self._tracked.view.state == "tracking" else "searching"

    def _beam(self) -> dict[str, Any]:
        step, known = self._tracked, self._loop.strategy.site
        if not (step and step.view):
            return {}
        best, surface = step.view.best, None
        if known.patterns is not None and known.shape:
            surface = SitePatterns.of(known.shape[0], known.shape[1], known.state_count, known.patterns[best])
        direction_deg = step.view.direction_deg
        names = self._learning.names
        return {
            "pattern": names[best][:256] if best < len(names) else "past the edge",
            "direction_deg": direction_deg and tuple(round(float(angle), 1) for angle in direction_deg),
            "surface": surface,
        }

    def _alarms(self) -> tuple[Alarm, ...]:
        silent = self._bench.alarm(self._settings.silent_after_s) if self._bench else None
        found: dict[AlarmKind, str | None] = {
            "meter_silent": self._watch.frozen,
            "link_lost": None if self._watch.frozen else self._watch.lost,
            "room_changed": self._learning.alarm,
        }
        if silent:
            found = {silent.kind: silent.text, "room_changed": self._learning.alarm}
        return tuple(Alarm(kind=kind, text=text) for kind, text in found.items() if text)
