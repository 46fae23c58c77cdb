"""Follows one sample through an ONNX graph and gathers the dense layers that it amounts to.

All that happens between two activations is affine, so scalers, batch normalisation and reshaping fold into
one matrix, however an exporter spells them.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from ..support.arrays import Floats
from ..support.errors import InputError
from .dense import RELU, Activation, Affine, Dense
from .onnx_quantised import OPERATORS, follow_quantised
from .runtime import open_session

CURVES = {"Celu", "Clip", "Elu", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Mish", "Selu", "Sigmoid"}
CURVES |= {"Erf", "Softplus", "Softsign", "Tanh"}
_RESHAPES = {"Flatten", "Reshape", "Squeeze", "Unsqueeze"}
_SELECTIONS = {"ArrayFeatureExtractor", "Gather", "Slice", "Transpose"}
_UNCHANGED = {"Cast", "Dropout", "Identity"}
_RANKINGS = {"ArgMax", "LogSoftmax", "Softmax"}
FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)


@dataclass(frozen=True, eq=False)
class Ranked:
    """A tensor after the scores: their probabilities or, if `chosen`, the best one's index or label."""

    scores: Affine
    scores_name: str
    chosen: bool
    labels: list[Any] | None = None


type Value = Affine | Ranked | NDArray[Any] | None


def trace(model: ModelProto, input_name: str, start: Affine) -> Value:
    """What the graph's first output is, in terms of its input."""
    values: dict[str, Value] = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer
    }
    values |= {"": None, input_name: start}
    needed = {model.graph.output[0].name}
    for node in reversed(model.graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
    for node in model.graph.node:
        if not needed.intersection(node.output):
            continue
        try:
            with np.errstate(all="ignore"):
                result = _follow(model, node, [values[name] for name in node.input])
            values.update(zip(node.output, result if isinstance(result, tuple) else [result], strict=False))
        except NotImplementedError:
            raise InputError(
                f"the operator {node.op_type} is not supported; a board runs only dense layers (MLPs)"
            ) from None
        except (ValueError, TypeError, LookupError) as error:
            raise InputError(f"the operator {node.op_type} is not supported here: {error}") from error
    return values.get(model.graph.output[0].name)


def _follow(model: ModelProto, node: NodeProto, inputs: list[Any]) -> Value | tuple[Value, ...]:
    operator = node.op_type
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.domain not in ("", "ai.onnx", "ai.onnx.ml") or operator in ("If", "Loop", "Scan"):
        raise NotImplementedError
    if any(isinstance(value, Ranked) for value in inputs):
        return _after_ranking(operator, attributes, inputs)
    varying = [value for value in inputs if isinstance(value, Affine)]
    if not varying:
        return _evaluate(model, node, inputs)
    x = varying[0]
    if operator in OPERATORS:
        return follow_quantised(operator, inputs, x)
    if operator in _RESHAPES or operator == "Shape":
        result = _evaluate(model, node, [np.zeros(x.shape, np.float32), *inputs[1:]])
        return result if operator == "Shape" else replace(x, shape=result.shape)
    if operator in _UNCHANGED and attributes.get("to", TensorProto.FLOAT) in FLOAT_TYPES:
        return x
    if operator in _RANKINGS:
        x.require_whole_sample(attributes.get("axis", 0 if operator == "ArgMax" else -1))
        return Ranked(x, node.input[0], chosen=operator == "ArgMax")
    if operator in _SELECTIONS and isinstance(inputs[0], Affine):
        places = np.arange(math.prod(x.shape), dtype=np.float32).reshape(x.shape)
        return x.selected(_evaluate(model, node, [places, *inputs[1:]]).astype(np.int64))
    if operator == "Mul" and len(varying) == 2 and (gated := _gated(*varying) or _gated(*varying[::-1])):
        return gated
    if operator == "Relu" or operator in CURVES:
        activation = RELU if operator == "Relu" else _curve(model, node, inputs[1:])
        return Affine.after((*x.layers, Dense(x.weights, x.bias, activation)), x.shape, x.batch)
    if operator == "Concat" and len(varying) == len(inputs) and all(v.layers is x.layers for v in varying):
        x.require_whole_sample(attributes["axis"])
        weights, bias = np.hstack([v.weights for v in varying]), np.hstack([v.bias for v in varying])
        return replace(x, weights=weights, bias=bias, shape=(*x.shape[:-1], len(bias)))
    if len(varying) > 1:
        raise ValueError("it joins two branches, and a board runs only one chain of dense layers")
    return _affine_step(operator, attributes, inputs, x)


def _gated(x: Affine, gate: Affine) -> Affine | None:
    """(a·v)(b·f(v) + c), as exporters spell SiLU and GELU, is one activation of v."""
    if len(gate.layers) != len(x.layers) + 1 or gate.layers[:-1] != x.layers or gate.shape != x.shape:
        return None
    inner, curve = gate.layers[-1], gate.layers[-1].activation
    if curve is None or inner.weights.shape != x.weights.shape or not inner.weights.any():
        return None
    a = float(np.vdot(x.weights, inner.weights) / np.vdot(inner.weights, inner.weights))
    b, c = float(gate.weights[0, 0]), float(gate.bias[0])
    same: list[tuple[Floats, Any]] = [
        (x.weights, a * inner.weights),
        (x.bias, a * inner.bias),
        (gate.bias, c),
    ]
    if not all(np.allclose(*pair) for pair in [*same, (gate.weights, b * np.eye(len(gate.bias)))]):
        return None
    product = Activation("Mul", lambda values: a * values * (b * curve.apply(values) + c))
    return Affine.after((*x.layers, replace(inner, activation=product)), x.shape, x.batch)


def _affine_step(operator: str, attributes: dict[str, Any], inputs: list[Any], x: Affine) -> Affine:
    first = inputs[0] is x
    constants = [np.asarray(value, np.float64) for value in inputs if isinstance(value, np.ndarray)]
    match operator:
        case "Add":
            return x.scaled(term=constants[0])
        case "Sub":
            return x.scaled(term=-constants[0]) if first else x.scaled(-1.0, constants[0])
        case "Mul":
            return x.scaled(constants[0])
        case "Div" if first:
            return x.scaled(1 / constants[0])
        case "Neg":
            return x.scaled(-1.0)
        case "MatMul" if first:
            return x.times(constants[0])
        case "Gemm" if first and not attributes.get("transA"):
            product = x.times(constants[0].T if attributes.get("transB") else constants[0])
            return product.scaled(
                attributes.get("alpha", 1.0), attributes.get("beta", 1.0) * sum(constants[1:])
            )
        case "Conv" if first and _is_dense(constants[0], attributes, x):
            flat = replace(x, shape=(x.batch, len(x.bias)))
            sums = flat.times(constants[0].reshape(len(constants[0]), -1).T).scaled(term=sum(constants[1:]))
            return replace(sums, shape=(*sums.shape, *[1] * (len(x.shape) - 2)))
        case "Scaler":
            return x.scaled(term=np.negative(attributes.get("offset", 0.0))).scaled(
                attributes.get("scale", 1.0)
            )
        case "BatchNormalization" if first and not attributes.get("training_mode"):
            gain, shift, mean, variance = (c.reshape(-1, *[1] * (len(x.shape) - 2)) for c in constants)
            return x.scaled(term=-mean).scaled(
                gain / np.sqrt(variance + attributes.get("epsilon", 1e-5)), shift
            )
    raise NotImplementedError


def _is_dense(kernels: Floats, attributes: dict[str, Any], x: Affine) -> bool:
    """Kernels as large as their input do not slide. MATLAB exports its dense layers so."""
    padded = any(attributes.get("pads", ())) or (
        b"SAME" in attributes.get("auto_pad", b"") and max(x.shape[2:]) > 1
    )
    return kernels.shape[1:] == x.shape[1:] and not padded


def _after_ranking(operator: str, attributes: dict[str, Any], inputs: list[Any]) -> Ranked:
    ranked = next(value for value in inputs if isinstance(value, Ranked))
    if operator in _RESHAPES | _UNCHANGED | {"QuantizeLinear", "DequantizeLinear"} or (
        operator == "Log" and not ranked.chosen
    ):
        return ranked
    if operator == "ArgMax" and not ranked.chosen:
        return replace(ranked, chosen=True)
    if (
        operator in ("ArrayFeatureExtractor", "Gather")
        and ranked.chosen
        and isinstance(inputs[0], np.ndarray)
    ):
        return replace(ranked, labels=inputs[0].ravel().tolist())
    raise ValueError("it comes after the scores have been ranked")


def _single_node_session(model: ModelProto, node: NodeProto, inputs: list[Any], fed: bool = False) -> Any:
    """A session for one node whose inputs are constants, but for the first if it is `fed`."""
    named = {name: value for name, value in zip(node.input, inputs, strict=True) if value is not None}
    graph = helper.make_graph(
        [node],
        "node",
        [helper.make_tensor_value_info(node.input[0], TensorProto.FLOAT, None)] if fed else [],
        [helper.make_empty_tensor_value_info(node.output[0])],
        [numpy_helper.from_array(value, name) for name, value in named.items()],
    )
    single = helper.make_model(graph, ir_version=max(model.ir_version, 4), opset_imports=model.opset_import)
    return open_session(single.SerializeToString(), f"its {node.op_type} operator")


def _evaluate(model: ModelProto, node: NodeProto, inputs: list[Any]) -> NDArray[Any]:
    session = _single_node_session(model, node, inputs)
    try:
        return np.asarray(session.run(None, {})[0])
    except Exception as error:  # onnxruntime's errors share no other base.
        raise ValueError("it does not suit the shape of its input") from error


def _curve(model: ModelProto, node: NodeProto, limits: list[Any]) -> Activation:
    limits = [None if limit is None else limit.astype(np.float32) for limit in limits]
    session = _single_node_session(model, node, [None, *limits], fed=True)

    def apply(values: Floats) -> Floats:
        return np.asarray(session.run(None, {node.input[0]: values.astype(np.float32)})[0], np.float64)

    return Activation(node.op_type, apply)
