"""The `[uplink]` table of a scenario. Its defaults are those of the figures in docs/results.md."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    ValidationInfo,
    model_validator,
)

from ..support.settings import Settings, path_from

MAX_DEVICES = 256
MAX_ELEMENTS = 16_384


def _as_sequence(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else (value,)


def _agent_from_settings_folder(planner: str, info: ValidationInfo) -> str:
    return str(path_from(Path(info.context or ""), planner)) if planner.lower().endswith(".onnx") else planner


PerDevice = Annotated[tuple[PositiveFloat, ...], BeforeValidator(_as_sequence), Field(min_length=1)]
"""One value for all devices, or one for each."""
PerDeviceOrZero = Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(_as_sequence), Field(min_length=1)]
Point = tuple[float, float]
ErrorDb = Annotated[float | None, Field(ge=-100, le=0)]


class Layout(Settings):
    """Where everything stands, in metres, and how the links fade. Only drawing channels needs it."""

    base_station_m: Point = (10, 30)
    """The base station's position."""
    surface_m: Point = (20, 55)
    """The surface's."""
    eavesdropper_m: Point = (55, 30)
    """The eavesdropper's."""
    devices_m: tuple[Point, ...] = Field(
        default=((30, 15), (35, 25), (40, 30), (35, 38), (30, 45)), min_length=1, max_length=MAX_DEVICES
    )
    """One position for each device. In a run, site k is device k."""
    elements: int = Field(default=50, ge=1, le=MAX_ELEMENTS)
    """M, the surface's elements, in a row along x and half a wavelength apart."""
    gain_at_1m: PositiveFloat = 1e-3
    """A link's path gain is this times d^−β."""
    surface_exponent: float = Field(default=2.2, ge=0, le=10)
    """β for links to and from the surface."""
    surface_rician_factor: NonNegativeFloat = 4
    """κ for those links."""
    direct_exponent: float = Field(default=3.6, ge=0, le=10)
    """β for direct links."""
    direct_rician_factor: NonNegativeFloat = 0
    """κ for direct links."""

    @model_validator(mode="after")
    def _links_have_length(self) -> Self:
        receivers = {self.base_station_m, self.eavesdropper_m}
        shared = (receivers | {self.surface_m}) & set(self.devices_m) or receivers & {self.surface_m}
        if shared:
            raise ValueError(f"both ends of a link stand at {list(shared.pop())}; move one of them")
        return self


class Convergence(Settings):
    """The constants of the paper's bound (17c), which sets the least number of participants.

    At least K / (1 + (ε − C0)/(2δ)) of K devices take part, with C0 = 2μ(F0 − F*)/(Ω + 1): by default three
    of five. An ε below C0 is an error. The bound covers only the paper's learning rule, one full-batch step
    and a plain mean, which `risfleet init secure-uplink` prints as lines to uncomment. For any other rule it
    is just a head count.
    """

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


class LinkErrors(Settings):
    """Errors in dB for single links, in place of `error_db`."""

    h_kr: ErrorDb = None
    """From the devices to the surface."""
    h_rb: ErrorDb = None
    """From the surface to the base station."""
    h_re: ErrorDb = None
    """From the surface to the eavesdropper."""
    h_kb: ErrorDb = None
    """From the devices to the base station."""
    h_ke: ErrorDb = None
    """From the devices to the eavesdropper."""


class Estimation(Settings):
    """How well the planner knows the channels. With no error given, it knows them exactly."""

    error_db: ErrorDb = None
    """The power of a complex Gaussian error on every link, against its mean power in the file or the layout.
    """
    link_errors_db: LinkErrors = LinkErrors()
    """Another error for some links."""
    margin: bool = True
    """Plan for the error. Without this, the estimates are taken for the truth."""
    leak_risk: float = Field(default=0.004, ge=1e-4, le=0.5)
    """The chance, in one round, that the margin is too small for some upload."""

    @property
    def is_exact(self) -> bool:
        return self.error_db is None and self.link_errors_db == LinkErrors()

    def share(self, link: str) -> float:
        """The error's power on `link`, as a share of the link's."""
        own_db = getattr(self.link_errors_db, link)
        error_db = self.error_db if own_db is None else own_db
        return 0.0 if error_db is None else 10 ** (error_db / 10)


class Schedule(Settings):
    """How each round is planned."""

    planner: Annotated[str, AfterValidator(_agent_from_settings_folder)] = "solver"
    """`solver`, a baseline on it, or an agent's ONNX file. An agent plans only rounds with every site
    present.
    """
    strict: bool = True
    """Upload at the secrecy rate, which protects the whole upload."""
    eavesdropper: bool = True
    """Whether anyone listens."""
    compare_without_eavesdropper: bool = True
    """Train a second time with nobody listening, to show what secrecy costs."""
    phase_bits: Literal[0, 1, 2, 3] = 0
    """Bits for each phase of the surface; 0 for continuous phases."""
    max_wait_rounds: int = Field(default=3, ge=0)
    """A site that has sat out this many rounds in a row must take part in the next; 0 asks for every site in
    every round. If no secure plan holds all such sites, the planner tries each alone, longest wait first, and
    then none.
    """


class UplinkSettings(Settings):
    """The devices, the band that they share, and what a plan must achieve.

    Powers, speeds, sizes and rates take one value, or a list with one for each device. The positions, the
    line-of-sight model, the bandwidth and the convergence constants are our choices, and the other values are
    the paper's. It gives no coordinates. In its 60 m square the devices and the eavesdropper stand round the
    base station, with the surface between it and the devices. In ours they all stand to one side of it, and
    the surface stands off the line between them.
    """

    bandwidth_hz: PositiveFloat = 10e6
    """B, the band that the participants share."""
    base_station_noise_w: PositiveFloat = 1e-14
    """σ² at the base station."""
    eavesdropper_noise_w: PositiveFloat = 1e-14
    """σ² at the eavesdropper."""
    power_w: PerDevice = (0.1,)
    """P, for uploading and for jamming."""
    cpu_hz: PerDevice = (1e9,)
    """f, a device's speed."""
    cycles_per_sample: PerDeviceOrZero = (1000,)
    """c, the work for one sample."""
    samples: PerDeviceOrZero = (6250,)
    """D, the samples in a round."""
    model_bits: PerDevice = (3e6,)
    """S, the size of an upload. A run uses the real size instead."""
    min_secrecy_bps: PerDeviceOrZero = (2e4,)
    """R_min, the least secrecy rate of a participant."""
    layout: Layout = Layout()
    convergence: Convergence = Convergence()
    estimation: Estimation = Estimation()
    schedule: Schedule = Schedule()

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A validated copy with other values, such as `{"layout.elements": 64}`."""
        values = self.model_dump()
        for path, value in changes.items():
            table, _, key = path.rpartition(".")
            (values[table] if table else values)[key] = value
        return self.parse(values, "uplink")
