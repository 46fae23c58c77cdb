"""How a site's board and meter are described in a scenario. Importing this opens nothing."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ..models.mounting import Mounting, Rotation
from ..support.settings import Settings
from ..support.user_code import CodeReference


def _one_or_many(commands: Any) -> Any:
    return [commands] if isinstance(commands, str) else commands


Commands = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]


LineEnding = Literal["\n", "\r\n", "\r"]


def _ending_by_name(ending: Any) -> Any:
    names = {"lf": "\n", "crlf": "\r\n", "cr": "\r", r"\n": "\n", r"\r\n": "\r\n", r"\r": "\r"}
    return names.get(ending.lower(), ending) if isinstance(ending, str) else ending


class TileSettings(Mounting):
    """One of several boards that make up a surface."""

    port: str = Field(min_length=1)
    """This board's port."""


class BoardSettings(Settings):
    """One board on `port`, or several as `tiles`."""

    port: str | None = Field(default=None, min_length=1)
    """A device path, `COM5`, `socket://HOST:PORT` or `rfc2217://HOST:PORT`."""
    driver: CodeReference = "opensourceris"
    """An installed driver, or your own as `FILE.py:CLASS`. A `surface` that names a board sets it."""
    baud: int | None = Field(default=None, ge=300, le=12_000_000)
    """The line's speed, if not the driver's own."""
    rotation_deg: Rotation = 0
    """How far the board is turned clockwise, seen from the front."""
    mirrored: bool = False
    """The board counts its columns from the right."""
    tiles: tuple[TileSettings, ...] = ()
    """Boards that abut with no gap, and are set at the same time."""
    read_back: bool = True
    """Check each pattern by reading it back. Without that it is twice as fast, but misses garbled digits."""
    patience_s: float = Field(default=10.0, gt=0, le=3600)
    """How long to retry, and to wait for an unplugged board."""

    @model_validator(mode="after")
    def _tiles_fill_a_grid(self) -> Self:
        if (self.port is None) == (not self.tiles):
            raise ValueError("give either `port`, for one board, or `tiles`, for several")
        if self.tiles and (self.rotation_deg or self.mirrored):
            raise ValueError("give `rotation_deg` and `mirrored` for each of the tiles")
        if len({tile.rotation_deg % 180 for tile in self.tiles}) > 1:
            raise ValueError("tiles a quarter turn apart differ in pitch and polarisation; mount them alike")
        tiles = self.all_tiles
        rows, columns = self.grid
        if len({(tile.row, tile.column) for tile in tiles}) != len(tiles) or len(tiles) != rows * columns:
            raise ValueError(f"tiles must fill each `row` and `column` of their {rows} × {columns} grid once")
        if len({tile.port for tile in tiles}) != len(tiles):
            raise ValueError("two tiles have the same `port`")
        return self

    @property
    def all_tiles(self) -> tuple[TileSettings, ...]:
        """The boards, row by row. A single board is one tile."""
        if self.port is not None:
            return (TileSettings(port=self.port, rotation_deg=self.rotation_deg, mirrored=self.mirrored),)
        return tuple(sorted(self.tiles, key=lambda tile: (tile.row, tile.column)))

    @property
    def mounting(self) -> tuple[Mounting, ...]:
        """The boards without their ports."""
        return tuple(Mounting(**tile.model_dump(exclude={"port"})) for tile in self.all_tiles)

    @property
    def sideways(self) -> bool:
        """Whether the boards are turned so that their rows run down the surface."""
        return self.all_tiles[0].rotation_deg % 180 != 0

    @property
    def grid(self) -> tuple[int, int]:
        """The number of boards down and across."""
        return max(tile.row for tile in self.all_tiles), max(tile.column for tile in self.all_tiles)


class MeterSettings(Settings):
    """A SCPI instrument at `resource`, or a Python `function` that returns the power."""

    resource: str | None = Field(default=None, min_length=1)
    """A VISA resource, such as `TCPIP::analyser.lab::5025::SOCKET`. One on USB needs the system's libusb."""
    setup: Commands = ()
    """Sent once, on connecting. End with `"SYST:ERR?"` to have a mistyped command reported; `*CLS` then goes
    first.
    """
    each_reading: Commands = ()
    """Sent before each query, to re-arm, trigger and wait. Answers to queries are awaited, and `*OPC?` is
    asked until it gives 1.
    """
    query: str | None = Field(default=None, min_length=1)
    """Returns one value, or an ASCII trace whose peak is taken. A network analyser's pairs of a value and a
    zero are understood.
    """
    visa_library: str = "@py"
    """`@py` is pyvisa-py. Give `@ivi` or a path for a vendor's library."""
    baud: int | None = Field(default=None, ge=300, le=12_000_000)
    """For a serial resource, such as `ASRL/dev/ttyUSB0::INSTR`. VISA's own is 9600."""
    line_ending: Annotated[LineEnding, BeforeValidator(_ending_by_name)] = "\n"
    """What ends each command; also written `"lf"`, `"crlf"` or `"cr"`. Answers may end in any of them."""
    timeout_s: float = Field(default=5.0, gt=0, le=3600)
    """The longest wait for a SCPI answer. Once the meter has worked, a failed reading is tried once more on a
    new connection.
    """
    function: CodeReference | None = None
    """`FILE.py:NAME` or `MODULE:NAME`. It takes no arguments, and returns a number or an array whose peak is
    taken.
    """
    unit: Literal["dBm", "mW", "W"] = "dBm"
    """What the meter returns."""
    settle_s: float = Field(default=0.0, ge=0, le=60)
    """The wait between setting a pattern and reading."""
    averages: int = Field(default=1, ge=1, le=10_000)
    """How many values, averaged as power, make one reading."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.resource is None) == (self.function is None):
            raise ValueError("give either `resource`, for a SCPI instrument, or `function`, for Python code")
        if self.resource is not None and self.query is None:
            raise ValueError("a SCPI instrument needs the `query` that returns its reading, such as 'READ?'")
        if self.query is not None and "?" not in self.query:
            raise ValueError(f"`query` must be a SCPI query, with a question mark, not {self.query!r}")
        if self.baud and not re.match("(?i)asrl|com", self.resource or ""):
            raise ValueError("`baud` is for a serial `resource`, such as ASRL/dev/ttyUSB0::INSTR")
        if self.function is not None and (self.query or self.setup or self.each_reading):
            raise ValueError("`setup`, `each_reading` and `query` are for a `resource`, not a `function`")
        return self
