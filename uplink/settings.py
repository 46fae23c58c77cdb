"""The `[uplink]` table of a scenario. The defaults are the reference scenario of docs/uplink.md."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from ..support.settings import Settings

MAX_DEVICES = 256
MAX_ELEMENTS = 16_384


def _as_sequence(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value,)


PerDevice = Annotated[tuple[PositiveFloat, ...], BeforeValidator(_as_sequence), Field(min_length=1)]
"""One value for all devices, or one for each."""
PerDeviceOrZero = Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(_as_sequence), Field(min_length=1)]
Point = tuple[float, float]


class Layout(Settings):
    """Where everything stands, in metres, and how the links fade. Only drawing channels needs it."""

    base_station_m: Point = (10, 30)
    surface_m: Point = (20, 55)
    eavesdropper_m: Point = (55, 30)
    devices_m: tuple[Point, ...] = Field(
        default=((30, 15), (35, 25), (40, 30), (35, 38), (30, 45)), min_length=1, max_length=MAX_DEVICES
    )
    elements: int = Field(default=50, ge=1, le=MAX_ELEMENTS)
    gain_at_1m: PositiveFloat = 1e-3
    surface_exponent: float = Field(default=2.2, ge=0, le=10)
    surface_rician_factor: NonNegativeFloat = 4
    direct_exponent: float = Field(default=3.6, ge=0, le=10)
    direct_rician_factor: NonNegativeFloat = 0

    @model_validator(mode="after")
    def _links_have_length(self) -> Self:
        receivers = {self.base_station_m, self.eavesdropper_m}
        shared = (receivers | {self.surface_m}) & set(self.devices_m) or receivers & {self.surface_m}
        if shared:
            raise ValueError(f"both ends of a link stand at {list(shared.pop())}; move one of them")
        return self


class Convergence(Settings):
    """The constants of the paper's bound (17c), which sets the least number of participants."""

    epsilon: PositiveFloat = 0.2
    """ε: the largest mean squared gradient norm that is accepted."""
    smoothness: PositiveFloat = 1
    """μ: the Lipschitz constant of the loss's gradient."""
    gradient_bound: PositiveFloat = 0.1
    """δ: the bound on a gradient's second moment."""
    initial_gap: NonNegativeFloat = 1
    """F0 − F*: how far the first model's loss is above the least."""
    rounds: int = Field(default=99, ge=0)
    """Ω: the number of rounds over which the bound is taken."""


class Schedule(Settings):
    """How each round is planned."""

    strict: bool = True
    """Upload at the secrecy rate, which protects the whole upload."""
    eavesdropper: bool = True
    compare_without_eavesdropper: bool = True
    """Train a second time with nobody listening, to show what secrecy costs."""
    phase_bits: Literal[0, 1, 2, 3] = 0
    """0 for continuous phases."""
    max_wait_rounds: int = Field(default=3, ge=0)
    """A site that has sat out this many rounds in a row takes part in the next, if a secure plan allows."""


class UplinkSettings(Settings):
    """The devices, the band that they share, and what a plan must achieve."""

    bandwidth_hz: PositiveFloat = 10e6
    base_station_noise_w: PositiveFloat = 1e-14
    eavesdropper_noise_w: PositiveFloat = 1e-14
    power_w: PerDevice = (0.1,)
    cpu_hz: PerDevice = (1e9,)
    cycles_per_sample: PerDeviceOrZero = (1000,)
    samples: PerDeviceOrZero = (6250,)
    model_bits: PerDevice = (3e6,)
    """`risfleet run` uses the real size of the upload instead."""
    min_secrecy_bps: PerDeviceOrZero = (2e4,)
    layout: Layout = Layout()
    convergence: Convergence = Convergence()
    schedule: Schedule = Schedule()

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A validated copy with other values, such as `{"layout.elements": 64}`."""
        values = self.model_dump()
        for path, value in changes.items():
            table, _, key = path.rpartition(".")
            (values[table] if table else values)[key] = value
        return self.parse(values, "uplink")
