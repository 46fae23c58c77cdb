"""Models as other tools spell them, and a site's model with its mounting."""

import json

import numpy as np
import onnx
import pytest
import tomli_w
from onnx import numpy_helper

from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.hil.settings import BoardSettings
from risfleet.hil.surface import BoardSurface
from risfleet.models.conversion import convert
from risfleet.models.runtime import Classifier, open_session
from risfleet.support.errors import InputError

SAMPLES = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)


def agreement(path, samples):
    conversion, session = convert(path, samples), open_session(path)
    source = session.get_inputs()[0]
    wanted = [session.run(None, {source.name: x.reshape(1, *source.shape[1:])})[0].argmax() for x in samples]
    return np.mean(conversion.image.network.scores(conversion.notes.levels(samples)).argmax(axis=1) == wanted)


def written(folder, body, opset=13, shape="n,8", ir=8, w1=(8, 16)):
    header = f'<ir_version: {ir}, opset_import: ["": {opset}]>'
    model = onnx.parser.parse_model(f"{header} g (float[{shape}] x) => (float[n,4] y) {{ {body} }}")
    rng = np.random.default_rng(1)
    constants = {
        "w1": rng.normal(size=w1),
        "w2": rng.normal(size=(16, 4)),
        "root": 2**0.5,
        "one": 1,
        "half": 0.5,
    }
    constants |= {"step": 6 / 255, "fine": 0.004}
    arrays = {name: np.array(value, np.float32) for name, value in constants.items() if name in body}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in arrays.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


@pytest.mark.parametrize("case", ["conv-1x1", "qdq", "dynamic"])
def test_the_shared_cases(shared_data, case):
    samples = np.load(shared_data / "cases/clean/features.npy").astype(np.float32)
    assert agreement(shared_data / f"cases/onnx-{case}/model.onnx", samples) >= 0.98


@pytest.mark.parametrize(
    "activation",
    [
        "s = Div(a, root) e = Erf(s) p = Add(e, one) m = Mul(a, p) h = Mul(m, half)",
        "s = Div(a, root) e = Erf(s) p = Add(one, e) m = Mul(half, a) h = Mul(p, m)",
        "q = QuantizeLinear(a, step) h = DequantizeLinear(q, step)",
        "q = QuantizeLinear(a, fine) h = DequantizeLinear(q, fine)",
    ],
    ids=["GELU", "GELU reordered", "a range as Relu6", "a range that clips"],
)
def test_activations(tmp_path, activation):
    assert agreement(written(tmp_path, f"a = MatMul(x, w1) {activation} y = MatMul(h, w2)"), SAMPLES) >= 0.97


def test_only_a_convolution_that_does_not_slide_is_a_layer(tmp_path):
    body = "a = Conv(x, w1) b = Relu(a) h = Flatten(b) y = MatMul(h, w2)"
    assert agreement(written(tmp_path, body, shape="n,2,2,2", w1=(16, 2, 2, 2)), SAMPLES) >= 0.97
    with pytest.raises(InputError, match="Conv is not supported"):
        convert(written(tmp_path, body, shape="n,2,2,2", w1=(4, 2, 1, 1)), SAMPLES)


def test_new_opsets(tmp_path):
    body = "a = MatMul(x, w1) h = Relu(a) y = MatMul(h, w2)"
    newest = written(tmp_path, body, onnx.defs.onnx_opset_version(), ir=onnx.IR_VERSION)
    assert convert(newest, SAMPLES).agreement > 0.95
    with pytest.raises(InputError, match=r"its opset, 99, is newer than the \d+ .* export it with"):
        convert(written(tmp_path, body, 99), SAMPLES)


def test_each_board_gets_its_own_sites_model_as_mounted(risfleet, tmp_path, closing, make_device, serve):
    ports = [serve(make_device("python", closing(FlashFile()))).port for _ in range(3)]
    tiles = [{"port": ports[1], "rotation_deg": 180}, {"port": ports[2], "column": 2, "mirrored": True}]
    boards = {"turned": {"port": ports[0], "rotation_deg": 90}, "tiled": {"tiles": tiles}}
    sites = [
        {"name": name, "board": board | {"driver": "smp"}, "train_samples": 200, "test_samples": 20}
        | {"surface": {"rows": 4, "columns": 6, "pitch_wavelengths": 0.5, "bits": 2}}
        | {"transmitter_azimuth_deg": 20 * number}
        for number, (name, board) in enumerate(boards.items())
    ]
    tables = {"observation": {"kind": "probes", "probes": 3, "checks": 1, "search_passes": 1}}
    tables |= {"training": {"rounds": 3}, "fine_tuning": {"rounds": 2}, "alone": {"rounds": 0}}
    (tmp_path / "scenario.toml").write_text(tomli_w.dumps(tables | {"site": sites}))
    outcome = run_in_memory(load_scenario(tmp_path / "scenario.toml"))
    for number, name in enumerate(boards):
        (tmp_path / f"{name}.onnx").write_bytes(outcome.sites[number].model)

    def check(name):
        with BoardSurface(BoardSettings.parse(boards[name] | {"driver": "smp"}, name)) as surface:
            for board in surface.boards:
                board.set_stored_pattern(board.model(), 3)
            assert np.array_equal(
                surface.read_pattern(), Classifier.load(tmp_path / f"{name}.onnx").card.codebook[3]
            )

    risfleet("flash", "turned.onnx", "--port", ports[0], "--min-agreement=0")
    check("turned")
    report = json.loads(risfleet("flash", ".", "--min-agreement=0", "--json").stdout)
    assert [[board["uploaded_bytes"] > 0 for board in site["boards"]] for site in report["sites"]] == [
        [False],
        [True, True],
    ]
    check("tiled")
