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
    """A flat wall. It gives one echo, from the receiver's mirror image."""

    side: Side
    """Left and right are seen from the front."""
    distance_m: Distance
    """From the surface's centre."""
    amplitude: Share
    """The share of a wave's amplitude that it reflects."""


class ShadowSettings(Settings):
    """A screen. Receivers within its angles lose some of their line of sight, and keep their echoes."""

    azimuth_deg: AngleRange
    """The azimuths that it hides."""
    elevation_deg: AngleRange = (-90.0, 90.0)
    """The elevations that it hides."""
    loss_db: LossDb = 20.0
    """What the line of sight loses."""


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
    """What stands round a simulated surface. `like = NAME` starts the table from a named room."""

    transmitter_error_deg: float = Field(default=0.0, ge=-90, le=90)
    """The transmitter stands this far in azimuth from where the codebook assumes."""
    spherical: bool = False
    """Waves are spherical, whatever `radio.waves` tells the controller."""
    direct_db: float | None = Field(default=None, ge=-200, le=40)
    """A path past the surface, against the reference power, with the phase of its length."""
    reflectors: tuple[ReflectorSettings, ...] = Field(default=(), max_length=32)
    """Floors, ceilings and walls."""
    shadows: tuple[ShadowSettings, ...] = Field(default=(), max_length=32)
    """Screens that hide some directions."""
    transmitter_echoes: bool = False
    """Reflectors mirror the transmitter as well as the receiver."""

    random_reflectors: int = Field(default=0, ge=0, le=32)
    """This many floors, ceilings and walls at any angle, new for each sample."""
    reflector_distance_m: DistanceRange = (1.0, 10.0)
    """Their distances, which are log-uniform."""
    reflector_amplitude: Annotated[tuple[Share, Share], AfterValidator(ascending)] = (0.1, 0.7)
    """The range of their amplitudes."""
    shadow_share: Share = 0.0
    """A screen, new for each sample, hides this share of the azimuths."""
    shadow_db: Annotated[tuple[LossDb, LossDb], AfterValidator(ascending)] = (5.0, 30.0)
    """The range of its loss."""

    @model_validator(mode="before")
    @classmethod
    def _start_from_a_name(cls, values: Any) -> Any:
        values = {"like": values} if isinstance(values, str) else values
        if not (isinstance(values, dict) and "like" in values):
            return values
        if (name := str(values["like"]).lower()) not in ROOMS:
            raise ValueError(f"no room is named {name!r}; {suggestion(name, ROOMS)}")
        return ROOMS[name] | {key: value for key, value in values.items() if key != "like"}
