"""A residual network in place of the built-in MLP.

risfleet run --set training.network=examples/own_network.py:residual
"""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.ReLU(), nn.Dropout(0.1))

    def forward(self, values: torch.Tensor) -> torch.Tensor:
        return values + self.layers(values)


def residual(feature_count: int, pattern_count: int) -> nn.Module:
    """From features (n, F) to one score for each pattern (n, C), with no softmax."""
    return nn.Sequential(nn.Linear(feature_count, 48), Block(48), Block(48), nn.Linear(48, pattern_count))
