"""A site's `motion`: how its simulated receiver moves, and what happens when. The controller is not told."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from ..support.settings import FilePath, Settings
from .room_settings import LossDb, Share
from .settings import Angle, AngleRange, Distance, DistanceRange, ascending

type Seconds = Annotated[float, Field(ge=0, le=1e9)]
type SecondsRange = Annotated[tuple[Seconds, Seconds], AfterValidator(ascending)]

_ONLY_SIMULATED = ("speed_m_per_s", "pause_s", "places", "azimuth_deg", "elevation_deg", "distance_m")


class EventSettings(Settings):
    """What changes at `at_s`. All but a blockage last."""

    at_s: Seconds
    """The time since the first reading."""
    transmitter_moves_deg: float = Field(default=0.0, ge=-90, le=90)
    """The transmitter moves in azimuth, and gets new scatterers."""
    dead_share: Share = 0.0
    """This share of all elements sticks, each in a random state."""
    gain_db: float = Field(default=0.0, ge=-100, le=100)
    """The link's gain changes by this much."""
    blocked_for_s: Seconds = 0.0
    """The line of sight is blocked for this long."""

    @model_validator(mode="after")
    def _check_something_happens(self) -> Self:
        if self.model_fields_set == {"at_s"}:
            raise ValueError("an event needs transmitter_moves_deg, dead_share, gain_db or blocked_for_s")
        return self


class MotionSettings(Settings):
    """The receiver walks straight from place to place and pauses at each, or else a recording is replayed.

    It applies wherever time passes: in `live`, `controller --steer` and the emulated meter, whose clock
    starts with its first reading. Training samples ignore it. Scatterers and a random room are drawn once.
    """

    speed_m_per_s: float = Field(default=0.0, ge=0, le=100)
    """At 0 the receiver stays at its first place."""
    pause_s: SecondsRange = (0.0, 0.0)
    """The range of its pause at each place."""
    places: tuple[tuple[Angle, Angle, Distance], ...] = Field(default=(), max_length=10_000)
    """Each is `[azimuth, elevation, distance]`, visited in turn. Without any, places are uniform in the
    ranges.
    """
    azimuth_deg: AngleRange | None = None
    """The range of the places' azimuths; by default that of `[radio]`."""
    elevation_deg: AngleRange | None = None
    """The same for their elevations."""
    distance_m: DistanceRange | None = None
    """The same for their distances."""

    blockage_every_s: float | None = Field(default=None, ge=0.1, le=1e9)
    """The mean of the exponential time from one blockage's end to the next one's start."""
    blockage_s: SecondsRange = (0.5, 2.0)
    """The range of a random blockage's length."""
    blockage_db: LossDb = 20.0
    """What any blockage takes from the line of sight."""
    events: tuple[EventSettings, ...] = Field(default=(), max_length=10_000)
    """Changes at set times, as `[{ at_s = 60, transmitter_moves_deg = 8 }]`."""

    replay: FilePath | None = None
    """In place of a walk: channels, or sweeps in the site's `layout`, in order of time. It repeats."""
    row_s: float = Field(default=0.1, ge=1e-4, le=1e6)
    """How long each row of the replay lasts."""
    reading_s: float = Field(default=0.033, ge=1e-4, le=60)
    """What a simulated reading takes. The emulated meter has `--measurement-s` instead."""

    @model_validator(mode="after")
    def _check_replay(self) -> Self:
        if self.replay:
            if walking := [key for key in _ONLY_SIMULATED if getattr(self, key) not in (None, 0, (), (0, 0))]:
                raise ValueError(f"`{walking[0]}` does not apply to a replay")
            if any(event.transmitter_moves_deg for event in self.events):
                raise ValueError("a replay's transmitter cannot move")
        return self
