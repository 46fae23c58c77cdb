"""How an agent is trained, and planning with its actor as an ONNX file. Neither needs torch."""

from dataclasses import replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, ValidationError

from ..models.mlp import Mlp
from ..models.runtime import MAX_MODEL_BYTES, open_session
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import read_bytes
from ..support.settings import Settings, describe_problems
from .baselines import Baseline, Held
from .channels import Channels
from .decision import action_size, observe, opening_action, plan_from_action, state_size
from .model import Outcome, Problem, assess, rounded
from .settings import UplinkSettings

METADATA_KEY = "risfleet.agent"
STEPS_A_PLAN = 10


class AgentCard(Settings):
    """How an actor was trained. It is stored as JSON in the ONNX file's metadata."""

    format: Literal[1] = 1
    uplink: UplinkSettings
    training: AgentSettings
    rewards: tuple[float, ...]
    """Each episode's mean reward for a step."""
    cpu_s: float


class Agent:
    """Plans with an actor, the ONNX `model` from states (n, 1 + 2K) to actions (n, 2K + M).

    With `bits`, the actor's phases are rounded to that many bits.
    """

    def __init__(self, model: bytes, source: str = "the agent", bits: int = 0) -> None:
        self.model, self.source, self.bits = model, source, bits
        self._session = open_session(model, source)
        metadata = self._session.get_modelmeta().custom_metadata_map
        if METADATA_KEY not in metadata:
            raise InputError(f"{source}: not an uplink agent; use a file that `risfleet uplink train` wrote")
        try:
            self.card = AgentCard.model_validate_json(metadata[METADATA_KEY])
        except ValidationError as error:
            problems = describe_problems(error)
            raise InputError(f"{source}: damaged, or from a newer risfleet: {problems}") from error
        self.devices: int = (self._session.get_inputs()[0].shape[1] - state_size(0)) // 2
        self.elements: int = self._session.get_outputs()[0].shape[1] - action_size(self.devices, 0)

    @classmethod
    def load(cls, path: Path | str, bits: int = 0) -> Self:
        return cls(read_bytes(Path(path), MAX_MODEL_BYTES), str(path), bits)

    @classmethod
    def from_layers(cls, layers: list[Floats], card: AgentCard) -> Self:
        """From each layer's matrix (inputs + 1, outputs), whose last row is the bias."""
        from ..models.export import mlp_onnx  # Planning does without the onnx package, which loads slowly.

        network = Mlp((len(layers[0]) - 1, *(layer.shape[1] for layer in layers)))
        weights = np.concatenate([layer.ravel() for layer in layers])
        return cls(mlp_onnx(network, weights, {METADATA_KEY: card.model_dump_json()}, tanh=True))

    def act(self, state: Floats) -> Floats:
        """The action (2K + M,), from −1 to 1, for a state (1 + 2K,)."""
        action: Floats = self._session.run(None, {"features": state[None]})[0][0]
        return action

    def plan(self, problem: Problem, channels: Channels, held: Held | None = None) -> Outcome:
        """The best of the plans that the actor makes in ten steps on these channels.

        A state depends on the action before it, so one step would show the actor at less than its best.
        """
        if (channels.devices, channels.elements) != (self.devices, self.elements):
            raise InputError(
                f"{self.source} was trained for {self.devices} devices and {self.elements} elements, "
                f"but the channels have {channels.devices} and {channels.elements}"
            )
        held = held or Held()
        plan = plan_from_action(opening_action(self.devices, self.elements), problem, held)
        outcomes = []
        for _ in range(STEPS_A_PLAN):
            plan = plan_from_action(self.act(observe(problem, channels, plan)), problem, held)
            outcomes.append(assess(problem, channels, replace(plan, theta=rounded(plan.theta, self.bits))))
        return min(outcomes, key=lambda outcome: (len(outcome.violations), outcome.latency_s))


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
