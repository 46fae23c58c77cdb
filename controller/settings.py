"""A site's part of a scenario."""

import os
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ..data.file_sets import described, files_in, is_glob
from ..data.headings import Layout
from ..hil.settings import BoardSettings, MeterSettings
from ..hil.sweep_log import has_content, patterns_beside
from ..models.card import SitePatterns
from ..radio.calibration import Calibration
from ..radio.codebook import Codebook, Drawing
from ..radio.emulation import SimulatedLink
from ..radio.motion_settings import MotionSettings
from ..radio.panel import Panel
from ..radio.pattern_files import PatternFile, read_patterns
from ..radio.room_settings import RoomSettings
from ..radio.settings import Angle, CodebookSettings, ImpairmentSettings, RadioSettings, SurfaceSettings
from ..steering.settings import ObservationSettings
from ..steering.strategy import SiteKnowledge
from ..support.errors import InputError
from ..support.seeding import random_stream
from ..support.settings import FilePath, Settings
from ..support.user_code import CodeReference
from .data_settings import (
    ColumnRoles,
    DataFiles,
    GroupNames,
    Source,
    as_list,
    check_columns,
    site_source,
    source_of,
)

MAX_SAMPLES = 10_000_000


def _usable_as_file_name(name: str) -> str:
    name = unicodedata.normalize("NFC", name)
    reserved = re.fullmatch(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\..*)?", name)
    if (
        re.search(r'[\x00-\x1f\x7f-\x9f/\\:*?"<>|]|^[. ]|[. ]$', name)
        or reserved
        or not 0 < len(name.encode()) <= 120
    ):
        raise ValueError(
            f'{name!r} cannot name a file on every system; use 1 to 120 bytes, none of / \\ : * ? " < > |, '
            "and no dot or space at either end"
        )
    try:
        os.fsencode(name)
    except UnicodeEncodeError:
        raise ValueError(f"{name!r} cannot name a file in this locale; set PYTHONUTF8=1") from None
    return name


SiteName = Annotated[str, AfterValidator(_usable_as_file_name)]


class EvaluationSettings(Settings):
    """How a site's own data is split, and what is tested. A simulated site draws new test samples."""

    split: Literal["ranges", "random", "groups"] = "ranges"
    """`ranges` cuts the positions into at most 15 ranges and holds out whole ones. They run along the
    coordinate that takes the most values, or along the order of an array's samples. `random` holds out single
    samples. `groups` holds out whole days, drives or regions, and is implied by `group_by` or `hold_out`.
    """
    group_by: str | None = None
    """The column or array that names each sample's day, drive or region; or `"file"`. By default, the first
    that is named like a group.
    """
    hold_out: GroupNames | None = None
    """The groups to test on, as `["tuesday"]` or by site as `{ lab = [3, 7] }`. A file's name has no ending
    here. By default the seed chooses.
    """
    test_share: float = Field(default=0.2, gt=0, lt=1)
    """The share of the ranges, samples or groups that is held out."""
    train_limit: int | None = Field(default=None, ge=2, le=MAX_SAMPLES)
    """Train on at most this many of the other samples, drawn at random. The test samples stay the same."""
    strategies: Annotated[tuple[CodeReference, ...], BeforeValidator(as_list)] = Field(
        default=(), max_length=16
    )
    """Searches by name, or the user's own, to test beside the baselines."""

    @model_validator(mode="before")
    @classmethod
    def _groups_if_named(cls, values: Any) -> Any:
        if isinstance(values, dict) and (values.get("group_by") or values.get("hold_out") is not None):
            return {"split": "groups"} | values
        return values

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        if self.hold_out and self.split != "groups":
            raise ValueError(f'`hold_out` names groups, so it needs split = "groups", not "{self.split}"')
        return self


class SiteSettings(Settings):
    """A site is simulated unless it has `data`: a sweep table, a channel file, or features with `labels`."""

    name: SiteName
    """It also names the site's model file, so it must be a valid file name on every system."""
    surface: SurfaceSettings | None = None
    """A board's name, such as `"opensourceris"`, or a table. Needed unless the data is a table or features.
    """
    transmitter_azimuth_deg: Angle = 0.0
    """From broadside; positive is to the right, seen from the front."""
    patterns: FilePath | None = None
    """A file with the site's own codebook, in place of `[codebook]`."""
    train_samples: int = Field(default=4000, ge=1, le=MAX_SAMPLES)
    """How many a simulated site draws for training."""
    test_samples: int = Field(default=2000, ge=1, le=MAX_SAMPLES)
    """How many it draws for testing."""
    impairments: ImpairmentSettings = Field(default_factory=ImpairmentSettings)
    """Flaws of a simulated site."""
    room: RoomSettings | None = None
    """A room's name, or a table. On a site with `data`, only the emulated meter uses it."""
    motion: MotionSettings | None = None
    """How the simulated receiver moves."""
    data: DataFiles | None = None
    """A file, a list of files or a glob."""
    layout: Layout = "long"
    """Whether a table has a row for each reading, each sweep or each pattern."""
    columns: ColumnRoles | None = None
    """The role of each column, by heading or from the left, where it cannot be worked out."""
    labels: FilePath | None = None
    """An `.npy` file with the class of each sample of ready-made features."""
    board: BoardSettings | None = None
    """The site's real board or boards."""
    meter: MeterSettings | None = None
    """The site's real power meter."""
    calibration: FilePath | None = None
    """The file of `hil diagnose --save`, which corrects the codebook and the drawing for each element's
    flaws. By default it lies beside a bench's `data`.
    """

    @property
    def source(self) -> Source:
        return site_source(vars(self))

    @property
    def data_files(self) -> list[Path]:
        """The files that `data` names, in the order in which they are read."""
        files = files_in(self.data or ())
        # A glob may also match the files that go with the data.
        beside = {self.patterns, self.labels, *map(patterns_beside, files)}
        return [file for file in files if file not in beside] or files

    @property
    def calibration_file(self) -> Path | None:
        """Where `hil diagnose --save` writes: to `calibration`, or else beside a bench's one table."""
        if self.calibration is None and self.board and isinstance(self.data, Path) and not is_glob(self.data):
            return self.data.with_suffix(".calibration.json")
        return self.calibration

    @property
    def mounting(self) -> tuple[tuple[int, bool], ...]:
        """Each board's `rotation_deg` and `mirrored`."""
        return (
            tuple((tile.rotation_deg, tile.mirrored) for tile in self.board.all_tiles) if self.board else ()
        )

    @property
    def input_files(self) -> list[Path]:
        """Every file that the site's samples depend on. Some may not exist."""
        beside = [patterns_beside(path) for path in self.data_files]
        return list(filter(None, [*self.data_files, self.labels, self.patterns, self.calibration, *beside]))

    @property
    def unused_keys(self) -> set[str]:
        """The keys that mean nothing for this site's source."""
        only_for: dict[Source, set[str]] = {
            "simulation": {"train_samples", "test_samples", "impairments"},
            "table": {"layout", "columns"},
            "features": {"labels"},
        }
        return {key for source, keys in only_for.items() if source != self.source for key in keys}

    def without_table(self) -> Self:
        """The site without its table, and so without the patterns that an earlier recording left."""
        patterns, file = self.patterns, self.calibration_file
        if patterns and patterns in map(patterns_beside, self.data_files) and not has_content(patterns):
            patterns = None
        calibration = file if file and file.exists() else self.calibration
        return self.model_copy(update={"data": None, "patterns": patterns, "calibration": calibration})

    @model_validator(mode="before")
    @classmethod
    def _board_follows_surface(cls, values: Any) -> Any:
        """A surface that names a board also names its driver."""
        if isinstance(values, dict) and isinstance(board := values.get("board"), dict):
            surface = values.get("surface")
            if isinstance(name := surface.get("model") if isinstance(surface, dict) else surface, str):
                return values | {"board": {"driver": name if ":" in name else name.lower()} | board}
        return values

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if misplaced := sorted(self.unused_keys & self.model_fields_set):
            raise ValueError(f"`{misplaced[0]}` does not apply to a site whose data is from {self.source}")
        if self.source == "simulation" and self.surface is None:
            raise ValueError("needs a `surface` to simulate, or `data`")
        if self.source == "features" and self.labels is None:
            raise ValueError("features in an .npy file need `labels`, and powers a `layout`")
        if self.source != "table" and {source_of(Path(path)) for path in as_list(self.data or ())} - {
            self.source
        }:
            raise ValueError(f"`data` mixes {self.source} with other kinds of file")
        check_columns(self.columns, self.layout)
        return self


@dataclass(frozen=True)
class Site:
    """All that one controller takes from a scenario."""

    settings: SiteSettings
    seed: int
    radio: RadioSettings
    grid: CodebookSettings
    observation: ObservationSettings
    evaluation: EvaluationSettings
    network: str | None = None
    """The user's own, from `training.network`."""
    uses_calibration: bool = True
    algorithm: str | None = None
    """From `training.algorithm`. It is loaded only for a run that changes the local steps."""

    @property
    def name(self) -> str:
        return self.settings.name

    @cached_property
    def panel(self) -> Panel:
        if self.settings.surface is None:
            raise InputError(f"site {self.name} needs a `surface`")
        panel, board = self.settings.surface.panel(self.radio.frequency_hz), self.settings.board
        if board and self.settings.surface.model:
            # A known board brings its own size and pitch, so its mounting decides the surface's.
            if board.sideways:
                panel = replace(panel, pitch_across_m=panel.pitch_down_m, pitch_down_m=panel.pitch_across_m)
            if not (self.settings.surface.rows or self.settings.surface.columns):
                rows, columns = (panel.columns, panel.rows) if board.sideways else (panel.rows, panel.columns)
                panel = replace(panel, rows=rows * board.grid[0], columns=columns * board.grid[1])
        return panel

    def panel_at(self, frequency_hz: float) -> Panel:
        """The same hardware at another frequency: a pitch that was given in wavelengths keeps its length."""
        panel, surface = self.panel, self.settings.surface
        assert surface, "`panel` has checked it"
        return replace(panel, frequency_hz=frequency_hz, states=surface.panel(frequency_hz).states)

    @cached_property
    def calibration(self) -> Calibration | None:
        path, command = self.settings.calibration_file, "risfleet hil diagnose --save"
        if not (self.uses_calibration and path and (self.settings.calibration or path.exists())):
            return None
        calibration = Calibration.read(path, self.panel, command)
        if self.settings.board and calibration.mounting != self.settings.mounting:
            raise InputError(
                f"{path} is for boards that were mounted another way; `{command}` makes a new one"
            )
        return calibration

    @cached_property
    def as_drawn(self) -> Site:
        """With the scenario's own codebook, whatever patterns a table of it was recorded with."""
        return replace(self, settings=self.settings.without_table())

    @cached_property
    def uncalibrated(self) -> Site:
        return replace(self, uses_calibration=False)

    @cached_property
    def drawing(self) -> Drawing:
        return Drawing(
            self.radio, self.panel, self.settings.transmitter_azimuth_deg, self.grid, self.calibration
        )

    def knowledge(self, pattern_count: int, listed: SitePatterns | None) -> SiteKnowledge:
        """What a strategy may know of the site, short of its sweeps. `listed` starts with the codebook."""
        known = SiteKnowledge(pattern_count)
        if listed:
            known = SiteKnowledge(
                pattern_count, listed.states, (listed.rows, listed.columns), listed.state_count
            )
        return (
            replace(known, codebook=self.codebook, drawing=self.drawing) if self.settings.surface else known
        )

    @cached_property
    def pattern_file(self) -> PatternFile | None:
        """The site's `patterns`, or else those that were recorded beside its table."""
        path = self.settings.patterns
        recorded = [file for file in map(patterns_beside, self.settings.data_files) if file.is_file()]
        if recorded and (path is None or self.settings.board):
            path, *others = recorded
            if odd := [other for other in others if other.read_bytes().split() != path.read_bytes().split()]:
                raise InputError(f"{path} and {described(odd)} differ, so their tables cannot be one site's")
        if path is None:
            return None
        if self.settings.surface is None:
            return read_patterns(path)
        return read_patterns(path, self.panel.elements, len(self.panel.states))

    @cached_property
    def codebook(self) -> Codebook:
        """The patterns of the site's file, or else the scenario's grid of beams, on the site's surface."""
        steered = Codebook.steered(self.panel, self.grid, self.radio, self.settings.transmitter_azimuth_deg)
        calibrated = steered.calibrated(self.calibration) if self.calibration else steered
        if self.pattern_file is None:
            return calibrated
        names, patterns = self.pattern_file.codebook_names, self.pattern_file.codebook
        for beams in (calibrated, steered):
            if np.array_equal(patterns, beams.patterns):
                return beams
        return Codebook.given(self.panel, names, patterns)

    def link(self, panel: Panel | None = None) -> SimulatedLink:
        """The simulation of this site, flaws included, or of another `panel` in its place."""
        settings, rng = self.settings, random_stream(self.seed, self.name, "flaws")
        return SimulatedLink(
            self.radio,
            panel or self.panel,
            settings.transmitter_azimuth_deg,
            settings.impairments,
            rng,
            settings.room,
        )
