"""ONNX import and quantisation, judged by onnxruntime on the original file."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from risfleet.data.array_files import load_features
from risfleet.hil.flashing import flash
from risfleet.hil.smp_board import SmpBoard
from risfleet.models import onnx_trace
from risfleet.models.conversion import convert
from risfleet.models.runtime import open_session
from risfleet.support.errors import InputError


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def runtime_choices(path, samples):
    session = open_session(path)
    source = session.get_inputs()[0]
    shape = [size if isinstance(size, int) else 1 for size in source.shape]
    dtype = np.float64 if "double" in source.type else np.float32
    batches = samples.astype(dtype).reshape(-1, *shape)
    outputs = np.concatenate([session.run(None, {source.name: batch})[0].ravel() for batch in batches])
    return outputs if len(outputs) == len(samples) else outputs.reshape(len(samples), -1).argmax(axis=1)


def int8_choices(path, calibration, samples):
    conversion = convert(path, calibration)
    best = conversion.image.network.scores(conversion.notes.levels(samples)).argmax(axis=1)
    return np.array([conversion.notes.label(index) for index in best])


def dense(inputs, outputs):
    return [("MatMul", normal(inputs, outputs) / inputs**0.5), ("Add", normal(outputs) / 10)]


MLP = [*dense(12, 16), ("Relu",), *dense(16, 5)]


@pytest.fixture
def chain(tmp_path):
    """Writes steps (operator, *operands, attributes) as a model. "." is the last value, by default first."""

    def write(*steps, shape=("n", 12), dtype=np.float32):
        nodes, constants, value = [], [], "x"
        for number, (operator, *operands) in enumerate(steps):
            attributes = operands.pop() if operands and isinstance(operands[-1], dict) else {}
            names = []
            for operand in operands:
                if not isinstance(operand, str):
                    array = np.asarray(operand)
                    array = array.astype(dtype) if array.dtype.kind == "f" else array
                    constants.append(numpy_helper.from_array(array, operand := f"c{len(constants)}"))
                names.append(operand)
            names = [value if name == "." else name for name in (names if "." in names else [".", *names])]
            nodes.append(helper.make_node(operator, names, [value := f"v{number}"], **attributes))
        source = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        graph = helper.make_graph(
            nodes, "test", [source], [helper.make_empty_tensor_value_info(value)], constants
        )
        opsets = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 1)]
        onnx.save(helper.make_model(graph, ir_version=9, opset_imports=opsets), tmp_path / "model.onnx")
        return tmp_path / "model.onnx"

    return write


@pytest.mark.parametrize(
    "name",
    ["keras_batchnorm", "sklearn_pipeline", "torch_1d_input", "torch_default", "torch_legacy_batchnorm"],
)
def test_real_exports_flash_and_choose_as_onnxruntime_does(shared_data, make_device, serve, name):
    path, port = shared_data / "onnx" / f"{name}.onnx", serve(make_device("python")).port
    shape = (20, 20) if "keras" in name else (24,)
    flash(convert(path, normal(500, *shape)), port)
    with SmpBoard(port) as board:
        choices = board.choose(samples := normal(400, *shape))
    assert np.mean(choices.labels == runtime_choices(path, samples)) >= 0.97
    assert choices.clipped == 0


def test_a_convolution_is_refused_by_name(shared_data):
    with pytest.raises(InputError, match="operator Conv is not supported"):
        convert(shared_data / "onnx" / "unsupported_conv.onnx")


def test_a_missing_weights_file_is_named(shared_data, tmp_path):
    with pytest.raises(InputError, match=r"torch_default\.onnx\.data"):
        convert(shutil.copy(shared_data / "onnx" / "torch_default.onnx", tmp_path), normal(100, 24))


@pytest.mark.parametrize("operator", sorted(onnx_trace.CURVES))
def test_other_activations_become_tables(chain, operator):
    curve = ("Clip", 0.0, 1.5) if operator == "Clip" else (operator,)
    path = chain(*dense(12, 16), ("Mul", 3.0), curve, *dense(16, 9), curve, *dense(9, 5))
    assert (
        np.mean(
            int8_choices(path, normal(500, 12), normal(400, 12)) == runtime_choices(path, normal(400, 12))
        )
        >= 0.97
    )


ML = {"domain": "ai.onnx.ml"}
SPELLINGS = {
    "float64": (MLP, {"dtype": np.float64}),
    "a fixed batch": ([("Reshape", [8, -1]), *MLP], {"shape": (8, 3, 4)}),
    "scaling": ([("Sub", normal(12), "."), ("Div", 2 + normal(12) ** 2), ("Neg",), *MLP], {}),
    "gemm": ([("Gemm", normal(5, 12), normal(5), {"transB": 1, "alpha": 0.5, "beta": 2.0})], {}),
    "gemm with no bias": ([("Gemm", normal(12, 5))], {}),
    "dropout and log-softmax": ([("Dropout",), *MLP, ("LogSoftmax",)], {}),
    "a saturating sigmoid": ([*MLP, ("Mul", 3.0), ("Sigmoid",)], {}),
    "silu": ([*dense(12, 16), ("Sigmoid",), ("Mul", "v1"), *dense(16, 5)], {}),
    "picking and permuting": (
        [("Transpose", {"perm": [0, 2, 1]}), ("Flatten",), *MLP, ("Gather", [4, 0, 2], {"axis": 1})],
        {"shape": (2, 3, 4)},
    ),
    "a last relu": ([*MLP, ("Relu",)], {}),
    "dead units": ([*dense(12, 16), ("Mul", np.arange(16.0) % 2), ("Relu",), *dense(16, 5)], {}),
    "two classes, as scikit-learn has them": (
        [
            *dense(12, 1),
            ("Sigmoid",),
            ("Sub", 1.0, "."),
            ("Concat", "v2", {"axis": 1}),
            ("ArgMax", {"axis": 1}),
        ],
        {},
    ),
    "labels": (
        [*MLP, ("ArgMax", {"axis": 1}), ("ArrayFeatureExtractor", np.array(list("vwxyz"), object), ".", ML)],
        {},
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_the_ways_that_exporters_spell_an_mlp(chain, name):
    steps, options = SPELLINGS[name]
    path, samples = chain(*steps, **options), normal(400, 12)
    assert np.mean(int8_choices(path, normal(500, 12), samples) == runtime_choices(path, samples)) >= 0.97


def test_a_float64_zip_map_which_onnxruntime_refuses_is_read(chain):
    samples, zip_map = normal(400, 12), ("ZipMap", {"classlabels_int64s": list(range(5)), **ML})
    wanted = runtime_choices(chain(*MLP, dtype=np.float64), samples)
    path = chain(*MLP, ("Softmax",), zip_map, dtype=np.float64)
    assert np.mean(int8_choices(path, normal(500, 12), samples) == wanted) >= 0.97


def test_one_probability_makes_two_classes(chain):
    path, samples = chain(*dense(12, 16), ("Relu",), *dense(16, 1), ("Sigmoid",)), normal(400, 12)
    assert (
        np.mean(int8_choices(path, normal(500, 12), samples) == (runtime_choices(path, samples) > 0.5))
        >= 0.97
    )


def test_features_of_unlike_units_and_offsets_lose_nothing(chain):
    spread, centre = np.geomspace(1e-9, 1e6, 12), np.geomspace(1e-9, 1e6, 12) * normal(12) * 100
    path = chain(("Sub", centre), ("Div", spread), *MLP)
    calibration, samples = centre + spread * normal(500, 12), centre + spread * normal(400, 12)
    assert np.mean(int8_choices(path, calibration, samples) == runtime_choices(path, samples)) >= 0.97


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([*dense(12, 12), ("Relu",), ("Add", "x")], "Add .* joins two branches"),
        ([("LayerNormalization", np.ones(12)), *MLP], "operator LayerNormalization"),
        ([*MLP, ("Softmax",), *dense(5, 3)], "MatMul .* after the scores"),
        ([*MLP, ("Softmax", {"axis": 0})], "Softmax .* axis"),
        ([("Cast", {"to": TensorProto.INT32}), ("Cast", {"to": TensorProto.FLOAT}), *MLP], "operator Cast"),
        ([("Reshape", [-1, 3, 4]), *dense(4, 2)], "MatMul .* whole sample"),
        (dense(12, 1), "one number"),
        ([*MLP, ("Mul", np.nan)], "not finite"),
        ([*dense(12, 1100), ("Relu",), *dense(1100, 2)], "1,100 inputs"),
        ([*dense(12, 800), ("Relu",), *dense(800, 800), ("Relu",), *dense(800, 2)], "narrower layers"),
    ],
)
def test_what_is_no_mlp_for_a_board_is_refused_with_the_cause(chain, steps, cause):
    with pytest.raises(InputError, match=cause):
        convert(chain(*steps), normal(100, 12))


def test_a_misreading_is_caught_by_onnxruntime(chain, monkeypatch):
    monkeypatch.setattr(onnx_trace, "_UNCHANGED", {"Abs"})
    with pytest.raises(InputError, match="does not give what onnxruntime gives"):
        convert(chain(("Abs",), *MLP), normal(100, 12))


def test_a_model_that_quantisation_ruins_is_refused(chain):
    # The classes differ by a ten-thousandth of what they share.
    path = chain(("MatMul", normal(12, 1) + 1e-4 * normal(12, 5)))
    with pytest.raises(InputError, match="quantisation ruins it"):
        convert(path, normal(500, 12))


@pytest.mark.parametrize(
    ("calibration", "cause"),
    [
        (None, "--calibration"),
        (normal(100, 11), "n × 12 features, not 100 × 11"),
        (normal(12, 100), "not 12 × 100"),
        (normal(3, 12), "at least 16"),
        (np.zeros((100, 12)), "unlike samples"),
        (np.full((100, 12), np.nan), "not finite"),
        (normal(100, 12) * 1j, "real numbers"),
    ],
)
def test_unusable_calibration_is_refused_with_the_cause(chain, calibration, cause):
    with pytest.raises(InputError, match=cause):
        convert(chain(*MLP), calibration)


def test_damaged_files_are_refused_or_read_but_never_crash(chain):
    path, rng, refused = chain(*MLP, ("Softmax",)), np.random.default_rng(0), 0
    sound = path.read_bytes()
    for _ in range(300):
        content = bytearray(sound[: rng.choice([len(sound)] * 9 + [rng.integers(1, len(sound))])])
        content[rng.integers(-60, 220) % len(content)] = rng.integers(256)
        path.write_bytes(content)
        try:
            convert(path, normal(20, 12), min_agreement=0)
        except InputError:
            refused += 1
    assert refused > 100


def test_features_come_from_npy_npz_or_one_bare_sample(tmp_path):
    samples = normal(5, 12).astype(np.float32)
    np.save(tmp_path / "a.npy", np.asfortranarray(samples.astype(">f8")))
    np.savez(tmp_path / "a.npz", features=samples, power=samples[:, :2])
    for source in (tmp_path / "a.npy", tmp_path / "a.npz", samples.reshape(5, 3, 4)):
        assert np.array_equal(load_features(source, 12), samples)
    assert np.array_equal(load_features(samples[0], 12), samples[:1])
