"""Stable-Baselines3's TD3 networks, with the same arithmetic done faster on a CPU."""

from typing import Any

import torch
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.td3.policies import TD3Policy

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
