"""What happens between rounds of local steps, whether a fleet trains or one site does."""

import math
from typing import Literal

from pydantic import Field

from ..support.arrays import Floats
from ..support.settings import Settings


class Schedule(Settings):
    rounds: int = Field(ge=0, le=1_000_000)
    step: float = Field(gt=0, le=100)
    """α, the size of a local step."""
    decay: Literal["none", "cosine"]
    momentum: float = Field(ge=0, lt=1)
    """Nesterov momentum on each round's change of the model."""
    jitter: float = Field(ge=0, le=100)
    """The standard deviation of noise on the training features, for 500 examples. More examples get less."""

    def step_at(self, round_number: int) -> float:
        """The step of a round, counted from 1."""
        if self.decay == "none":
            return self.step
        return self.step * (1 + math.cos(math.pi * (round_number - 1) / self.rounds)) / 2

    def advance(self, weights: Floats, velocity: Floats, trained: Floats) -> tuple[Floats, Floats]:
        """The next weights and velocity, after a round has turned `weights` into `trained`.

        Weights past the end of `velocity` get no momentum, which could turn a running variance negative.
        """
        if not self.momentum:
            return trained, velocity
        count, moved = len(velocity), trained.copy()
        velocity = self.momentum * velocity + (trained[:count] - weights[:count])
        moved[:count] += self.momentum * velocity
        return moved, velocity


class FineTuning(Schedule):
    """How a site makes the global model its own."""

    passes: float = Field(gt=0)
    """The rounds are cut to this many passes over the site's examples, so that a few are not overfitted."""
    simulated_sweeps: int = Field(ge=0, le=1_000_000)
    """Sweeps that a site with a known surface may add from a simulation of itself."""
