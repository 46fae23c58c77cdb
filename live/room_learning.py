"""A site's answer to a room that has changed: the alarm, the sweeps, and the request for training."""

from ..controller.recorded_data import write_recorded
from ..controller.settings import Site
from ..controller.table_data import TableData
from ..fleet.live_settings import LiveSettings
from ..radio.scenes import Pattern
from .messages import Trial
from .site_models import SiteModels
from .sweep_recorder import SweepRecorder


def codebook_names(site: Site) -> tuple[str, ...]:
    if site.settings.surface:
        return site.codebook.names
    if site.pattern_file:
        return tuple(site.pattern_file.codebook_names)
    return TableData(site).description.pattern_names


class RoomLearning:
    def __init__(self, site: Site, settings: LiveSettings, models: SiteModels) -> None:
        self.names = codebook_names(site)
        self.alarm: str | None = None
        """Why the room no longer fits. It stands until a model has been tried on new sweeps."""
        self.has_changed = models.sweeps_path.exists()
        """Whether the room has changed at any time, even before this start."""
        self.recorder: SweepRecorder | None = None
        self._site, self._settings, self._models = site, settings, models
        self._saved: str | None = None
        """The digest of the sweeps that wait for a training."""
        self._last_trial: Trial | None = None
        # With no drawing to predict them by, the probes that the site's table has must be recorded too.
        file = site.pattern_file if site.settings.board and not site.settings.surface else None
        self._probes = {name: file.patterns[name] for name in file.probes} if file else {}

    @property
    def wants_training(self) -> bool:
        return self._saved is not None

    @property
    def sweeps(self) -> tuple[int, int]:
        """How many it has, and how many it wants."""
        wanted = self._settings.sweeps
        return (
            (len(self.recorder.sweeps), wanted)
            if self.recorder
            else (wanted, wanted)
            if self._saved
            else (0, 0)
        )

    def room_changed(self, why: str) -> None:
        """Any sweeps so far are of a room that is gone."""
        site, self.alarm, self._saved = self._site, why, None
        self.has_changed = True
        if self._settings.sweep_share:
            codebook = site.codebook if site.settings.surface else None
            self.recorder = SweepRecorder(
                self._settings, len(self.names) + len(self._probes), codebook, site.seed
            )

    def pattern_to_record(self) -> Pattern | None:
        """None if the next reading is the tracker's."""
        index = self.recorder.next_pattern() if self.recorder else None
        if index is None or index < len(self.names):
            return index
        return list(self._probes.values())[index - len(self.names)]

    def save_if_done(self) -> None:
        if (recorder := self.recorder) and recorder.is_done:
            write_recorded(self._models.sweeps_path, [*self.names, *self._probes], recorder.sweeps)
            if recorder is self.recorder:  # The room may have changed again meanwhile.
                self.recorder, self._saved = None, self._models.sweeps_digest()

    def follow(self, trial: Trial | None, tried_on: str | None) -> None:
        """`tried_on` is the digest of the sweeps behind `trial`."""
        if trial is None or trial == self._last_trial or trial.outcome == "on_probation":
            return
        self._last_trial = trial
        if self.alarm is None or self.recorder or (self._saved and self._saved != tried_on):
            return
        if trial.outcome == "went_back":
            self.room_changed(self.alarm)
        else:
            self.alarm = self._saved = None
