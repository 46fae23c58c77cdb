"""The choice between the built-in MLP and the user's own network. Only the second imports torch."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from ..support.arrays import Floats
from ..support.errors import InputError
from .card import ModelCard
from .mlp import Mlp
from .training import Trainer, TrainerName

if TYPE_CHECKING:
    from .torch_network import TorchNetwork

type Network = Mlp | TorchNetwork
type Export = Callable[[Floats, ModelCard], bytes]
"""Makes an ONNX file of some weights."""


def make_network(sizes: tuple[int, ...], reference: str | None) -> Network:
    """The MLP of `sizes`, or else the module from the function that `reference` names."""
    if reference is None:
        return Mlp(sizes)
    if not (find_spec("torch") and find_spec("onnxscript")):
        raise InputError("training.network needs PyTorch and ONNX Script; install the extra [torch]")
    from .torch_network import TorchNetwork

    return TorchNetwork(reference, sizes[0], sizes[-1])


def make_export(network: Network, weights: Floats, scaling: tuple[Floats, Floats] | None) -> Export:
    """With `scaling`, a file answers x as the network answers gains·x + shifts. Any `weights` will do."""
    if not isinstance(network, Mlp):
        from .torch_export import TorchExporter

        return TorchExporter(network, weights, scaling).export

    def export(weights: Floats, card: ModelCard) -> bytes:
        from .export import export_onnx

        return export_onnx(
            network, network.with_scaled_inputs(weights, *scaling) if scaling else weights, card
        )

    return export


def make_trainer(name: TrainerName, network: Mlp) -> Trainer:
    if name == "numpy":
        from .numpy_trainer import NumpyTrainer

        return NumpyTrainer(network)
    try:
        from .torch_trainer import TorchTrainer
    except ImportError as error:
        raise InputError('training.trainer = "torch" needs PyTorch; install the extra [torch]') from error
    return TorchTrainer(network)
