"""How an agent is trained. The defaults are the paper's, where it gives them."""

from typing import Literal

from pydantic import Field, PositiveFloat, PositiveInt

from ..support.settings import Settings
from .baselines import Baseline


class AgentSettings(Settings):
    """One training run."""

    algorithm: Literal["td3", "ddpg"] = "td3"
    channels: Literal["new", "fixed"] = "new"
    """Drawn anew for each step, or the same throughout."""
    baseline: Baseline | None = None
    strict: bool = False
    seed: int = Field(default=0, ge=0, lt=2**32)
    episodes: int = Field(default=300, ge=1, le=100_000)

    actor_layers: tuple[PositiveInt, ...] = (64, 64)
    critic_layers: tuple[PositiveInt, ...] = (512, 512)
    actor_learning_rate: PositiveFloat = 1e-4
    critic_learning_rate: PositiveFloat = 5e-4
    discount: float = Field(default=0.99, ge=0, lt=1)
    tau: float = Field(default=0.001, gt=0, le=1)
    batch_size: int = Field(default=128, ge=1, le=65_536)
    buffer_size: int = Field(default=10_000, ge=1, le=10_000_000)

    # The paper leaves these open.
    episode_steps: int = Field(default=100, ge=1, le=100_000)
    random_steps: int = Field(default=1000, ge=0)
    """Steps with uniformly random actions, before learning starts."""
    exploration_noise: float = Field(default=0.1, ge=0)
