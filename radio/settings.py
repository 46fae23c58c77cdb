"""The parts of a scenario that describe surfaces, codebooks and the radio link."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from ..support.entry_points import BOARDS, load_named
from ..support.errors import InputError
from ..support.settings import Settings
from ..support.user_code import CodeReference, blamed_on
from .panel import SPEED_OF_LIGHT_M_PER_S, Panel, ideal_states, phasor

MAX_ELEMENTS = 16_384
MAX_PATTERNS = 16_384


def ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError(f"give the lower bound first, as in [{bounds[1]:g}, {bounds[0]:g}]")
    return bounds


type Angle = Annotated[float, Field(ge=-90, le=90)]
type Distance = Annotated[float, Field(ge=0.01, le=1e4)]
type AngleRange = Annotated[tuple[Angle, Angle], AfterValidator(ascending)]
type DistanceRange = Annotated[tuple[Distance, Distance], AfterValidator(ascending)]


class RadioSettings(Settings):
    """The link that every simulated site shares. Receivers and scatterers are uniform over their ranges.

    A real site plans its beams and probes from the frequency, the transmitter and the receiver's ranges.
    """

    frequency_hz: float = Field(default=28e9, ge=1e6, le=1e13)
    """The carrier."""
    subcarriers: int = Field(default=1, ge=1, le=4096)
    """They share `bandwidth_hz` evenly, round `frequency_hz`."""
    antennas: int = Field(default=1, ge=1, le=256)
    """The transmitter's, in a level line that faces the surface."""
    antenna_pitch_wavelengths: float = Field(default=0.5, gt=0, le=1000)
    """The distance between those antennas."""
    waves: Literal["plane", "spherical"] = "plane"
    """`spherical` is for the near field. Scatterers stay plane waves."""
    path_loss_exponent: float = Field(default=1.73, ge=0, le=6)
    """n in the path gain (λ/4π)²·d^−n."""
    transmitter_distance_m: Distance = 20.0
    """From the surface's centre."""
    transmitter_elevation_deg: Angle = 0.0
    """From broadside; positive is above."""
    scatterers: int = Field(default=10, ge=0, le=1000)
    """How many stand round the transmitter."""
    scatterer_spread_deg: float = Field(default=15.0, ge=0, le=90)
    """Their spread round its direction, in both angles."""
    scatterer_path_m: DistanceRange = (21.0, 30.0)
    """The range of their paths' lengths."""
    receiver_distance_m: DistanceRange = (2.0, 5.0)
    """The range of the receiver's distance."""
    receiver_azimuth_deg: AngleRange = (-20.0, 20.0)
    """The range of its azimuth, as an angle of reflection."""
    receiver_elevation_deg: AngleRange = (-3.0, 3.0)
    """The range of its elevation, likewise."""
    reading_noise_db: float = Field(default=-35.0, ge=-200, le=40)
    """Complex noise on each power reading, against the reference power."""
    transmit_power_dbm: float = Field(default=30.0, ge=-100, le=100)
    """Sets the received power and the rate. A table's readings are taken as received powers."""
    bandwidth_hz: PositiveFloat = 20e6
    """For the rate, and for the subcarriers."""
    noise_dbm_per_hz: float = Field(default=-174.0, ge=-250, le=0)
    """The noise density, for the rate."""
    channel: CodeReference | None = None
    """Your own function in place of `draw_channels`, as `FILE.py:NAME`."""

    @model_validator(mode="after")
    def _check_band(self) -> Self:
        if self.subcarriers > 1 and self.bandwidth_hz > self.frequency_hz:
            raise ValueError("with several subcarriers, bandwidth_hz must not be more than frequency_hz")
        return self

    @property
    def is_single(self) -> bool:
        """One antenna, on one subcarrier."""
        return self.subcarriers == self.antennas == 1


class CodebookSettings(Settings):
    """Beams on an even grid, ends included. They are named 0, 1, 2 and so on, azimuth first."""

    azimuths: int = Field(default=4, ge=1)
    """How many beams lie across."""
    elevations: int = Field(default=1, ge=1)
    """How many lie one above another."""
    azimuth_deg: AngleRange = (-15.0, 15.0)
    """The first and last azimuth."""
    elevation_deg: AngleRange = (0.0, 0.0)
    """The first and last elevation."""
    focus_m: Distance | None = None
    """Focus the beams at this distance, and not far away."""

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if not 2 <= self.azimuths * self.elevations <= MAX_PATTERNS:
            raise ValueError(f"azimuths × elevations must be from 2 to {MAX_PATTERNS:,}")
        return self

    def directions_deg(self) -> list[tuple[float, float]]:
        """The azimuth and elevation of each beam. A single point lies in the middle of its range."""
        azimuths, elevations = (
            np.linspace(*bounds, count).tolist() if count > 1 else [sum(bounds) / 2]
            for bounds, count in ((self.azimuth_deg, self.azimuths), (self.elevation_deg, self.elevations))
        )
        return [(azimuth, elevation) for elevation in elevations for azimuth in azimuths]


class MeasuredState(Settings):
    """What an element reflects in one state."""

    gain_db: float = Field(ge=-100, le=40)
    """Against a lossless reflection."""
    phase_deg: float
    """The phase that it adds."""


def board_panel(name: str, frequency_hz: float | None = None) -> Panel:
    """The surface of the board called `name`, by default at the frequency that it is made for."""
    board: Any = load_named(BOARDS, name, "board")
    with blamed_on(name):
        panel = board.panel(frequency_hz or board.frequency_hz) if hasattr(board, "panel") else None
    if not isinstance(panel, Panel):
        raise InputError(f"{name} names no surface; describe one, or give its class a `panel`")
    return panel


class SurfaceSettings(Settings):
    """A known board by name, or a grid with a pitch and with ideal or measured states."""

    model: CodeReference | None = None
    """An installed board, or your own as `FILE.py:CLASS`, which brings its size, pitch and states.
    `opensourceris` has 16 × 16 elements at 20 × 13 mm, with states measured from 5.1 to 5.9 GHz.
    """
    rows: int | None = Field(default=None, ge=1)
    """Elements from top to bottom. With a `model`, those of all its tiles together."""
    columns: int | None = Field(default=None, ge=1)
    """Elements from left to right, likewise."""
    pitch_wavelengths: PositiveFloat | None = None
    """The distance between elements. Give this or `pitch_mm`."""
    pitch_mm: tuple[PositiveFloat, PositiveFloat] | None = None
    """The distance across, then down."""
    bits: int | None = Field(default=None, ge=1, le=8)
    """For 2^bits ideal states. Give this or `states`."""
    states: list[MeasuredState] | None = Field(default=None, min_length=2, max_length=256)
    """Measured states, as `[{ gain_db = -5.1, phase_deg = -170 }, …]`."""

    @model_validator(mode="before")
    @classmethod
    def _accept_a_name(cls, values: Any) -> Any:
        return {"model": values if ":" in values else values.lower()} if isinstance(values, str) else values

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if self.model:
            if self.pitch_wavelengths or self.pitch_mm or self.bits or self.states:
                raise ValueError(f"{self.model} has its own pitch and states; leave them out")
        elif not (self.rows and self.columns):
            raise ValueError("give rows and columns, or a model")
        elif (self.pitch_wavelengths is None) == (self.pitch_mm is None):
            raise ValueError("give either pitch_wavelengths or pitch_mm")
        elif (self.bits is None) == (self.states is None):
            raise ValueError("give either bits or states")
        try:
            elements = self.elements
        except InputError as error:
            raise ValueError(str(error)) from error
        if elements > MAX_ELEMENTS:
            raise ValueError(f"rows × columns is over the limit of {MAX_ELEMENTS:,} elements")
        return self

    @property
    def elements(self) -> int:
        if self.model:
            board = board_panel(self.model)
            return (self.rows or board.rows) * (self.columns or board.columns)
        return (self.rows or 0) * (self.columns or 0)

    def panel(self, frequency_hz: float) -> Panel:
        """The surface at one frequency. With a model, rows and columns describe a tiling of such boards."""
        if self.model:
            board = board_panel(self.model, frequency_hz)
            rows, columns = self.rows or board.rows, self.columns or board.columns
            return Panel(rows, columns, board.pitch_across_m, board.pitch_down_m, frequency_hz, board.states)
        if self.pitch_mm:
            across_m, down_m = self.pitch_mm[0] / 1e3, self.pitch_mm[1] / 1e3
        else:
            across_m = down_m = (self.pitch_wavelengths or 0) * SPEED_OF_LIGHT_M_PER_S / frequency_hz
        if self.states:
            gains_db, phases_deg = np.array([(state.gain_db, state.phase_deg) for state in self.states]).T
            states = 10 ** (gains_db / 20) * phasor(np.radians(phases_deg))
        else:
            states = ideal_states(self.bits or 0)
        return Panel(self.rows or 0, self.columns or 0, across_m, down_m, frequency_hz, states)


class ImpairmentSettings(Settings):
    """How a simulated site differs from its drawing. The controller is told none of it."""

    transmitter_error_deg: float = Field(default=0.0, ge=-90, le=90)
    """The transmitter stands this far in azimuth from where the codebook assumes."""
    stuck_share: float = Field(default=0.0, ge=0, le=1)
    """This share of the elements stays in one random state."""
    phase_error_deg: float = Field(default=0.0, ge=0, le=180)
    """Each element has a fixed phase error with this standard deviation."""
    leakage_db: float | None = Field(default=None, ge=-200, le=40)
    """A direct path past the surface, against the reference power, with a new phase for each sample."""
