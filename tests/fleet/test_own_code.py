import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from risfleet.controller.controller import Controller
from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.overrides import parse_assignments
from risfleet.fleet.run import run
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.studies.comparison import plan_comparison
from risfleet.fleet.summary import summarise
from risfleet.models.network import make_network
from risfleet.models.runtime import Classifier
from risfleet.ps.training import Observer
from risfleet.ps.wire import encode
from risfleet.support.errors import InputError

pytestmark = pytest.mark.usefixtures("torch", "warm_workers")
EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {
    "training.rounds": 12,
    "training.evaluations": 0,
    "site.train_samples": 300,
    "site.test_samples": 100,
}
TINY = SMALL | {"training.rounds": 4, "site.surface.rows": 2, "site.surface.columns": 3}
HEADER = """import numpy as np
from risfleet.ps.algorithm import Algorithm, average
from risfleet.radio.channel import Channels
"""
NORMALISED = """from torch import nn
def own(features, patterns):
    frozen = nn.Linear(features, 16).requires_grad_(False)
    nn.init.eye_(frozen.weight).mul_(0.4)
    return nn.Sequential(frozen, nn.BatchNorm1d(16, momentum=None), nn.Dropout(0.2), nn.Linear(16, patterns))
"""


@pytest.fixture
def code(tmp_path):
    """Saves source that defines `own`, and returns its reference."""

    def save(source, file="mine.py"):
        (tmp_path / file).write_text(HEADER + source)
        return f"{tmp_path / file}:own"

    return save


def trained(changes, scenario="four-surfaces"):
    return run_in_memory(load_scenario(scenario, changes))


@pytest.mark.parametrize("part", ["algorithm", "channel", "features", "network"])
def test_each_examples_command_learns_and_changes_the_result(part, monkeypatch):
    example = EXAMPLES / f"own_{part}.py"
    monkeypatch.chdir(EXAMPLES.parent)
    command = re.search("risfleet run (.*)", example.read_text())[1]
    words = shlex.split(command.replace("--algorithm ", "--set training.algorithm="))
    own, plain = trained(SMALL | parse_assignments(words[1::2])), trained(SMALL)
    assert np.mean([site.evaluation.score.accuracy for site in own.sites.values()]) > 0.55
    assert not np.array_equal(own.state.weights, plain.state.weights)


def test_the_example_scenario_gives_the_same_models_over_sockets_as_in_memory(tmp_path):
    run(load_scenario(EXAMPLES / "own_parts.toml", SMALL), tmp_path / "out", processes=1)
    summary = json.loads((tmp_path / "out" / "summary.json").read_bytes())
    assert summary["algorithm"] == "own_algorithm.py:LossWeighted"
    again = load_scenario(tmp_path / "out" / "scenario.toml")
    outcome = run_in_memory(again)
    assert summarise(again, outcome)["sites"] == summary["sites"]
    assert outcome.model == (tmp_path / "out" / "model.onnx").read_bytes()

    # The file alone, on unscaled features, scores as reported, and holds no path to code.
    model, test = tmp_path / "out" / "sites" / "wide.onnx", site_dataset(again, "wide")
    choices = Classifier.load(model).scores(test["features"]).argmax(axis=1)
    assert np.mean(choices == test["power"].argmax(axis=1)) == summary["sites"][1]["accuracy"] > 0.5
    assert b".py" not in model.read_bytes() + (tmp_path / "out" / "checkpoint.msgpack").read_bytes()


def test_the_large_example_is_within_the_limits():
    assert load_scenario(EXAMPLES / "large_surface.toml").site[0].surface.elements == 64 * 64


@pytest.fixture(scope="module")
def normalised(tmp_path_factory, torch):
    """The settings and the outcome of one round with that network."""
    (path := tmp_path_factory.mktemp("normalised") / "mine.py").write_text(NORMALISED)
    changes = TINY | {"training.network": f"{path}:own", "training.rounds": 1}
    return changes, trained(changes)


def test_running_statistics_travel_without_momentum_and_frozen_weights_stay(normalised):
    changes, end = normalised
    network = make_network(end.state.prepare.sizes, changes["training.network"])
    module = network.module_at(end.state.weights)
    np.testing.assert_allclose(module[0].weight, 0.4 * np.eye(16, 24), atol=1e-5)
    # Variances start at 1 and fall far in the first round, so momentum would carry them below 0.
    assert 0 < module[1].running_var.min() < module[1].running_var.max() < 0.3
    features = np.random.default_rng(0).standard_normal((5, 24), np.float32)
    expected = network.activations(end.state.weights, features)[-1]
    np.testing.assert_allclose(Classifier(end.model).scores(features), expected, atol=1e-4)


def test_an_own_network_is_fine_tuned_and_compared_with_the_baselines(code):
    changes = {"training.network": code(NORMALISED), "fine_tuning.rounds": 2, "alone.rounds": 2}
    changes |= {"observation.search_passes": 1, "observation.probes": 3}
    outcome = trained(TINY | changes | {"observation.kind": "probes"})
    assert "alone" in outcome.sites[0].evaluation.baselines
    features = np.ones((1, 3), np.float32)
    own, shared = (Classifier(model).scores(features) for model in (outcome.sites[0].model, outcome.model))
    assert not np.allclose(own, shared)


def test_an_own_algorithms_state_survives_a_resume(code, tmp_path):
    class Stop(Observer):
        def round_ended(self, report):
            raise KeyboardInterrupt

    source = """class own(Algorithm):
    def run(self, round):
        updates = yield dict.fromkeys(round.sites, round.train())
        self.state[list(updates)] *= 2
        self.state /= self.state.sum()
        return average([update.weights for update in updates.values()])
"""
    scenario = load_scenario("four-surfaces", TINY | {"training.algorithm": code(source)})
    with pytest.raises(KeyboardInterrupt):
        run(scenario, tmp_path / "out", processes=1, observer=Stop())
    resumed = run(scenario, tmp_path / "out", processes=1, resume=True)
    assert resumed["sites"] == summarise(scenario, run_in_memory(scenario))["sites"]


def test_a_comparison_takes_in_the_scenarios_own_algorithm_and_notices_an_edit(code):
    keys = []
    for source in ("own = 1", "own = 2"):
        own = plan_comparison("four-surfaces", algorithms=["fedavg", code(source)], seeds=1).cases
        assert [case.algorithm for case in own] == ["fedavg", "mine.py:own"]
        keys.append([case.trials[0].key for case in own])
    assert [first == second for first, second in zip(*keys, strict=True)] == [True, False]


def test_a_controller_runs_no_code_that_only_the_server_names(code, normalised):
    features = {"observation.features": code("own = lambda h, g, _: h.real"), "training.rounds": 0}
    for key, outcome in (
        ("training.network", normalised[1]),
        ("observation.features", trained(TINY | features)),
    ):
        assert b"mine.py" not in encode(1, outcome.state.prepare)
        with pytest.raises(InputError, match=f"its {key}"):
            Controller(load_scenario("four-surfaces", TINY).sites()[0]).answer(outcome.state.prepare)


RUN = "class own(Algorithm):\n    def run(self, round):\n        "
BRANCHING = """import torch
class own(torch.nn.Linear):
    def forward(self, x):
        return super().forward(x) * (1 if x.sum() > 0 else -1)
"""


@pytest.mark.parametrize(
    ("key", "source", "message"),
    [
        ("training.algorithm", "own = print", "must be a subclass"),
        ("training.algorithm", RUN + "yield {0: round.train()}; 1 / 0", "mine.py:own failed at line 6: Zero"),
        ("training.algorithm", RUN + "yield {9: round.train()}", "must yield"),
        ("training.algorithm", RUN + "yield {0: round.train()}", "must return 3,812 weights"),
        ("radio.channel", "own = lambda *_: 0", "must return"),
        ("radio.channel", "own = lambda *_: Channels(np.ones(6), np.ones(6))", r"h the shape \(300, 6\)"),
        ("observation.features", "own = lambda h, g, panel: h", "real numbers"),
        ("observation.features", "own = lambda h, g, panel: h.real * np.nan", "not finite"),
        ("observation.features", "def own(h): pass", "TypeError"),
        ("training.network", "import torch; own = lambda f, c: None", "must return a torch.nn.Module"),
        ("training.network", "import torch; own = lambda f, c: torch.nn.Linear(f, 9)", "3 × 4 scores"),
        ("training.network", BRANCHING, "torch cannot export mine.py:own"),
        ("training.network", BRANCHING.replace("x.sum() > 0", "len(x) < 5"), "fixes the batch size"),
        ("training.network", "import torch; import no_such_module", "no_such_module"),
    ],
)
def test_a_slip_in_users_code_gets_an_error_that_names_it(code, key, source, message):
    with pytest.raises(InputError, match=message):
        trained(TINY | {key: code(source)})


def test_a_channel_of_another_scale_needs_its_own_noise(code):
    unit = "own = lambda radio, panel, _, at, rng: Channels(*np.ones((2, len(at), 6), complex))"
    changes = TINY | {"radio.channel": code(unit), "observation.kind": "probes"}

    def first_channels(more):
        return next(
            Controller(load_scenario("four-surfaces", changes | more).sites()[0]).data.channels("train")
        )

    with pytest.raises(InputError, match=r"mine.py:own gives channels \+1\d\d dB from the built-in scale"):
        first_channels({})
    assert first_channels({"radio.reading_noise_db": 30}).g.shape == (300, 6)
