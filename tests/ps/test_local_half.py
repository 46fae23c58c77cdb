"""The controller's half of an algorithm: how the two ends agree on it, and what it works with."""

import threading
from pathlib import Path

import numpy as np
import pytest

from risfleet.controller.controller import Controller, open_data
from risfleet.fleet.in_memory import make_coordinator, run_in_memory
from risfleet.fleet.run import run
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.features import ChannelFeatures
from risfleet.ps.checkpoint import read_checkpoint
from risfleet.ps.fedavg import FedAvg
from risfleet.ps.fedprox import FedProx
from risfleet.ps.training import Observer
from risfleet.ps.wire import decode_request
from risfleet.support.errors import InputError

from .plain_controller import PlainController
from .test_coordinator import SMALL, Fleet

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_local_step.py"
SHARED_MOMENTUM = f"{EXAMPLE}:SharedMomentum"


def small(algorithm, **training):
    training = {f"training.{key}": value for key, value in training.items()}
    return load_scenario("four-surfaces", SMALL | {"training.algorithm": algorithm} | training)


def weights(algorithm, **training):
    return run_in_memory(small(algorithm, **training)).state.weights


def test_fedprox_fits_in_25_lines():
    assert len((Path(__file__).parents[2] / "ps" / "fedprox.py").read_bytes().splitlines()) <= 25


def test_with_no_pull_fedprox_takes_the_batches_and_steps_of_fedavg():
    np.testing.assert_allclose(weights("fedprox", proximal_weight=0), weights("fedavg"), atol=1e-5)


def test_the_torch_trainer_gives_the_same(torch):
    np.testing.assert_allclose(weights("scaffold", trainer="torch"), weights("scaffold"), atol=1e-4)


def test_an_own_network_keeps_its_running_statistics_and_frozen_weights(torch):
    from risfleet.models.torch_network import TorchNetwork
    from risfleet.ps import messages as m
    from risfleet.support.user_code import PassedCode

    def make(features, patterns):
        frozen = torch.nn.Linear(features, 4).requires_grad_(False)
        return torch.nn.Sequential(frozen, torch.nn.BatchNorm1d(4), torch.nn.Linear(4, patterns))

    scenario, network = small("scaffold", network=make), TorchNetwork(PassedCode.of(make), 16, 4)
    controller, count = Controller(scenario.sites()[0]), network.parameter_count
    shape = {"sizes": network.sizes, "layout": network.layout, "features": ChannelFeatures(align_phase=True)}
    controller.answer(m.Prepare(seed=0, local=scenario.training, algorithm="scaffold", **shape))
    sent = network.initial_weights(np.random.default_rng(0))
    correction = 100.0 * (np.arange(len(sent)) >= count)
    request = m.Train(round=1, weights=sent, step=0.1, vectors={"correction": correction})
    plain = controller.answer(request.made_plain()).weights
    assert (plain[:count] != sent[:count]).any()
    assert (plain[count:] != sent[count:]).any()
    np.testing.assert_allclose(controller.answer(request).weights, plain, atol=1e-5)


class Interrupts(Observer):
    def round_ended(self, report):
        if report.state.round == 3:
            raise InputError("interrupted")


@pytest.mark.parametrize(("algorithm", "bits"), [("scaffold", 4), (SHARED_MOMENTUM, 32)])
def test_a_resumed_run_is_byte_identical(warm_workers, algorithm, bits, tmp_path):
    scenario = small(algorithm, update_bits=bits, weighting="samples")
    with pytest.raises(InputError, match="interrupted"):
        run(scenario, tmp_path, processes=1, observer=Interrupts())
    assert 0 < read_checkpoint(tmp_path / "checkpoint.msgpack").round <= 3
    run(scenario, tmp_path, processes=1, resume=True)
    assert (tmp_path / "model.onnx").read_bytes() == run_in_memory(scenario).model


def test_an_object_reaches_spawned_controllers_only_if_they_need_it(tmp_path, monkeypatch):
    class Signs(FedAvg):
        @staticmethod
        def train_locally(site):
            for batch in site.batches():
                site.weights -= site.step / 10 * np.sign(site.gradient(batch))

    class Unpicklable(FedAvg):
        lock = threading.Lock()

    assert small(Unpicklable).sites()[0].algorithm is None
    monkeypatch.setenv("RISFLEET_START_METHOD", "spawn")
    run(small(Signs), tmp_path, processes=1)
    assert (tmp_path / "model.onnx").read_bytes() == run_in_memory(small(Signs)).model
    assert not np.allclose(weights(Signs), weights("fedavg"), atol=1e-3)


def stop_of_a_site_with(own, runs):
    fleet = Fleet({"training.algorithm": runs}, absent=["half"])
    controller = fleet.join("half", small(own))
    assert (2 in fleet.run().sites) == (controller.stop is None)
    return controller.stop and controller.stop.error


def test_a_controller_with_another_algorithm_is_told_so():
    assert "trains with fedprox, but this controller's training.algorithm is scaffold" in stop_of_a_site_with(
        "scaffold", "fedprox"
    )
    assert "training.algorithm is fedavg" in stop_of_a_site_with("fedavg", SHARED_MOMENTUM)


def test_a_controller_needs_the_same_file_but_only_for_a_half_of_its_own(tmp_path):
    copy, edited = tmp_path / "copy.py", tmp_path / "edited.py"
    copy.write_bytes(b"\r\n".join(EXAMPLE.read_bytes().splitlines()))
    edited.write_bytes(EXAMPLE.read_bytes().replace(b"weights -=", b"weights +="))
    assert stop_of_a_site_with(f"{copy}:SharedMomentum", SHARED_MOMENTUM) is None
    assert "differs" in stop_of_a_site_with(f"{edited}:SharedMomentum", SHARED_MOMENTUM)
    assert stop_of_a_site_with(f"{tmp_path / 'missing.py'}:Mine", "fedavg") is None


def sent_to_a_plain_controller(scenario):
    """One that was written from the first version of the protocol's page, and ignores unknown keys."""
    coordinator, sent = make_coordinator(scenario, Observer(), needs_everyone=False), []
    samples = open_data(scenario.site_named("half")).samples(ChannelFeatures(align_phase=True), "train")
    data = {"features": samples.features, "power": samples.targets(4, 0)}
    plain = PlainController("half", data, data)
    others = {site.name.encode(): Controller(site) for site in scenario.sites() if site.name != "half"}
    queue = [(peer, b"") for peer in (*others, b"half")]
    while queue:
        sender, message = queue.pop(0)
        for peer, request in coordinator.receive(sender, None, message, 0.0):
            if peer == b"half":
                sent.append(decode_request(request)[1])
            replies = plain.replies(request) if peer == b"half" else [others[peer].handle(request)]
            queue += [(peer, reply) for reply in replies or () if reply]
    assert coordinator.result
    return sent


def test_a_plain_controller_is_sent_nothing_new():
    sent = sent_to_a_plain_controller(small("fgdra-smooth", weighting="samples"))
    assert sent[-1].kind == "evaluate"
    keys = {key for request in sent for key in request.model_dump(exclude_none=True)}
    assert not keys & {"algorithm", "update_bits", "numbers", "vectors", "returns", "plain"}


@pytest.mark.parametrize(
    ("algorithm", "bits", "need"), [("fedprox", 32, "local steps of fedprox"), ("fedavg", 4, "of 4 bits")]
)
def test_a_plain_controller_is_told_what_it_lacks(algorithm, bits, need):
    sent = sent_to_a_plain_controller(small(algorithm, update_bits=bits))
    assert [request.kind for request in sent] == ["describe", "stop"]
    assert need in sent[-1].error


class TakesSelf(FedAvg):
    def train_locally(self, site): ...


class ReturnsWeights(FedAvg):
    train_locally = staticmethod(lambda site: site.weights)


class LacksANumber(FedAvg):
    train_locally = staticmethod(lambda site: site.numbers["mu"])


class HasNoHalf(FedAvg):
    run = FedProx.run


class ReturnsTooLittle(FedProx):
    def run(self, round):
        yield {0: round.train(numbers={"mu": 0}, returns={"counts": 4})}


@pytest.mark.parametrize(
    ("algorithm", "error"),
    [
        (TakesSelf, "must be a @staticmethod"),
        (ReturnsWeights, "must change site.weights"),
        (LacksANumber, "LacksANumber failed: KeyError: 'mu'"),
        (HasNoHalf, "are for `train_locally`, which it lacks"),
        (ReturnsTooLittle, "must return 'counts' with 4 values"),
    ],
)
def test_a_slip_gets_a_plain_error(algorithm, error):
    with pytest.raises(InputError, match=error):
        weights(algorithm)
