"""`import risfleet`, as a notebook uses it."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import risfleet
from risfleet.radio.channel import draw_channels
from risfleet.support.code_digest import code_digest
from risfleet.support.user_code import as_reference, load_callable

EXAMPLES = Path(__file__).parents[1] / "examples"
COARSE_TO_FINE = f"{EXAMPLES / 'own_strategy.py'}:CoarseToFine"
SMALL = """
radio = { frequency_hz = 5e9, receiver_azimuth_deg = [-40.0, 40.0] }
codebook = { azimuths = 32, azimuth_deg = [-40.0, 40.0] }
observation = { probes = 6, checks = 2, search_passes = 1 }
training = { rounds = 20, evaluations = 2 }
fine_tuning = { rounds = 0 }
alone = { rounds = 0 }

[[site]]
name = "$lab$ _"
surface = { rows = 4, columns = 8, pitch_wavelengths = 0.5, bits = 2 }
train_samples = 300
test_samples = 200
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    class Blind(risfleet.Strategy):
        def __init__(self, site, pattern):
            super().__init__(site)
            self.pattern = pattern

        def run(self, receivers):
            yield np.where(np.arange(receivers) % 2, 0, risfleet.NOTHING)
            return self.pattern

    def weaker(*arguments):
        drawn = draw_channels(*arguments)
        return risfleet.Channels(drawn.h, 0.9 * drawn.g)

    folder = tmp_path_factory.mktemp("api")
    (folder / "small.toml").write_text(SMALL)
    scenario = risfleet.load_scenario(folder / "small.toml", {"radio.channel": weaker})
    strategies = [COARSE_TO_FINE, partial(Blind, pattern=3), "greedy"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RISFLEET_START_METHOD", "spawn")
        return scenario, risfleet.run(scenario, folder / "run", strategies=strategies)


def test_every_public_name_is_there():
    assert all(callable(getattr(risfleet, name)) for name in risfleet.__all__ if name != "NOTHING")
    assert risfleet.__version__[0].isdigit()


def test_own_strategies_stand_beside_the_baselines_with_every_reading_counted(finished):
    baselines = finished[1]["sites"][0]["baselines"]
    assert baselines["CoarseToFine"]["readings"] == 4 + 9
    assert baselines["CoarseToFine"]["loss_db"] < baselines["Blind"]["loss_db"] / 5
    assert (baselines["Blind"]["readings"], baselines["Blind"]["most_readings"]) == (0.5, 1)
    assert baselines["greedy"]["readings"] == 1 + 3 * (8 + 32)


def test_a_loaded_run_gives_flat_records_and_figures(finished, tmp_path):
    run = risfleet.load_run(finished[1].path)
    assert run.summary == json.loads((run.path / "summary.json").read_text())
    assert [point["round"] for point in run.curves] == [10, 20]
    assert all(np.isscalar(value) for record in run.curves + run.scores for value in record.values())
    figure = run.figures()["Test loss"]
    assert list(figure.axes[0].lines[0].get_ydata()) == [point["loss_db"] for point in run.curves]
    figure.savefig(tmp_path / "loss.png")
    with pytest.raises(risfleet.InputError, match="holds no finished run"):
        risfleet.load_run(tmp_path)


def test_evaluate_gives_the_figures_of_the_run(finished):
    scenario, run = finished
    (site,) = run["sites"]
    figures = risfleet.evaluate(run.model(site["name"]), scenario, strategies=[COARSE_TO_FINE])
    assert figures["loss_db"] == site["loss_db"]
    assert figures["baselines"].items() <= site["baselines"].items()
    with pytest.raises(risfleet.InputError, match="pattern 0 aims at"):
        risfleet.evaluate(run.model(), scenario, changes={"codebook.azimuth_deg": [-30, 30]})


def test_the_evaluate_command(finished, risfleet):
    run = finished[1]
    arguments = "evaluate", run.model_path(), run.path.parent / "small.toml"
    assert "nearest" in risfleet(*arguments).stdout
    shown = json.loads(risfleet(*arguments, f"--set=evaluation.strategies={COARSE_TO_FINE}", "--json").stdout)
    assert (shown["readings"], shown["baselines"]["CoarseToFine"]["readings"]) == (8, 13)


def test_the_notebook_example_runs_where_workers_are_spawned(tmp_path):
    environment = os.environ | {"RISFLEET_START_METHOD": "spawn", "MPLBACKEND": "agg"}
    (tmp_path / "small.toml").write_text(SMALL)
    script = (
        (EXAMPLES / "notebook.py").read_text().replace("four-surfaces", "small.toml").replace("=50", "=4")
    )
    (tmp_path / "notebook.py").write_text(script)
    subprocess.run([sys.executable, "notebook.py"], cwd=tmp_path, env=environment, check=True)
    assert {path.name for path in tmp_path.glob("*.png")} == {"accuracy.png", "comparison.png"}
    results = json.loads(next(tmp_path.glob("runs/*/comparison.json")).read_text())["results"]
    assert [(row["algorithm"], row["failed"]) for row in results][1:] == [("fgdra-smooth", 0), ("Greedy", 0)]


def test_a_name_in_the_running_script_travels_as_an_object(monkeypatch):
    monkeypatch.setattr(sys.modules["__main__"], "Mine", risfleet.Algorithm, raising=False)
    scenario = risfleet.load_scenario(changes={"training.algorithm": "__main__:Mine"})
    assert scenario.training.algorithm.target is risfleet.Algorithm


def test_a_users_file_runs_once_until_it_is_edited(tmp_path):
    path = tmp_path / "lab.py"
    path.write_text("shared = []\ndef move(): shared.append(1)\ndef read(): return len(shared)")
    load_callable(f"{path}:move")()
    assert load_callable(f"{path}:read")() == 1
    path.write_text("def read(): return 7")
    assert load_callable(f"{path}:read")() == 7


def test_passed_code_is_known_by_its_content():
    def digest(value):
        class Mine:
            power = value

        return code_digest(as_reference(Mine))

    assert digest(1) == digest(1) != digest(2)
