"""The server's view of an operating fleet, and its decisions. No I/O: health and the time go in."""

import math
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from ..fleet.live_settings import LiveSettings
from ..support.errors import InputError
from .messages import Alarm, Health, Orders
from .rollout import Rollout

_RECENT_POINTS = 600
_SPAN_POINTS = 400
_EVENTS_KEPT, _EVENTS_SHOWN = 1000, 50
_SWITCH_S = 120.0
"""What a site gets, beyond its probation, to load and flash a model."""


@dataclass(frozen=True)
class Event:
    time_s: float
    site: str | None
    kind: str
    """`alarm`, `cleared`, `model`, `training`, `rollout` or `restart`."""
    text: str


class Span:
    """A series over the whole run in bounded memory: whenever it is full, neighbours are averaged."""

    def __init__(self) -> None:
        self.points: list[tuple[float, float]] = []
        self._pending: list[float] = []
        self._width = 1

    def add(self, time_s: float, value: float) -> None:
        self._pending.append(value)
        if len(self._pending) == self._width:
            self.points.append((time_s, fmean(self._pending)))
            self._pending.clear()
        if len(self.points) == _SPAN_POINTS:
            pairs = zip(self.points[::2], self.points[1::2], strict=True)
            self.points, self._width = [(b[0], (a[1] + b[1]) / 2) for a, b in pairs], 2 * self._width


@dataclass
class SiteView:
    health: Health
    heard_s: float | None = None
    alarms: dict[str, tuple[Alarm, float]] = field(default_factory=dict)
    """Each that stands, by kind, with the time at which it was raised."""
    raised: Counter[str] = field(default_factory=Counter)
    leave: str | None = None
    recent: deque[tuple[float, float | None, float | None, tuple[float, float] | None]] = field(
        default_factory=lambda: deque(maxlen=_RECENT_POINTS)
    )
    """Time, mean and lowest power, and direction."""
    span: Span = field(default_factory=Span)
    earlier: Health | None = None
    """Its figures up to its controller's last start, if that was not the first."""


def _continued(earlier: Health, health: Health) -> Health:
    """The figures of a controller that has started anew, counted from its first start."""
    sums = {
        key: getattr(earlier, key) + getattr(health, key) for key in ("time_s", "readings", "sweep_readings")
    }
    for key in ("loss_db", "outage_share"):
        old, new = getattr(earlier, key), getattr(health, key)
        if old is not None:
            sums[key] = (
                old + (new - old) * health.time_s / sums["time_s"]
                if new is not None and health.time_s
                else old
            )
    pause_s = max(earlier.longest_pause_s, health.longest_pause_s)
    return health.model_copy(update=sums | {"longest_pause_s": pause_s})


class Supervisor:
    """`silence_s` is how long a site may send nothing, and `join_wait_s` how long at the start."""

    def __init__(
        self,
        names: Sequence[str],
        settings: LiveSettings,
        silence_s: float,
        join_wait_s: float,
        on_event: Callable[[Event], None] = lambda _: None,
    ) -> None:
        self.sites = {name: SiteView(Health(site=name)) for name in names}
        self.events: deque[Event] = deque(maxlen=_EVENTS_KEPT)
        self.rollout: Rollout | None = None
        self.trainings = 0
        self.is_training = False
        self._settings = settings
        self._silence_s, self._join_wait_s = silence_s, join_wait_s
        self._on_event = on_event
        self._asked_by_hand = False
        self._trained_s = -math.inf

    def hear(self, health: Health, now_s: float) -> None:
        view = self.sites.get(health.site) or self.sites.setdefault(health.site, SiteView(health))
        before, is_first = view.health, view.heard_s is None
        own_readings = before.readings - (view.earlier.readings if view.earlier else 0)
        if view.heard_s is not None and health.readings < own_readings:
            pause_s = max(before.longest_pause_s, round(now_s - view.heard_s, 3))
            view.earlier = before.model_copy(update={"longest_pause_s": pause_s})
            self.note(now_s, health.site, "restart", "its controller has started anew")
        view.health, view.heard_s = _continued(view.earlier, health) if view.earlier else health, now_s
        view.recent.append((now_s, health.power_dbm, health.lowest_dbm, health.direction_deg))
        if health.power_dbm is not None:
            view.span.add(now_s, health.power_dbm)
        if view.leave != health.model:
            view.leave = None
        self._set_alarms(view, health.alarms, now_s)
        if health.trial and health.trial != before.trial:
            self.note(now_s, health.site, "model", health.trial.text)
        elif health.model != before.model and not is_first:
            self.note(now_s, health.site, "model", f"went from model {before.model} to {health.model}")

    def orders(self, site: str) -> Orders:
        return Orders(
            take=self.rollout.model_for(site) if self.rollout else None, leave=self.sites[site].leave
        )

    def tick(self, now_s: float) -> None:
        """Let time pass."""
        for view in self.sites.values():
            due_s = self._join_wait_s if view.heard_s is None else view.heard_s + self._silence_s
            if now_s > due_s and not view.health.finished and "controller_silent" not in view.alarms:
                silent = Alarm(kind="controller_silent", text="its controller sends nothing")
                self._set_alarms(view, (silent, *view.health.alarms), now_s)
        if (rollout := self.rollout) and not rollout.ending:
            rollout.advance({name: view.health.trial for name, view in self.sites.items()}, now_s)
            if rollout.ending:
                self.note(now_s, None, "rollout", f"the rollout has {rollout.ending}")

    @property
    def phase(self) -> str:
        rolling = self.rollout and not self.rollout.ending
        return "training" if self.is_training else "rolling out" if rolling else "steering"

    def training_is_due(self, now_s: float) -> bool:
        rested = now_s >= self._trained_s + self._settings.train_every_s
        return self.phase == "steering" and (self._asked_by_hand or (rested and bool(self._askers())))

    def training_began(self, now_s: float) -> None:
        askers = self._askers()
        why = "by hand" if self._asked_by_hand or not askers else f"for {', '.join(askers[:8])}"
        self.is_training, self._asked_by_hand, self.trainings = True, False, self.trainings + 1
        self.rollout = None
        self.note(now_s, None, "training", f"training {self.trainings} has begun, {why}")

    def training_ended(self, models: Mapping[str, str] | str, now_s: float) -> None:
        """`models` names each site's new model, or says why there are none."""
        self.is_training, self._trained_s = False, now_s
        if isinstance(models, str):
            self.note(now_s, None, "training", f"training {self.trainings} has failed: {models}")
            return
        steering = {
            name: models[name]
            for name, view in self.sites.items()
            if name in models and self.is_present(view)
        }
        self.note(now_s, None, "training", f"training {self.trainings} has ended")
        if steering:
            self.rollout = Rollout(steering, self._askers(), self._settings.probation_s + _SWITCH_S, now_s)

    def ask_for_training(self) -> None:
        if self.phase != "steering":
            raise InputError(f"the fleet is still {self.phase}")
        self._asked_by_hand = True

    def ask_to_roll_back(self, site: str) -> None:
        view = self.sites[site]
        if not self.is_present(view):
            raise InputError(f"the controller of {site} is not connected")
        if not view.health.can_roll_back:
            raise InputError(f"{site} has no earlier model to go back to")
        view.leave = view.health.model

    def figures(self, now_s: float) -> dict[str, Any]:
        """What the page, `status` and /metrics show."""
        sites = [self._site_figures(view, now_s) for view in self.sites.values()]
        means = {
            key: fmean(values) if (values := [s[key] for s in sites if s[key] is not None]) else None
            for key in ("loss_db", "outage_share")
        }
        return {
            "format": 1,
            "phase": self.phase,
            "time_s": round(now_s, 3),
            "mean_loss_db": means["loss_db"],
            "mean_outage_share": means["outage_share"],
            "trainings": self.trainings,
            "rollout": self.rollout.figures() if self.rollout else None,
            "sites": sites,
            "events": [vars(event) for event in list(self.events)[-_EVENTS_SHOWN:]],
        }

    def _site_figures(self, view: SiteView, now_s: float) -> dict[str, Any]:
        health = view.health
        return {
            "name": health.site,
            "health": "alarm" if view.alarms else "absent" if view.heard_s is None else "ok",
            "age_s": None if view.heard_s is None else round(max(now_s - view.heard_s, 0.0), 3),
            **health.model_dump(mode="json", exclude={"kind", "site", "surface", "alarms", "finished"}),
            "alarms": [{**alarm.model_dump(), "since_s": since_s} for alarm, since_s in view.alarms.values()],
            "alarms_raised": dict(view.raised),
        }

    def is_present(self, view: SiteView) -> bool:
        return view.heard_s is not None and "controller_silent" not in view.alarms

    def _askers(self) -> list[str]:
        return [
            name for name, view in self.sites.items() if view.health.wants_training and self.is_present(view)
        ]

    def _set_alarms(self, view: SiteView, alarms: Sequence[Alarm], now_s: float) -> None:
        before, name = view.alarms, view.health.site
        view.alarms = {
            alarm.kind: (alarm, before[alarm.kind][1] if alarm.kind in before else round(now_s, 3))
            for alarm in alarms
        }
        for kind in sorted(view.alarms.keys() - before.keys()):
            view.raised[kind] += 1
            self.note(now_s, name, "alarm", f"{kind.replace('_', ' ')}: {view.alarms[kind][0].text}")
        for kind in sorted(before.keys() - view.alarms.keys()):
            self.note(now_s, name, "cleared", f"{kind.replace('_', ' ')}: cleared")

    def note(self, now_s: float, site: str | None, kind: str, text: str) -> None:
        self.events.append(event := Event(round(now_s, 3), site, kind, text))
        self._on_event(event)
