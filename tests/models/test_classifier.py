import numpy as np
import onnx
import pytest

from risfleet.models.card import ModelCard
from risfleet.models.export import export_onnx, read_export
from risfleet.models.features import ChannelFeatures, GivenFeatures, ProbeFeatures
from risfleet.models.mlp import Mlp
from risfleet.models.network import make_trainer
from risfleet.models.runtime import Classifier
from risfleet.models.training import Examples, Schedule
from risfleet.support.errors import InputError
from risfleet.support.probe import Probe

CARD = ModelCard(features=GivenFeatures(), pattern_names=("a", "b", "c", "d"))


def problem(sizes, steps=10, jitter=0.0):
    rng, network = np.random.default_rng(0), Mlp(sizes)
    examples = Examples(rng.normal(size=(200, sizes[0])), rng.dirichlet(np.ones(sizes[-1]), 200))
    weights = network.initial_weights(rng) + rng.normal(0, 0.01, network.weight_count).astype(np.float32)
    return network, weights, examples.draw(rng, steps, 50, jitter)


@pytest.mark.parametrize("sizes", [(400, 64, 32, 4), (5, 3), (7, 9, 2, 6, 3), (6, 8, 100)])
def test_the_two_trainers_agree(sizes, torch):
    network, weights, batches = problem(sizes, jitter=0.1)
    ours, theirs = make_trainer("numpy", network), make_trainer("torch", network)
    change = ours.descend(weights, batches, 0.1) - weights
    assert abs(change).max() > 0.01
    np.testing.assert_allclose(change, theirs.descend(weights, batches, 0.1) - weights, atol=1e-5)
    assert ours.loss(weights, batches) == pytest.approx(theirs.loss(weights, batches), rel=1e-5)


def test_a_step_follows_the_slope_of_the_loss():
    network, weights, batches = problem((3, 4, 2), steps=1)
    trainer = make_trainer("numpy", network)
    nudges = 1e-3 * np.eye(len(weights), dtype=np.float32)
    slopes = [
        (trainer.loss(weights + n, batches) - trainer.loss(weights - n, batches)) / 2e-3 for n in nudges
    ]
    np.testing.assert_allclose(weights - trainer.descend(weights, batches, 1.0), slopes, atol=2e-3)


def test_an_export_is_valid_computes_the_network_and_reads_back(tmp_path):
    network, weights, _ = problem((6, 5, 4))
    (path := tmp_path / "m.onnx").write_bytes(export_onnx(network, weights, CARD))
    onnx.checker.check_model(path, full_check=True)
    features = np.random.default_rng(1).normal(size=(9, 6))
    model = Classifier.load(path)
    np.testing.assert_allclose(model.scores(features), network.activations(weights, features)[-1], atol=1e-5)
    np.testing.assert_equal(read_export(path), (network, weights, CARD))
    with pytest.raises(InputError, match="n × 6 features"):
        model.scores(features.T)


def test_a_model_from_a_later_format_is_refused():
    network, weights, _ = problem((6, 4))
    with pytest.raises(InputError, match="newer risfleet"):
        Classifier(export_onnx(network, weights, CARD).replace(b'"format":1', b'"format":2'))


def test_scaling_folds_into_the_first_layer():
    network, weights, _ = problem((3, 5, 2))
    x, gains, shifts = np.array([[1.0, -2, 3]]), np.array([2, 0.5, -1]), np.array([1.0, 0, -4])
    folded = network.activations(network.with_scaled_inputs(weights, gains, shifts), x)[-1]
    np.testing.assert_allclose(folded, network.activations(weights, gains * x + shifts)[-1], atol=1e-5)


def test_channel_features_have_unit_power_and_may_ignore_a_common_phase():
    h, g = 1e-12 * np.random.default_rng(0).normal(size=(2, 3, 8, 2)).view(complex)[..., 0]
    plain, aligned = ChannelFeatures(align_phase=False), ChannelFeatures(align_phase=True)
    scaled = [vector / np.sqrt(np.mean(abs(vector) ** 2, axis=1, keepdims=True) / 2) for vector in (h, g)]
    expected = np.hstack([part for vector in scaled for part in (vector.real, vector.imag)])
    np.testing.assert_allclose(plain.make(h, g, 4), expected, atol=1e-6)
    np.testing.assert_allclose(aligned.make(h * 3j, g * np.exp(1j), 4), aligned.make(h, g, 4), atol=1e-6)


def test_probe_features_are_amplitudes_below_the_strongest_with_a_floor():
    features = ProbeFeatures(
        probes=tuple(map(Probe.single, range(3))), checks=0, floor_db=40, scale=4, offset=0.5
    )
    np.testing.assert_allclose(features.make(np.array([[-50.0, -70, -150]])), [[2, -1.6, -1.96]], rtol=1e-6)


def test_the_schedule_decays_and_carries_momentum():
    schedule = Schedule(rounds=4, step=0.2, decay="cosine", momentum=0.5, jitter=0)
    assert [schedule.step_at(number) for number in (1, 3)] == pytest.approx([0.2, 0.1])
    weights, velocity = schedule.advance(np.array([1.0]), np.array([4.0]), np.array([2.0]))
    assert (weights, velocity) == ([3.5], [3.0])
