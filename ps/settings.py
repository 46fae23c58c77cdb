"""The parts of a scenario that the parameter server follows. Recipes supply the values with no default."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ..models.features import Features, ProbeFeatures
from ..models.schedule import Schedule
from ..models.training import TrainerName
from ..support.errors import suggestion
from ..support.probe import MAX_BEAMS, Probe
from ..support.settings import FilePath, Settings
from ..support.user_code import CodeReference

MAX_PROBES = 256
_FEW_PROBES = 32
_ALGORITHMS = ("fgdra-smooth", "fgdra", "drfa", "fedavg")


def _built_in_or_own(algorithm: str) -> str:
    if algorithm not in _ALGORITHMS and ":" not in algorithm:
        raise ValueError(
            f"{algorithm!r} is neither built in nor FILE.py:CLASS; {suggestion(algorithm, _ALGORITHMS)}"
        )
    return algorithm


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


class LocalSettings(Settings):
    """How a site takes its local steps."""

    trainer: TrainerName = "numpy"
    local_steps: int = Field(default=10, ge=1, le=10_000)
    """τ"""
    batch_size: Annotated[int, Field(ge=1, le=100_000)] | Literal["all"] = 50
    """B"""
    target_power: float = Field(ge=0, le=1000)
    """Targets are (power / best)^target_power, normalised. With 0 the best pattern is the only target."""


class TrainingSettings(Schedule, LocalSettings):
    recipe: Literal["tuned", "published"]
    algorithm: Annotated[CodeReference, AfterValidator(_built_in_or_own)]
    options: dict[str, Any] = Field(default_factory=dict)
    """For the user's own algorithm."""
    network: CodeReference | None = None
    """The user's function that returns a `torch.nn.Module`, in place of the MLP of `hidden`."""
    hidden: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = Field(max_length=16)
    sites_per_round: int = Field(ge=1)
    """m"""
    dual_step: float = Field(default=5e-3, ge=0, le=10)
    """γ, for FGDRA and DRFA."""
    dual_power: float = Field(default=1.0, ge=0, le=8)
    """p, for fgdra-smooth."""
    start_from: FilePath | None = None
    evaluations: int = Field(default=10, ge=0, le=10_000)
    """How many times the global model is tested while it trains."""

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        if self.network and self.start_from:
            raise ValueError(
                "`start_from` is for the built-in MLP; let your `network` function load its weights"
            )
        return self


class FaultSettings(Settings):
    """How long the server waits, and for how many."""

    quorum: float = Field(default=0.5, gt=0, le=1)
    """The share of a round's sites that must answer."""
    join_wait_s: float = Field(default=60.0, gt=0, le=1e6)
    """How long to wait for every site before starting with a quorum."""
    round_deadline_s: float = Field(default=60.0, gt=0, le=1e6)
    task_deadline_s: float = Field(default=1800.0, gt=0, le=1e6)
    """For work outside the rounds: making samples, fine-tuning, testing."""
    silence_s: float = Field(default=10.0, ge=0.2, le=3600)
    """A connection that carries no heartbeat for this long is dropped."""
    give_up_s: float = Field(default=600.0, gt=0, le=1e7)
    """How long the server goes on without a quorum, and a controller without a server."""

    @property
    def heartbeat_interval_s(self) -> float:
        """How often the server pings, and a working controller says that it is busy."""
        return min(1.0, self.silence_s / 4)
