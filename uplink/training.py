"""Training the paper's agents, TD3 and DDPG, on Stable-Baselines3."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3 import DDPG, TD3
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.td3.policies import TD3Policy

from ..support.arrays import Floats
from ..support.errors import InputError, RisfleetError
from .agent import Agent, AgentCard, AgentSettings
from .channels import Channels, seeded_draws
from .environment import UplinkEnv
from .settings import UplinkSettings

_EPISODES_AVERAGED = 10


def train_agent(
    settings: UplinkSettings,
    training: AgentSettings,
    fixed: Channels | None = None,
    on_episode: Callable[[int, float], object] = lambda done, reward: None,
) -> Agent:
    """Train an agent, and return the actor as it was after its best ten episodes in a row.

    Training on fixed channels uses `fixed`, or else the first draw of seed 0. `on_episode` is given each
    episode's number and mean reward. The same arguments give the same actor on the same kind of processor.
    """
    if training.channels == "fixed":
        fixed = fixed or seeded_draws(settings.layout, 1)[0]
    elif fixed:
        raise InputError('channels were given, but training.channels is "new"; set it to "fixed"')
    started_s, steps = time.process_time(), training.episode_steps
    environment: Monitor[Floats, Floats] = Monitor(
        UplinkEnv(settings, fixed, baseline=training.baseline, strict=training.strict, episode_steps=steps)
    )
    rewards: list[float] = []
    best_reward = -np.inf
    with _one_fast_thread():
        learner = _learner(environment, training)
        for episode in range(training.episodes):
            learner.learn(steps, reset_num_timesteps=episode == 0)
            rewards.append(environment.get_episode_rewards()[-1] / steps)
            on_episode(episode + 1, rewards[-1])
            recent = float(np.mean(rewards[-_EPISODES_AVERAGED:]))
            # Until a whole window has passed in learning, the rewards say little about the actor.
            warming_up = (episode + 1 - _EPISODES_AVERAGED) * steps <= training.random_steps
            if warming_up or recent > best_reward:
                best_reward = -np.inf if warming_up else recent
                layers = _actor_layers(learner)
    if not all(np.isfinite(layer).all() for layer in layers):
        raise RisfleetError("the agent's training diverged; lower its learning rates")
    card = AgentCard(
        uplink=settings, training=training, rewards=tuple(rewards), cpu_s=time.process_time() - started_s
    )
    return Agent.from_layers(layers, card)


def _learner(environment: Monitor[Floats, Floats], training: AgentSettings) -> TD3:
    class Learner({"td3": TD3, "ddpg": DDPG}[training.algorithm]):  # type: ignore[misc]
        def _update_learning_rate(self, optimizers: Any) -> None:
            # Stable-Baselines3 has one rate for both networks; the paper has one for each.
            self.actor.optimizer.param_groups[0]["lr"] = training.actor_learning_rate
            self.critic.optimizer.param_groups[0]["lr"] = training.critic_learning_rate

    zeros = np.zeros(environment.action_space.shape or ())
    learner: TD3 = Learner(
        Policy,
        environment,
        buffer_size=training.buffer_size,
        learning_starts=training.random_steps,
        batch_size=training.batch_size,
        tau=training.tau,
        gamma=training.discount,
        action_noise=NormalActionNoise(zeros, zeros + training.exploration_noise),
        policy_kwargs={
            "net_arch": {"pi": list(training.actor_layers), "qf": list(training.critic_layers)},
            "optimizer_kwargs": {"fused": True},
        },
        seed=training.seed,
        device="cpu",
    )
    # The default logger leaves a folder behind in the temporary directory.
    learner.set_logger(Logger(folder=None, output_formats=[]))
    return learner


def _actor_layers(learner: TD3) -> list[Floats]:
    return [
        np.vstack([layer.weight.detach().numpy().T, layer.bias.detach().numpy()])
        for layer in learner.actor.mu
        if isinstance(layer, torch.nn.Linear)
    ]


@contextmanager
def _one_fast_thread() -> Iterator[None]:
    """One thread, so that a seed fixes the result; and no denormals, which Adam's moments decay into."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(threads)


_WIDE_LAYER_WEIGHTS = 2**15


class _OneDnnLinear(torch.nn.Linear):
    """Multiplies with oneDNN, which on AMD processors is twice as fast as torch's default."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return super().forward(input.to_mkldnn()).to_dense()


class _Critic(ContinuousCritic):
    def q1_forward(self, obs: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        # Only the actor's update calls this, and it has no use for the critic's own gradients.
        self.q_networks[0].requires_grad_(False)
        value = super().q1_forward(obs, actions)
        self.q_networks[0].requires_grad_(True)
        return value


class Policy(TD3Policy):
    """The actor and critics, for TD3 and DDPG alike."""

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        arguments: dict[str, Any] = self._update_features_extractor(self.critic_kwargs, features_extractor)
        critic = _Critic(**arguments)
        if torch.backends.mkldnn.is_available():  # type: ignore[no-untyped-call]
            for layer in critic.modules():
                if isinstance(layer, torch.nn.Linear) and layer.weight.numel() >= _WIDE_LAYER_WEIGHTS:
                    layer.__class__ = _OneDnnLinear
        return critic

    def set_training_mode(self, mode: bool) -> None:
        """Nothing to do: no layer has a training mode, and visiting them all twice a step is slow."""
