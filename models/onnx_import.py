"""Reads an MLP from an ONNX file, and checks the reading against onnxruntime."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, inliner

from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.files import read_bytes
from ..support.seeding import random_stream
from .card import ModelCard
from .dense import Activation, Affine, Dense, float_scores, layer_sizes
from .integer import check_sizes
from .onnx_quantised import QUANTISERS
from .onnx_trace import FLOAT_TYPES, Ranked, trace
from .runtime import open_session

MAX_FILE_BYTES = 100_000_000
MAX_FIXED_BATCH = 65_536
_CHECKED_SAMPLES = 64
_SAFE_IR_VERSION, _SAFE_OPSET = 10, 21
_QUANTISED_TOLERANCE = 0.2


@dataclass(frozen=True, eq=False)
class ImportedModel:
    layers: tuple[Dense, ...]
    labels: list[Any] | None
    """What the model calls its classes, if not 0, 1, 2…"""
    card: ModelCard | None
    run_quantised: Callable[[Floats], Floats] | None = None
    """If the file was already quantised, its own scores (n, C), which `layers` only come near."""


def import_onnx(path: Path) -> ImportedModel:
    """The classifier in `path`, as dense layers. Any other model is refused by operator name."""
    content = read_bytes(path, MAX_FILE_BYTES)
    try:
        model = _parse(content, path.parent)
        _suit_runtime(model)
        _drop_zip_maps(model.graph)
        source = _only_input(model)
        result = trace(model, source.name, start := _input_tensor(source))
        if isinstance(result, Affine):
            result = Ranked(result, model.graph.output[0].name, chosen=False)
        if not isinstance(result, Ranked):
            raise InputError("its first output does not depend on its input")
        layers = (*result.scores.layers, Dense(result.scores.weights, result.scores.bias))
        if not all(np.isfinite(layer.weights).all() and np.isfinite(layer.bias).all() for layer in layers):
            raise InputError("some of its weights are not finite; its training may have diverged")
        is_quantised = any(node.op_type in QUANTISERS for node in model.graph.node)
        run = _check_against_runtime(model, source, start, result, layers, is_quantised)
        layers = _without_final_squashing(layers, result.scores.bare_activation)
        if not is_quantised:
            check_sizes(layer_sizes(layers))
        classes = len(layers[-1].bias)
        if result.labels and len(result.labels) != classes:
            raise InputError(f"it has {len(result.labels)} labels for {classes} scores")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    card = ModelCard.from_metadata({entry.key: entry.value for entry in model.metadata_props}, str(path))
    labels = None if result.labels == list(range(classes)) else result.labels
    return ImportedModel(layers, labels, card, run if is_quantised else None)


def _parse(content: bytes, folder: Path) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(content)
    except Exception as error:  # protobuf's own, which onnx does not export.
        raise InputError("not an ONNX file, or one cut short; export the model to ONNX") from error
    if not model.graph.output:
        raise InputError("not an ONNX model, for it has no outputs")
    try:
        onnx.load_external_data_for_model(model, str(folder))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        files = {
            e.value for tensor in model.graph.initializer for e in tensor.external_data if e.key == "location"
        }
        raise InputError(
            f"its weights are in {', '.join(sorted(files))}, which must lie beside it, whole and no link"
        ) from error
    try:
        for tensor in model.graph.initializer:
            onnx.checker.check_tensor(tensor)
            onnx.numpy_helper.to_array(tensor)
    except (onnx.checker.ValidationError, ValueError, TypeError, KeyError) as error:
        raise InputError(f"its weights are damaged: {error}") from error
    return inliner.inline_local_functions(model) if model.functions else model


def _suit_runtime(model: onnx.ModelProto) -> None:
    """New exporters state versions that onnxruntime has yet to take, mostly for operators that are old."""
    model.ir_version = min(model.ir_version, _SAFE_IR_VERSION)
    for entry in model.opset_import:
        if entry.domain not in ("", "ai.onnx") or entry.version <= _SAFE_OPSET:
            continue
        known = onnx.defs.onnx_opset_version()
        candidates = range(min(entry.version, known), _SAFE_OPSET, -1)
        newest = next(filter(_runtime_takes, candidates), _SAFE_OPSET)
        standard = {node.op_type for node in model.graph.node if onnx.defs.has(node.op_type)}
        if entry.version > known or any(
            onnx.defs.get_schema(name, entry.version).since_version > newest for name in standard
        ):
            raise InputError(
                f"its opset, {entry.version}, is newer than the {newest} that this onnxruntime takes; "
                f"export it with opset {newest} or lower, as with PyTorch's opset_version={newest}"
            )
        entry.version = newest


def _runtime_takes(opset: int) -> bool:
    text = f'<ir_version: {_SAFE_IR_VERSION}, opset_import: ["": {opset}]> g (float x) => (y) {{y = Relu(x)}}'
    try:
        open_session(onnx.parser.parse_model(text).SerializeToString())
    except InputError:
        return False
    return True


def _drop_zip_maps(graph: onnx.GraphProto) -> None:
    """They only name the scores, and those of scikit-learn's float64 exports are invalid."""
    for node in graph.node:
        if node.op_type == "ZipMap":
            node.CopyFrom(helper.make_node("Identity", node.input, node.output))
    for value in (*graph.output, *graph.value_info):
        if value.type.HasField("sequence_type"):
            value.ClearField("type")


def _only_input(model: onnx.ModelProto) -> onnx.ValueInfoProto:
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs: list[onnx.ValueInfoProto] = [value for value in model.graph.input if value.name not in constants]
    if len(inputs) != 1:
        raise InputError(f"it has {len(inputs)} inputs; export it with all features in one tensor")
    if inputs[0].type.tensor_type.elem_type not in FLOAT_TYPES:
        raise InputError("its input is not a tensor of floats")
    return inputs[0]


def _input_tensor(source: onnx.ValueInfoProto) -> Affine:
    """The first axis counts samples, unless it is the only one."""
    sizes = [axis.dim_value for axis in source.type.tensor_type.shape.dim]
    if len(sizes) > 1:
        sizes[0] = max(sizes[0], 1)
    if not sizes or min(sizes) < 1:
        raise InputError("its input has no fixed number of features; export it with only the batch left open")
    batch = sizes[0] if len(sizes) > 1 else 1
    if batch > MAX_FIXED_BATCH:
        raise InputError(f"its batch is fixed at {batch:,} samples; export it with a batch of 1")
    return Affine.after((), tuple(sizes), batch)


def _check_against_runtime(
    model: onnx.ModelProto,
    source: onnx.ValueInfoProto,
    start: Affine,
    result: Ranked,
    layers: tuple[Dense, ...],
    is_quantised: bool,
) -> Callable[[Floats], Floats]:
    """Both the scores and the first output's choice must match, on random inputs small and large.

    Returns the file's scores as a function. A quantised file's rounding allows only a rough check here.
    """
    if result.scores_name not in {output.name for output in model.graph.output}:
        model.graph.output.append(helper.make_empty_tensor_value_info(result.scores_name))
    session = open_session(model.SerializeToString(), "onnxruntime refuses it")
    dtype = helper.tensor_dtype_to_np_dtype(source.type.tensor_type.elem_type)
    rng = random_stream(0, "import check")
    for spread in np.geomspace(0.1, 10, max(2, _CHECKED_SAMPLES // start.batch)):
        batch = rng.normal(0, spread, start.shape).astype(dtype)
        try:
            first, scores = session.run(
                [model.graph.output[0].name, result.scores_name], {source.name: batch}
            )
        except Exception as error:  # onnxruntime's errors share no other base.
            raise InputError(f"onnxruntime cannot run it: {error}") from error
        ours = float_scores(layers, batch.reshape(start.batch, -1).astype(np.float64))
        share = _QUANTISED_TOLERANCE if is_quantised else 0.03 if scores.dtype == np.float16 else 1e-3
        tolerance = share * max(np.abs(ours).max(), 1.0)
        same_scores = (
            scores.size == ours.size and np.abs(scores.reshape(ours.shape) - ours).max() <= tolerance
        )
        if not (same_scores and _same_choices(first, ours, result, tolerance)):
            raise InputError(
                "read as dense layers, it does not give what onnxruntime gives, so it is no plain MLP"
            )

    def run(samples: Floats) -> Floats:
        batches = (np.resize(sample.astype(dtype), start.shape) for sample in samples)
        outputs = (session.run([result.scores_name], {source.name: batch})[0] for batch in batches)
        return np.array([output.reshape(start.batch, -1)[0] for output in outputs])

    return run


def _same_choices(first: Any, ours: Floats, result: Ranked, tolerance: float) -> bool:
    if not result.chosen:
        theirs = first.reshape(ours.shape)
        return bool(
            np.all(theirs[np.arange(len(ours)), ours.argmax(axis=1)] >= theirs.max(axis=1) - tolerance)
        )
    labels = np.array(result.labels or range(ours.shape[1]))
    if first.size != len(ours) or len(labels) != ours.shape[1]:
        return False
    near_best = ours >= ours.max(axis=1, keepdims=True) - 2 * tolerance
    return bool((near_best & (first.reshape(-1, 1) == labels)).any(axis=1).all())


def _without_final_squashing(layers: tuple[Dense, ...], last: Activation | None) -> tuple[Dense, ...]:
    """A last Sigmoid or Tanh changes no ranking. One probability becomes two classes, split at a half."""
    classes, squashing = len(layers[-1].bias), last and last.name
    if classes > 1:
        return (
            (*layers[:-2], replace(layers[-2], activation=None))
            if squashing in ("Sigmoid", "Tanh")
            else layers
        )
    if squashing != "Sigmoid":
        raise InputError("it gives one number and so chooses nothing; end a two-class model with a Sigmoid")
    return (*layers[:-2], Dense(layers[-2].weights * [0, 1], layers[-2].bias * [0, 1]))
