"""The `[observation]` table of a scenario: what a controller sees before it picks a pattern."""

import math
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ..models.features import MAX_READINGS, AdaptiveFeatures, Features, ProbeFeatures
from ..support.errors import InputError
from ..support.probe import MAX_BEAMS, Probe
from ..support.settings import Settings
from ..support.user_code import CodeReference

MAX_PROBES = 256
_FEW_PROBES = 32
_FIXED = {"probes": 6, "checks": 2, "beams_per_probe": 6}
ADAPTIVE_KEYS = ("opening", "max_readings", "reading_cost_db")
READING_COST_DB = 0.04
_FEW_PATTERNS = 64
_PATTERNS_PER_PROBE = 64
"""A probe of more beams sinks into the noise, so a large codebook needs an opening in proportion."""


class ObservationSettings(Settings):
    """What a controller sees before it picks a pattern."""

    kind: Literal["channel", "probes", "features"]
    """The whole channel, power readings, or your ready-made features. By default it follows the data, and is
    `probes` for tables or if a key for probes is given.
    """
    align_phase: bool = True
    """Turn `h` and `g` so that the central element has phase 0. The recipe `published` does not."""
    probes: int | None = Field(default=None, ge=2, le=MAX_PROBES)
    """Read this many fixed probes; 6 if only `checks` is given. With neither, the model is adaptive."""
    checks: int | None = Field(default=None, ge=0, le=MAX_PROBES)
    """Then read this many of the model's best guesses; 2 if only `probes` is given."""
    beams_per_probe: int | None = Field(default=None, ge=1, le=MAX_BEAMS)
    """How many beams a probe sums: 6, or for an adaptive model a 16th of the patterns, up to 64."""
    opening: int | None = Field(default=None, ge=2, le=MAX_READINGS // 2)
    """The readings before an adaptive model is first asked. By default 3, 7, 16 and 64 for 64, 256, 1,024 and
    4,096 patterns.
    """
    max_readings: int | None = Field(default=None, ge=3, le=MAX_READINGS)
    """The most that it takes in all. By default 21, 36, 67 and 128 for those sizes."""
    reading_cost_db: float | None = Field(default=None, ge=1e-6, le=10)
    """It stops when no reading should gain this much. By default 0.04, 0.028, 0.02 and 0.014 for those sizes.
    """
    search_passes: int = Field(default=12, ge=1, le=1000)
    """How often each probe may give way to a better one; at most 4 times for tables."""
    floor_db: float = Field(default=40.0, gt=0, le=100)
    """Readings further below the strongest probe count as this far."""
    features: CodeReference | None = None
    """Your own function from channels to features, as `FILE.py:NAME`."""

    @model_validator(mode="before")
    @classmethod
    def _fill_in_fixed(cls, values: Any) -> Any:
        if not isinstance(values, dict) or is_adaptive(values):
            return values
        given = {key: value for key, value in values.items() if value is not None}
        if misplaced := [key for key in ADAPTIVE_KEYS if key in given]:
            raise ValueError(
                f'`{misplaced[0]}` is for an adaptive model: kind = "probes", and no `probes` or `checks`'
            )
        return _FIXED | given

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        if self.features and self.kind != "channel":
            raise ValueError(
                '`features` needs kind = "channel"; other inputs can be reshaped in training.network'
            )
        if self.opening and self.max_readings and self.opening >= self.max_readings:
            raise ValueError("`max_readings` must be more than `opening`")
        return self

    @property
    def features_name(self) -> str | None:
        """What messages and models call the user's function."""
        return self.features and self.features.rpartition(":")[2]

    def inherited(self, earlier: Features) -> Features:
        """An earlier model's features. Its weights depend on its probes, but not on when it stops."""
        if isinstance(earlier, AdaptiveFeatures):
            most = min(self.max_readings or earlier.max_readings, earlier.input_count - 1)
            if most <= len(earlier.opening):
                raise InputError(
                    f"observation.max_readings must exceed the model's opening of {len(earlier.opening)}"
                )
            cost_db = self.reading_cost_db or earlier.reading_cost_db
            return earlier.model_copy(update={"max_readings": most, "reading_cost_db": cost_db})
        if isinstance(earlier, ProbeFeatures) and self.checks is not None:
            return earlier.model_copy(update={"checks": self.checks})
        return earlier

    def opening_count(self, patterns: int) -> int:
        """How many readings an adaptive model starts with, for a codebook of `patterns`."""
        usual = max(int(0.45 * math.sqrt(patterns)), min(patterns // _PATTERNS_PER_PROBE, MAX_READINGS // 2))
        usual = min(usual, (self.max_readings or MAX_READINGS) * 2 // 3)
        return min(self.opening or max(usual, 2), patterns - 1)

    def adaptive_features(self, probes: tuple[Probe, ...], patterns: int) -> AdaptiveFeatures:
        """The first of `probes` make the opening. Those that are single patterns need no row of their own."""
        sums = tuple(dict.fromkeys(probe for probe in probes if probe.pattern is None))
        rows = (patterns + sums.index(probe) if probe.pattern is None else probe.pattern for probe in probes)
        opening = tuple(dict.fromkeys(rows))[: self.opening_count(patterns)]
        usual = max(len(sums), len(opening)) + 8 + math.isqrt(patterns)
        return AdaptiveFeatures(
            probes=sums,
            pattern_count=patterns,
            opening=opening,
            max_readings=min(self.max_readings or usual, MAX_READINGS, patterns + len(sums)),
            # Among more patterns each is less likely, and the search must not give up for that.
            reading_cost_db=self.reading_cost_db
            or READING_COST_DB * min(_FEW_PATTERNS / patterns, 1) ** 0.25,
            floor_db=self.floor_db,
            scale=4.0 if len(opening) <= _FEW_PROBES else 6.0,
            offset=_offset(len(opening), 0.4),
        )

    def probe_features(self, probes: tuple[Probe, ...], checks: int) -> ProbeFeatures:
        offset = _offset(len(probes), 0.5)
        return ProbeFeatures(probes=probes, checks=checks, floor_db=self.floor_db, scale=4.0, offset=offset)


def _offset(probes: int, usual: float) -> float:
    """Near the mean amplitude, which falls as more probes compete to be the strongest.

    A few features may lie off centre, but with many, most hidden units die in the first steps.
    """
    return usual if probes <= _FEW_PROBES else 2 / math.sqrt(probes)


def is_adaptive(observation: dict[str, Any]) -> bool:
    """Whether an `[observation]` table asks for an adaptive model."""
    return observation.get("kind") == "probes" and all(
        observation.get(key) is None for key in ("probes", "checks")
    )
