"""A board's arithmetic as an ONNX graph of integers only: the reference that boards must match exactly."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from ..support.arrays import Indices
from .export import IR_VERSION, OPSET
from .integer import KNOT_SPACING, LEVEL_MAX, IntegerNetwork
from .runtime import open_session


class _Graph:
    """Collects nodes. Everything is int64, which no runtime saturates."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add(self, operator: str, *operands: str | ArrayLike, **attributes: Any) -> str:
        names = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        result = f"{operator.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [result], **attributes))
        return result

    def _constant(self, values: ArrayLike) -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, np.int64), name))
        return name

    def divide_rounding(self, value: str, divisor: int) -> str:
        """Halves round up. Div alone would round towards zero."""
        raised = self.add("Add", value, divisor // 2)
        return self.add("Div", self.add("Sub", raised, self.add("Mod", raised, divisor)), divisor)

    def look_up(self, table: Indices, position: str) -> str:
        knot = self.add("Div", position, KNOT_SPACING)
        slope = self.add("Gather", np.diff(table.astype(np.int64)), knot)
        rise = self.divide_rounding(
            self.add("Mul", slope, self.add("Mod", position, KNOT_SPACING)), KNOT_SPACING
        )
        return self.add("Clip", self.add("Add", self.add("Gather", table, knot), rise), -LEVEL_MAX, LEVEL_MAX)


def reference_graph(network: IntegerNetwork, from_readings: bool = False) -> bytes:
    """A model from `levels`, or from `readings_cdbm` (int16, n × F), to `scores` (int32, n × C)."""
    graph, source = _Graph(), "readings_cdbm" if from_readings else "levels"
    value = graph.add("Cast", source, to=TensorProto.INT64)
    if from_readings:
        if (table := network.feature_table) is None:
            raise ValueError("the network does not make its features from readings")
        drop = graph.add("Sub", graph.add("ReduceMax", value, axes=[1]), value)
        drop = graph.add("Clip", drop, 0, table.floor_cdb)
        value = graph.look_up(table.knots, graph.add("Mul", drop, table.positions_per_cdb(table.floor_cdb)))
    value = graph.add("Clip", value, -LEVEL_MAX, LEVEL_MAX)
    for depth, layer in enumerate(network.layers, start=1):
        sums = graph.add("Add", graph.add("MatMul", value, layer.weights), layer.bias)
        value = graph.divide_rounding(graph.add("Mul", sums, layer.multipliers), 2**32)
        if layer.table is not None:
            value = graph.add("Clip", value, -LEVEL_MAX - 1, LEVEL_MAX)
            value = graph.look_up(layer.table, graph.add("Add", value, LEVEL_MAX + 1))
        elif depth < len(network.layers):
            value = graph.add("Clip", value, 0, LEVEL_MAX)
    graph.nodes.append(helper.make_node("Cast", [value], ["scores"], to=TensorProto.INT32))
    inputs = [helper.make_tensor_value_info(source, TensorProto.INT16, ["n", network.sizes[0]])]
    outputs = [helper.make_tensor_value_info("scores", TensorProto.INT32, ["n", network.sizes[-1]])]
    model = helper.make_model(
        helper.make_graph(graph.nodes, "integer_reference", inputs, outputs, graph.constants),
        ir_version=IR_VERSION,
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="risfleet",
    )
    return bytes(model.SerializeToString(deterministic=True))


def reference_scores(network: IntegerNetwork, inputs: Indices, from_readings: bool = False) -> Indices:
    """The scores (n, C) that onnxruntime gets from the reference graph."""
    session = open_session(reference_graph(network, from_readings))
    scores: Indices = session.run(None, {session.get_inputs()[0].name: inputs.astype(np.int16)})[0]
    return scores
