"""The built-in MLP as one self-contained ONNX file, and back."""

from pathlib import Path

import numpy as np
from onnx import TensorProto, helper, load_model_from_string, numpy_helper

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import read_bytes
from .card import ModelCard
from .mlp import Mlp
from .runtime import MAX_MODEL_BYTES, Classifier

# Old enough for every runtime in use; the onnx package's own defaults are often too new for onnxruntime.
IR_VERSION = 8
OPSET = 13


def export_onnx(network: Mlp, weights: Floats, card: ModelCard) -> bytes:
    """A model from `features` (n, F) to `scores` (n, C). The same arguments give the same bytes."""
    return mlp_onnx(network, weights, card.metadata)


def mlp_onnx(network: Mlp, weights: Floats, metadata: dict[str, str], *, tanh: bool = False) -> bytes:
    """`export_onnx` with any metadata, and if asked a tanh on the scores."""
    layers = network.layers(weights)
    tensors: list[TensorProto] = []
    nodes, value = [], "features"
    for depth, layer in enumerate(layers, start=1):
        names = [f"weight{depth}", f"bias{depth}"]
        tensors += map(numpy_helper.from_array, (layer[:-1], layer[-1]), names, strict=False)
        sums = "scores" if depth == len(layers) and not tanh else f"sums{depth}"
        nodes.append(helper.make_node("Gemm", [value, *names], [sums]))
        if depth < len(layers):
            value = f"hidden{depth}"
            nodes.append(helper.make_node("Relu", [sums], [value]))
    if tanh:
        nodes.append(helper.make_node("Tanh", [sums], ["scores"]))
    graph = helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info("features", TensorProto.FLOAT, ["n", network.sizes[0]])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["n", network.sizes[-1]])],
        tensors,
    )
    model = helper.make_model(
        graph, ir_version=IR_VERSION, opset_imports=[helper.make_opsetid("", OPSET)], producer_name="risfleet"
    )
    helper.set_model_props(model, metadata)
    return bytes(model.SerializeToString(deterministic=True))


def read_export(path: Path) -> tuple[Mlp, Floats, ModelCard]:
    """What `export_onnx` was given."""
    content = read_bytes(path, MAX_MODEL_BYTES)
    card = Classifier(content, str(path)).card
    tensors = [numpy_helper.to_array(tensor) for tensor in load_model_from_string(content).graph.initializer]
    try:
        layers = [np.vstack(pair) for pair in zip(tensors[::2], tensors[1::2], strict=True)]
        network = Mlp((len(layers[0]) - 1, *(layer.shape[1] for layer in layers)))
    except ValueError, IndexError:
        raise InputError(f"{path}: its layers are not as risfleet wrote them") from None
    return network, np.concatenate([layer.ravel() for layer in layers], dtype=np.float32), card
