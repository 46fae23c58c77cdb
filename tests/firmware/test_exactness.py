"""The reference graph, the Python board and the C core give the same bits."""

import numpy as np
import onnx
import pytest

from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.qemu_board import QemuBoard, mps2_options
from risfleet.hil.smp_protocol import Command
from risfleet.models.image import Image
from risfleet.models.integer import LEVEL_MAX, MAX_GUESSES, Ranking
from risfleet.models.reference_graph import reference_graph, reference_scores

NETWORKS = [
    ((400, 64, 32, 4), {}),
    ((16, 128, 64, 256), {}),
    ((23, 33, 17, 7), {"tables": [1]}),
    ((1, 1, 2), {}),
    ((5, 3), {}),
    ((31, 35, 2, 63, 9, 18), {"tables": [0, 2, 3]}),
    ((37, 29, 11), {"extreme": True, "tables": [0]}),
    ((1024, 6, 5), {"extreme": True}),
    ((1021, 3), {"extreme": True}),
    ((6, 1024, 13, 3), {}),
]


def inputs_for(width, samples, rng):
    """Values of every size, then rows at and beyond the limits."""
    inputs = rng.normal(size=(samples, width)) * np.geomspace(1, 8000, samples)[:, None]
    inputs[-7:-5] = rng.choice([-LEVEL_MAX, LEVEL_MAX], width), rng.choice([-32768, 32767], width)
    inputs[-5:] = np.array([0, LEVEL_MAX, -LEVEL_MAX, 32767, -32768])[:, None]
    return inputs.clip(-32768, 32767).astype("<i2")


def assert_exact(client, image, samples):
    """Half of the samples go in as features, and half as probe readings."""
    model, rng = client.install(image.encode()), np.random.default_rng(1)
    for command in (Command.INFER, Command.DECIDE):
        inputs = inputs_for(image.network.sizes[0], samples // 2, rng)
        expected = reference_scores(image.network, inputs, from_readings=command is Command.DECIDE)
        assert len(np.unique(expected, axis=0)) > 1 or image.network.sizes[0] == 1
        for sample, scores in zip(inputs, expected, strict=True):
            reply = client.ask(command, id=model, x=sample.tobytes(), top=MAX_GUESSES)
            assert Ranking(*reply.values()) == Ranking.of(scores, MAX_GUESSES)
    assert client.ask(Command.READ_PATTERN)["states"] == image.pattern(expected[-1].argmax())


@pytest.mark.parametrize(("kind", "samples"), [("python", 1000), ("c", 1000), ("qemu", 18)])
@pytest.mark.parametrize(("sizes", "options"), NETWORKS)
def test_boards_match_the_reference_graph(connect, random_image, kind, samples, sizes, options):
    assert_exact(connect(kind), random_image(sizes, **options), samples)


def test_the_portable_kernel_matches_when_built_for_a_cortex_m0(build_for_qemu, client_type, random_image):
    firmware = build_for_qemu("mps2-an386", cpu="cortex-m0plus")
    with FlashFile() as flash, QemuBoard(firmware, mps2_options(flash)) as board:
        assert_exact(client_type(board), random_image((37, 29, 11), extreme=True), 20)


def test_the_reference_graph_is_valid_and_holds_only_integers(random_image):
    graph = reference_graph(random_image((9, 6, 5, 3), tables=[0]).network, from_readings=True)
    model = onnx.shape_inference.infer_shapes(onnx.load_from_string(graph), strict_mode=True)
    onnx.checker.check_model(model)
    assert {value.type.tensor_type.elem_type for value in model.graph.value_info} == {onnx.TensorProto.INT64}


def test_the_digest_changes_with_any_one_score():
    scores = np.random.default_rng(0).integers(-(2**30), 2**30, 300)
    changed = scores + np.eye(300, dtype=int)
    assert len({Ranking.of(row, 1).digest for row in [scores, *changed]}) == 301


@pytest.mark.parametrize(("sizes", "options"), NETWORKS)
def test_an_image_decodes_to_what_was_encoded(random_image, sizes, options):
    content = random_image(sizes, **options).encode()
    assert Image.decode(content).encode() == content
