"""The user's own `torch.nn.Module`, on one flat vector of weights like the built-in MLP."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.user_code import blamed_on, load_callable, short_reference
from .mlp import MAX_WEIGHTS
from .torch_trainer import cross_entropy, take_steps
from .training import Batches

_ROWS_AT_A_TIME = 1024


class TorchNetwork:
    """It is its own trainer. The vector holds the trained parameters, then frozen ones and float buffers."""

    def __init__(self, reference: str, feature_count: int, pattern_count: int) -> None:
        torch.set_num_threads(1)
        self.reference = reference
        self.sizes = feature_count, pattern_count
        self._make = load_callable(reference)
        self._module = self._build(0)
        tensors = _tensors(self._module)
        trained = [name for name, tensor in tensors.items() if tensor.requires_grad]
        # Counters and masks cannot be averaged. They start every request as they were built.
        self._fixed = {
            name: tensor.clone()
            for name, tensor in tensors.items()
            if name not in trained and not (tensor.is_floating_point() and tensor.isfinite().all())
        }
        self._names = trained + [name for name in tensors if name not in trained and name not in self._fixed]
        self.parameter_count = sum(tensors[name].numel() for name in trained)
        self.weight_count = sum(tensors[name].numel() for name in self._names)
        if not self.parameter_count or self.weight_count > MAX_WEIGHTS:
            raise InputError(
                f"{short_reference(reference)} has {self.parameter_count:,} weights to train, of "
                f"{self.weight_count:,}; it needs some, and the limit is {MAX_WEIGHTS:,}"
            )
        layers = [(name, type(layer).__name__) for name, layer in self._module.named_modules()]
        shapes = [(name, tuple(tensors[name].shape)) for name in self._names]
        self.layout: str | None = hashlib.sha256(repr((layers, shapes)).encode()).hexdigest()[:16]
        """Differs between hosts whose files build different layers."""

    def _build(self, seed: int) -> nn.Module:
        name, (feature_count, pattern_count) = short_reference(self.reference), self.sizes
        with self._seeded(seed), torch.no_grad():
            module = self._make(feature_count, pattern_count)
            if not isinstance(module, nn.Module):
                raise InputError(f"{name} must return a torch.nn.Module, not {type(module).__name__}")
            scores = module.eval()(torch.zeros(3, feature_count))
        if (shape := tuple(getattr(scores, "shape", ()))) != (3, pattern_count):
            raise InputError(
                f"{name} must turn 3 × {feature_count} features into 3 × {pattern_count} scores, not {shape}"
            )
        return module

    @contextmanager
    def _seeded(self, seed: int) -> Iterator[None]:
        with blamed_on(self.reference), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            yield

    @torch.no_grad()
    def _load(self, weights: Floats) -> None:
        tensors, flat = _tensors(self._module), torch.tensor(weights)
        for name, part in zip(
            self._names, torch.split(flat, [tensors[name].numel() for name in self._names]), strict=True
        ):
            tensors[name].copy_(part.view(tensors[name].shape))
        for name, tensor in self._fixed.items():
            tensors[name].copy_(tensor)

    def _flat(self, module: nn.Module) -> Floats:
        tensors = _tensors(module)
        return torch.cat([tensors[name].detach().float().flatten() for name in self._names]).numpy()

    def initial_weights(self, rng: np.random.Generator) -> Floats:
        """As the user's function makes them."""
        return self._flat(self._build(int(rng.integers(2**63))))

    def descend(self, weights: Floats, batches: Batches, step: float) -> Floats:
        self._load(weights)
        # Dropout is seeded by the request, so that a reply depends on nothing else.
        with self._seeded(zlib.crc32(weights[:64].tobytes() + batches.rows.tobytes())):
            take_steps(self._module.train(), batches, step)
        return self._flat(self._module)

    def loss(self, weights: Floats, batches: Batches) -> float:
        self._load(weights)
        with self._seeded(0), torch.no_grad():
            return float(cross_entropy(self._module.eval(), next(batches.inputs()), batches.targets[0]))

    def activations(self, weights: Floats, features: Floats) -> list[Floats]:
        """`features` (n, F) and the scores (n, C). What lies between is the module's own business."""
        self._load(weights)
        with self._seeded(0), torch.no_grad():
            pieces = torch.split(torch.tensor(features), _ROWS_AT_A_TIME)
            return [features, torch.cat([self._module.eval()(piece) for piece in pieces]).numpy()]

    def module_at(self, weights: Floats) -> nn.Module:
        """The module, ready for inference. It keeps these weights until the next call of any method."""
        self._load(weights)
        return self._module.eval()


def _tensors(module: nn.Module) -> dict[str, torch.Tensor]:
    return dict(module.named_parameters()) | dict(module.named_buffers())
