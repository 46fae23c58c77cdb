"""The `[observation]` table of a scenario: what a controller sees before it picks a pattern."""

import math
from typing import Literal, Self

from pydantic import Field, model_validator

from ..models.features import Features, ProbeFeatures
from ..support.probe import MAX_BEAMS, Probe
from ..support.settings import Settings
from ..support.user_code import CodeReference

MAX_PROBES = 256
_FEW_PROBES = 32


class ObservationSettings(Settings):
    """What a controller sees before it picks a pattern."""

    kind: Literal["channel", "probes", "features"]
    align_phase: bool = True
    probes: int = Field(default=6, ge=2, le=MAX_PROBES)
    checks: int = Field(default=2, ge=0, le=MAX_PROBES)
    beams_per_probe: int = Field(default=6, ge=1, le=MAX_BEAMS)
    search_passes: int = Field(default=12, ge=1, le=1000)
    floor_db: float = Field(default=40.0, gt=0, le=100)
    features: CodeReference | None = None
    """The user's function from channels to features."""

    @model_validator(mode="after")
    def _check_features(self) -> Self:
        if self.features and self.kind != "channel":
            raise ValueError(
                '`features` needs kind = "channel"; other inputs can be reshaped in training.network'
            )
        return self

    @property
    def features_name(self) -> str | None:
        """What messages and models call the user's function."""
        return self.features and self.features.rpartition(":")[2]

    def inherited(self, earlier: Features) -> Features:
        """An earlier model's features. Its weights depend on its probes, but not on the number of checks."""
        return (
            earlier.model_copy(update={"checks": self.checks})
            if isinstance(earlier, ProbeFeatures)
            else earlier
        )

    def probe_features(self, probes: tuple[Probe, ...], checks: int) -> ProbeFeatures:
        """The offset is near the mean amplitude, which falls as more probes compete to be the strongest.

        A few features may lie off centre, but with many, most hidden units die in the first steps.
        """
        offset = 0.5 if len(probes) <= _FEW_PROBES else 2 / math.sqrt(len(probes))
        return ProbeFeatures(probes=probes, checks=checks, floor_db=self.floor_db, scale=4.0, offset=offset)
