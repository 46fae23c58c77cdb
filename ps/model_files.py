"""Between the weights that the server trains and the ONNX files that it writes or starts from."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from ..models.card import ModelCard
from ..models.mlp import Mlp
from ..models.network import make_export, make_network
from ..support.arrays import Floats
from ..support.errors import InputError
from .agreement import difference
from .checkpoint import Checkpoint
from .messages import Description

Earlier = tuple[Mlp, Floats, ModelCard]
"""A model to start from, as `read_export` gives it."""


def exporter(state: Checkpoint, own_network: str | None) -> Callable[..., bytes]:
    """Gives the ONNX file of some weights, with any further entries of its card."""
    fleet, prepare, moments = state.fleet, state.prepare, state.prepare.moments
    network = make_network(prepare.sizes, own_network)
    if network.layout != prepare.layout:
        raise InputError("training.network builds other layers than when this run began")
    scaling = (1 / moments.deviations, -moments.means / moments.deviations) if moments else None
    export = make_export(network, state.weights, scaling)
    card = partial(
        ModelCard,
        features=prepare.features,
        pattern_names=fleet.pattern_names,
        directions_deg=fleet.directions_deg,
    )
    return lambda weights, **details: export(weights, card(**details))


def inherited_weights(model: Earlier, path: Path | None, network: Mlp, fleet: Description) -> Floats:
    """The weights of `model`, if it was trained for the same task as `fleet`."""
    earlier, weights, card = model
    found = difference(fleet, described_by(card, earlier.sizes[0], fleet), None)
    if found or earlier != network:
        found = found or f"its layers are {list(earlier.sizes)} where the fleet's are {list(network.sizes)}"
        raise InputError(f"cannot start from {path}: {found}")
    moments = fleet.moments
    return network.with_scaled_inputs(weights, moments.deviations, moments.means) if moments else weights


def described_by(card: ModelCard, inputs: int, like: Description) -> Description:
    """`like`, but with the task of the fleet that trained a model of so many `inputs`."""
    described = {
        "observation": card.features.observation,
        "feature_count": None if card.features.input_count else inputs,
        "pattern_names": card.pattern_names,
        "directions_deg": card.directions_deg,
    }
    return like.model_copy(update=described)
