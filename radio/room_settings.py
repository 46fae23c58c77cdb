"""A site's `room`: what stands round a simulated surface. The controller is told none of it."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from ..support.errors import suggestion
from ..support.settings import Settings
from .settings import AngleRange, Distance, DistanceRange, ascending

type Share = Annotated[float, Field(ge=0, le=1)]
type LossDb = Annotated[float, Field(ge=0, le=200)]
type Side = Literal["floor", "ceiling", "left", "right", "opposite"]


class ReflectorSettings(Settings):
    """A flat wall, `distance_m` from the surface's centre. Left and right are seen from the front."""

    side: Side
    distance_m: Distance
    amplitude: Share


class ShadowSettings(Settings):
    """A screen. Receivers within its angles lose `loss_db` of their line of sight, and keep their echoes."""

    azimuth_deg: AngleRange
    elevation_deg: AngleRange = (-90.0, 90.0)
    loss_db: LossDb = 20.0


def _floor_and_wall(amplitude: float, direct_db: float) -> dict[str, Any]:
    return {
        "transmitter_error_deg": 1.0,
        "spherical": True,
        "direct_db": direct_db,
        "reflectors": [
            {"side": "floor", "distance_m": 1.8, "amplitude": amplitude},
            {"side": "right", "distance_m": 4.0, "amplitude": amplitude},
        ],
    }


ROOMS: dict[str, dict[str, Any]] = {
    "empty": {},
    "mild": _floor_and_wall(0.2, -30.0),
    "harsh": _floor_and_wall(0.4, -20.0),
    "varied": {
        "spherical": True,
        "direct_db": -35.0,
        "random_reflectors": 6,
        "transmitter_echoes": True,
        "shadow_share": 0.25,
    },
}


class RoomSettings(Settings):
    """A room by name, or a table. `like = NAME` starts a table from that room."""

    transmitter_error_deg: float = Field(default=0.0, ge=-90, le=90)
    spherical: bool = False
    """Waves are spherical, whatever `radio.waves` tells the controller."""
    direct_db: float | None = Field(default=None, ge=-200, le=40)
    """A path past the surface, against the reference power, with the phase of its length."""
    reflectors: tuple[ReflectorSettings, ...] = Field(default=(), max_length=32)
    shadows: tuple[ShadowSettings, ...] = Field(default=(), max_length=32)
    transmitter_echoes: bool = False
    """Reflectors mirror the transmitter as well as the receiver."""

    random_reflectors: int = Field(default=0, ge=0, le=32)
    """These and the random shadow are new for each sample."""
    reflector_distance_m: DistanceRange = (1.0, 10.0)
    reflector_amplitude: Annotated[tuple[Share, Share], AfterValidator(ascending)] = (0.1, 0.7)
    shadow_share: Share = 0.0
    shadow_db: Annotated[tuple[LossDb, LossDb], AfterValidator(ascending)] = (5.0, 30.0)

    @model_validator(mode="before")
    @classmethod
    def _start_from_a_name(cls, values: Any) -> Any:
        values = {"like": values} if isinstance(values, str) else values
        if not (isinstance(values, dict) and "like" in values):
            return values
        if (name := str(values["like"]).lower()) not in ROOMS:
            raise ValueError(f"no room is named {name!r}; {suggestion(name, ROOMS)}")
        return ROOMS[name] | {key: value for key, value in values.items() if key != "like"}
