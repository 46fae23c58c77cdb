"""The parts of a scenario that the parameter server follows. Recipes supply the values with no default."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ..models.training import Schedule, TrainerName
from ..support.errors import suggestion
from ..support.settings import FilePath, Settings
from ..support.user_code import CodeReference

_ALGORITHMS = ("fgdra-smooth", "fgdra", "drfa", "fedavg", "fedprox", "scaffold")


def _built_in_or_own(algorithm: str) -> str:
    if algorithm not in _ALGORITHMS and ":" not in algorithm:
        raise ValueError(
            f"{algorithm!r} is neither built in nor FILE.py:CLASS; {suggestion(algorithm, _ALGORITHMS)}"
        )
    return algorithm


def _packable(bits: int) -> int:
    if not (2 <= bits <= 16 or bits == 32):
        raise ValueError(f"should be from 2 to 16, or 32 for no compression, not {bits}")
    return bits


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
    proximal_weight: float = Field(default=0.01, ge=0, le=1000)
    """μ, for FedProx."""
    weighting: Literal["equal", "samples"] = "equal"
    """What a site's model counts for in the round's average."""
    update_bits: Annotated[int, AfterValidator(_packable)] = 32
    """For each weight that a site uploads in a round."""
    full_step_features: int | None = Field(default=None, ge=1)
    """For an MLP with more features than this, `step` shrinks in proportion."""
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
