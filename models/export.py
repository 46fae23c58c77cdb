"""The built-in MLP as one self-contained ONNX file."""

from onnx import TensorProto, helper, numpy_helper

from ..support.arrays import Floats
from .card import METADATA_KEY, ModelCard
from .mlp import Mlp

# Old enough for every runtime in use; the onnx package's own defaults are often too new for onnxruntime.
IR_VERSION = 8
OPSET = 13


def export_onnx(network: Mlp, weights: Floats, card: ModelCard) -> bytes:
    """A model from `features` (n, F) to `scores` (n, C). The same arguments give the same bytes."""
    layers = network.layers(weights)
    tensors: list[TensorProto] = []
    nodes, value = [], "features"
    for depth, layer in enumerate(layers, start=1):
        names = [f"weight{depth}", f"bias{depth}"]
        tensors += map(numpy_helper.from_array, (layer[:-1], layer[-1]), names)
        sums = "scores" if depth == len(layers) else f"sums{depth}"
        nodes.append(helper.make_node("Gemm", [value, *names], [sums]))
        if depth < len(layers):
            value = f"hidden{depth}"
            nodes.append(helper.make_node("Relu", [sums], [value]))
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
    helper.set_model_props(model, {METADATA_KEY: card.model_dump_json(exclude_none=True)})
    return bytes(model.SerializeToString(deterministic=True))
