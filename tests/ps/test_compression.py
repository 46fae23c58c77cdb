import numpy as np
import pytest

from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.compression import BLOCK, Packing, upload_bytes
from risfleet.ps.messages import Train, Update
from risfleet.support.errors import InputError

from .test_coordinator import Fleet


def request_and_update(length=300):
    rng = np.random.default_rng(0)
    sent, change, extra = rng.normal(size=(3, length)).astype(np.float32)
    change[::7] = change[BLOCK : 2 * BLOCK] = 0
    request = Train(round=1, weights=sent, step=0.1, snapshot_step=1, returns={"long": length, "short": 3})
    vectors = {"long": extra, "short": extra[:3]}
    return request, Update(weights=sent + change, snapshot=sent + change / 2, vectors=vectors)


@pytest.mark.parametrize("bits", range(2, 17))
def test_a_packed_update_is_within_one_level_and_as_long_as_it_is_charged(bits):
    (request, update), packing = request_and_update(), Packing(bits, 291)
    packed = packing.pack(request, update, np.random.default_rng(1))
    assert sum(map(len, [packed.weights, packed.snapshot, *packed.vectors.values()])) == upload_bytes(
        request, packing
    )
    got, change = packing.unpack(request, packed), update.weights - request.weights
    level = abs(change).max() / (2 ** (bits - 1) - 1) + 1e-6
    assert abs(got.weights - update.weights).max() <= level
    assert abs(got.snapshot - update.snapshot).max() <= level / 2 + 1e-6
    assert abs(got.vectors["long"] - update.vectors["long"]).max() <= 2 * level
    exact = (change == 0) | (np.arange(300) >= 291)
    assert np.array_equal(got.weights[exact], update.weights[exact])
    assert np.array_equal(got.vectors["short"], update.vectors["short"])


def test_rounding_has_no_bias():
    (request, update), packing, rng = request_and_update(), Packing(2, 300), np.random.default_rng(1)
    draws = [packing.unpack(request, packing.pack(request, update, rng)).weights for _ in range(1000)]
    assert abs(draws[0] - update.weights).max() > 1
    assert abs(np.mean(draws, axis=0) - update.weights).max() < 0.2


def test_the_bytes_are_those_of_the_protocol_page():
    request = Train(round=1, weights=np.array([1, -1, 0, 0]), step=0.5)
    update = Update(weights=request.weights + np.array([0.875, -0.875, 0.25, 0]))
    assert Packing(4, 4).pack(request, update, np.random.default_rng(0)).weights.hex() == "0000603f0e79"


def test_four_bits_send_a_seventh_of_the_bytes_up_and_as_many_down():
    usual = {"site.surface.rows": 10, "site.surface.columns": 10, "training.hidden": [64, 32]}
    whole, packed = (Fleet(usual | {"training.update_bits": bits}).run().state for bits in (32, 4))
    assert whole.bytes_up / packed.bytes_up > 7.4
    assert whole.bytes_down == packed.bytes_down


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda packed: packed.model_copy(update={"weights": packed.weights[:-1]}), "where 4 bits take"),
        (lambda packed: packed.model_copy(update={"weights": b"\xff" * len(packed.weights)}), "not finite"),
        (lambda packed: packed.model_copy(update={"vectors": {"x": bytes(4)}}), "were asked for"),
        (lambda packed: Update(weights=np.zeros(3)), "not packed"),
    ],
)
def test_a_badly_packed_update_is_refused(spoil, problem, caplog):
    fleet = Fleet({"training.update_bits": 4})
    controller = fleet.controllers[fleet.peers["half"]]
    answer = controller.answer
    controller.answer = lambda request: (spoil if request.kind == "train" else lambda x: x)(answer(request))
    assert sorted(fleet.run().sites) == [0, 1, 3]
    assert problem in caplog.text


@pytest.mark.parametrize("bits", [1, 17, 64])
def test_bits_that_cannot_be_packed_are_refused(bits):
    with pytest.raises(InputError, match="update_bits: should be from 2 to 16, or 32"):
        load_scenario("four-surfaces", {"training.update_bits": bits})
