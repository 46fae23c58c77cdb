"""What an operating site and its server tell each other. docs/protocol.md specifies it.

These travel on a connection of their own that never knocks, under one fixed exchange number. So a server
that only trains ignores them, and a controller that only trains never meets them.
"""

from typing import Literal

import msgpack
from pydantic import Field, NonNegativeFloat, NonNegativeInt

from ..models.card import SitePatterns
from ..ps.messages import Name, Part, Text
from ..ps.wire import VERSION, Decoder

EXCHANGE = 2**64 - 1
PREFIX: bytes = msgpack.packb((VERSION, EXCHANGE, None))[:-1]
"""The bytes that each of these messages starts with."""
HEALTH_EVERY_S = 0.5
MAX_HEALTH_BYTES = 100_000
OPERATING = "operating: "
"""What the `phase` in a live server's status report starts with."""

type AlarmKind = Literal["link_lost", "board_silent", "meter_silent", "room_changed", "controller_silent"]
type Activity = Literal["starting", "tracking", "searching", "flashing", "waiting"]


class Alarm(Part):
    kind: AlarmKind
    text: Text


class Trial(Part):
    """What became of the last model that a site was told to take."""

    model: Name
    outcome: Literal["refused", "on_probation", "kept", "went_back"]
    text: Text


class Health(Part):
    """A site's figures. Counts and losses run from its start, and powers from its last message."""

    kind: Literal["health"] = "health"
    site: Name
    time_s: NonNegativeFloat = 0.0
    activity: Activity = "starting"
    readings: NonNegativeInt = 0
    power_dbm: float | None = Field(default=None, ge=-1000, le=1000)
    """The mean."""
    lowest_dbm: float | None = Field(default=None, ge=-1000, le=1000)
    pattern: Name | None = None
    direction_deg: tuple[float, float] | None = None
    """The azimuth and elevation at which that pattern aims."""
    surface: SitePatterns | None = None
    """The one pattern that the surface holds."""
    model: Name = "none"
    can_roll_back: bool = False
    alarms: tuple[Alarm, ...] = Field(default=(), max_length=8)
    sweeps: NonNegativeInt = 0
    sweeps_wanted: NonNegativeInt = 0
    sweep_readings: NonNegativeInt = 0
    wants_training: bool = False
    trial: Trial | None = None
    loss_db: float | None = Field(default=None, ge=-1000, le=1000)
    outage_share: float | None = Field(default=None, ge=0, le=1)
    longest_pause_s: NonNegativeFloat = 0.0
    """The longest time between two readings."""
    finished: bool = False


class Orders(Part):
    """Answers `Health`. It states what is wanted now, so one that is lost or repeated does no harm."""

    kind: Literal["orders"] = "orders"
    take: Name | None = None
    """Go live with this model, if it passed the site's trial."""
    leave: Name | None = None
    """If this model is in use, go back to the previous one."""
    finish: bool = False
    """Only to the controllers that the server has started itself."""


class Look(Part):
    """Asks for `Figures`."""

    kind: Literal["look"] = "look"


class Figures(Part):
    kind: Literal["figures"] = "figures"
    text: str
    """JSON, as the page's /api/status serves it."""


decode_for_server: Decoder[Health | Look] = Decoder((Health, Look))
decode_orders: Decoder[Orders] = Decoder((Orders,))
decode_figures: Decoder[Figures] = Decoder((Figures,))
