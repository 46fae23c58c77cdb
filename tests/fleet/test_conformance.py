import sys
from xml.etree import ElementTree

import msgpack
import numpy as np
import pytest

from risfleet.fleet.conformance.controller import check_controller
from risfleet.fleet.conformance.server import check_server
from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.hosts.remote_site import take_part
from risfleet.fleet.hosts.serve import serve
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps import links, reply_checks
from risfleet.ps.keys import make_keys

from ..ps import plain_controller
from ..ps.plain_controller import PlainController
from .live_fleet import PATIENCE_S, SMALL, Processes, free_url, host, in_background, scenario_file

CHANGES = SMALL | {"training.rounds": 50}


@pytest.fixture(scope="module")
def scenario():
    return load_scenario("four-surfaces", CHANGES)


@pytest.fixture(scope="module")
def samples(scenario):
    """Training and test samples of site `full`."""
    other = load_scenario("four-surfaces", CHANGES | {"seed": 1, "site.test_samples": 300})
    return site_dataset(other, "full"), site_dataset(scenario, "full")


def failed(results):
    return [result.name for result in results if result.outcome == "failed"]


def test_a_controller_written_to_the_page_trains_with_the_fleet(tmp_path, scenario, samples):
    url, files = free_url(), [tmp_path / "train.npz", tmp_path / "test.npz"]
    for file, arrays in zip(files, samples, strict=True):
        np.savez(file, **arrays)
    host(scenario, scenario.names[:3], url)
    with Processes() as processes:
        plain = processes.start(url, "full", *files, command=[sys.executable, plain_controller.__file__])
        summary = serve(scenario, url, tmp_path / "run", keys=None)
        assert plain.wait(PATIENCE_S) == 0
    assert summary["missing_sites"] == []
    assert (
        summary["sites"][3]["accuracy"] > run_in_memory(scenario).sites[3].global_score.accuracy - 0.1 > 0.5
    )


@pytest.mark.parametrize("observation", ["channel", "probes"])
def test_our_controller_conforms(tmp_path, observation):
    scenario = load_scenario("four-surfaces", CHANGES | {"observation.kind": observation})
    make_keys(tmp_path, scenario.names)
    controller = in_background(take_part, scenario, "full", url := free_url(), keys=tmp_path)
    outcomes = {result.name: result.outcome for result in check_controller(url, keys=tmp_path)}
    assert outcomes.pop("survey") == ("passed" if observation == "probes" else "skipped")
    assert set(outcomes.values()) == {"passed"}
    controller.result(PATIENCE_S)


class Ascends(PlainController):
    def descend(self, weights, rng, step):
        return super().descend(weights, rng, -step / 100)


class PutsBiasesFirst(PlainController):
    def layers(self, weights):
        return [layer[::-1] for layer in super().layers(weights)]


class Unseeded(PlainController):
    draws = np.random.default_rng(0)

    def rng(self, request):
        return self.draws


class BigEndian(PlainController):
    def train(self, request):
        reply = super().train(request)
        return reply | {"weights": plain_controller.vector(reply["weights"]).byteswap().tobytes()}


class Boasts(PlainController):
    def evaluate(self, request):
        return {"kind": "evaluation", "score": {"accuracy": 1}}


class KeepsItsDual(PlainController):
    def train(self, request):
        return super().train(request | {"dual_step": 0})


class Counts32Bits(PlainController):
    def replies(self, payload):
        replies = super().replies(payload)
        return replies and [
            msgpack.packb([1, n % 2**32, body]) for _, n, body in map(msgpack.unpackb, replies)
        ]


class DiesOfJunk(PlainController):
    def replies(self, payload):
        msgpack.unpackb(payload)
        return super().replies(payload)


@pytest.mark.parametrize(
    ("kind", "check"),
    [
        (PlainController, None),
        (Ascends, "learning"),
        (PutsBiasesFirst, "gradient"),
        (Unseeded, "repeatable"),
        (BigEndian, "update"),
        (Boasts, "evaluate"),
        (KeepsItsDual, "dual"),
        (Counts32Bits, "learning"),
        (DiesOfJunk, "malformed-requests"),
    ],
)
def test_a_broken_controller_fails_the_check_for_its_fault(samples, kind, check):
    results = check_controller(
        "tcp://127.0.0.1:*", on_listening=lambda url: in_background(kind("full", *samples).run, url, 10)
    )
    assert check in failed(results) if check else not failed(results)


def test_our_server_conforms_and_the_command_writes_junit(tmp_path, scenario, risfleet):
    make_keys(keys := tmp_path / "keys", scenario.names)
    server = in_background(serve, scenario, url := free_url(), tmp_path / "run", keys=keys)
    path = scenario_file(scenario, tmp_path / "s.toml")
    risfleet("conformance", "server", path, "--connect", url, "--keys", keys, "--junit", "out.xml")
    totals = ElementTree.parse(tmp_path / "out.xml").getroot().attrib
    assert (totals["tests"], totals["failures"], totals["skipped"]) == ("16", "0", "0")
    assert server.result(PATIENCE_S)["rounds"] == 50


def believes_any_exchange(self, link, payload, take=links.Links._take):
    version, _, body = msgpack.unpackb(payload)
    take(self, link, msgpack.packb([version, link.owed[0] if link.owed else 0, body]))


@pytest.mark.parametrize(
    ("fault", "check"),
    [
        ((reply_checks, "MAX_CHANGE", 1e30), "absurd-size"),
        ((reply_checks, "problem", lambda *_: None), "not-finite"),
        ((links.Links, "_take", believes_any_exchange), "stale-reply"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_broken_server_fails_the_check_for_its_fault(tmp_path, monkeypatch, fault, check):
    faults = {"faults.give_up_s": 1, "faults.silence_s": 2}
    scenario = load_scenario("four-surfaces", CHANGES | faults | {"training.evaluations": 0})
    monkeypatch.setattr(*fault)
    monkeypatch.setattr("risfleet.ps.screening.Screen.around", lambda _, training: training)
    server = in_background(serve, scenario, url := free_url(), tmp_path, keys=None)

    def end_at_failure(result):
        if result.outcome == "failed":
            raise LookupError(result.name)

    with pytest.raises(LookupError, match=check):
        check_server(scenario, url, on_result=end_at_failure)
    server.exception(PATIENCE_S)


def test_a_controller_that_never_comes_fails_the_command(tmp_path, risfleet):
    options = "--bind", "tcp://127.0.0.1:*", "--timeout-s", 0.1, "--junit", "out.xml"
    assert "the controller failed: knock" in risfleet("conformance", "controller", *options, status=1).stderr
    assert ElementTree.parse(tmp_path / "out.xml").getroot().get("failures") == "1"
