"""The same training in PyTorch."""

from itertools import pairwise

import numpy as np
import torch
from torch import nn

from ..support.arrays import Floats
from .mlp import Mlp
from .training import Batches


class TorchTrainer:
    """A `Trainer` of the built-in MLP."""

    def __init__(self, network: Mlp) -> None:
        torch.set_num_threads(1)
        self._weights = np.zeros(network.weight_count, np.float32)
        modules: list[nn.Module] = []
        for (inputs, outputs), layer in zip(
            pairwise(network.sizes), network.layers(self._weights), strict=True
        ):
            # The parameters are views of the flat vector, so nothing is converted on the way in or out.
            linear = nn.Linear(inputs, outputs)
            linear.weight = nn.Parameter(torch.from_numpy(layer[:-1]).T)
            linear.bias = nn.Parameter(torch.from_numpy(layer[-1]))
            modules += [linear, nn.ReLU()]
        self._module = nn.Sequential(*modules[:-1])

    def descend(self, weights: Floats, batches: Batches, step: float) -> Floats:
        self._weights[:] = weights
        take_steps(self._module, batches, step)
        return self._weights.copy()

    @torch.no_grad()
    def loss(self, weights: Floats, batches: Batches) -> float:
        self._weights[:] = weights
        return float(cross_entropy(self._module, next(batches.inputs()), batches.targets[0]))


def cross_entropy(module: nn.Module, inputs: Floats, targets: Floats) -> torch.Tensor:
    scores = module(torch.from_numpy(inputs[:, :-1]))
    return nn.functional.cross_entropy(scores, torch.from_numpy(targets))


def take_steps(module: nn.Module, batches: Batches, step: float) -> None:
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    for inputs, targets in zip(batches.inputs(), batches.targets, strict=True):
        gradients = torch.autograd.grad(
            cross_entropy(module, inputs, targets), parameters, materialize_grads=True
        )
        with torch.no_grad():
            for parameter, gradient in zip(parameters, gradients, strict=True):
                parameter.sub_(gradient, alpha=step)
