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
    """What trains the built-in MLP. Both give the same model, up to rounding."""
    local_steps: int = Field(default=10, ge=1, le=10_000)
    """τ, the steps that a site takes in a round."""
    batch_size: Annotated[int, Field(ge=1, le=100_000)] | Literal["all"] = 50
    """B, the samples in a step. `"all"` takes every one."""
    target_power: float = Field(ge=0, le=1000)
    """Targets are (power / best)^target_power, normalised. With 0 the best pattern is the only target."""


class TrainingSettings(Schedule, LocalSettings):
    """How the fleet trains together."""

    recipe: Literal["tuned", "published"]
    """Fills in the keys that the file leaves out; `tuned` by default. A `--recipe` other than the file's
    replaces the file's values for those keys too.
    """
    algorithm: Annotated[CodeReference, AfterValidator(_built_in_or_own)]
    """`fgdra-smooth`, `fgdra`, `drfa`, `fedavg`, `fedprox`, `scaffold`, or your own as `FILE.py:CLASS`."""
    options: dict[str, Any] = Field(default_factory=dict)
    """Values for your own algorithm, where `--set` and `--vary` reach them."""
    network: CodeReference | None = None
    """Your function that returns a `torch.nn.Module`. `hidden` and `trainer` then have no effect."""
    hidden: tuple[Annotated[int, Field(ge=1, le=8192)], ...] = Field(max_length=16)
    """The widths of the MLP's hidden layers."""
    sites_per_round: int = Field(ge=1)
    """m, the sites that train in a round. A recipe asks for no more than there are."""
    dual_step: float = Field(default=5e-3, ge=0, le=10)
    """γ, the step of the duals in `fgdra` and `drfa`."""
    dual_power: float = Field(default=1.0, ge=0, le=8)
    """p: in `fgdra-smooth`, a dual follows its site's loss to this power."""
    proximal_weight: float = Field(default=0.01, ge=0, le=1000)
    """μ, the pull towards the global model in `fedprox`."""
    weighting: Literal["equal", "samples"] = "equal"
    """Whether models count alike in the round's average, or by their sites' training samples."""
    update_bits: Annotated[int, AfterValidator(_packable)] = 32
    """From 2 to 16 compresses each weight that a site uploads in a round to this many bits, plus a quarter of
    a bit for scales. Downloads stay float32, as do a network's buffers and frozen weights.
    """
    full_step_features: int | None = Field(default=None, ge=1)
    """For an MLP with more features than this, `step` shrinks in proportion. Without probes, `tuned` sets
    1,024 unless you give `step`.
    """
    start_from: FilePath | None = None
    """An earlier model. The run takes its weights and probes, and its layers and checks unless the scenario
    gives them. It stays adaptive or fixed, and its patterns' names and directions must match. `tuned` then
    takes 20 rounds with a step of 0.01.
    """
    evaluations: int = Field(default=10, ge=0, le=10_000)
    """How many times the global model is tested while it trains. No decision depends on these tests."""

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
    """The share of those asked who must give a sound reply, or the round is tried again. Rounds pause while
    fewer than this share of `sites_per_round` are present.
    """
    join_wait_s: float = Field(default=60.0, gt=0, le=1e6)
    """How long to wait for every site before starting with a quorum."""
    round_deadline_s: float = Field(default=60.0, gt=0, le=1e6)
    """The longest wait for a round's replies, heartbeats or not. A model over 1 MB gets 80 s more for each
    further MB.
    """
    task_deadline_s: float = Field(default=1800.0, gt=0, le=1e6)
    """The same for work outside the rounds: making samples, fine-tuning and testing."""
    silence_s: float = Field(default=10.0, ge=0.2, le=3600)
    """How long a site that owes a reply may send no heartbeat. A transfer of 32 kB counts as one."""
    give_up_s: float = Field(default=600.0, gt=0, le=1e7)
    """How long the server goes on without a quorum, and a controller without a server."""

    @property
    def heartbeat_interval_s(self) -> float:
        """How often the server pings, and a working controller says that it is busy."""
        return min(1.0, self.silence_s / 4)
