"""What users stored with an earlier release opens, whole. The files under formats/ must never be remade."""

import shutil
import tomllib
from pathlib import Path

import msgpack
import numpy as np
import pytest

from risfleet import evaluate, load_run
from risfleet.controller.fair_trial import TrainingMemory
from risfleet.controller.samples import Samples
from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.export import read_export
from risfleet.models.image import Image
from risfleet.models.runtime import Classifier
from risfleet.radio.cut_tables import read_beams
from risfleet.radio.pattern_files import read_patterns
from risfleet.radio.sweeps import read_sweeps

FORMATS = Path(__file__).parent / "formats"
# The other files of formats/2 are tested beside their readers.
each_run = pytest.mark.parametrize("run", [FORMATS / "1", FORMATS / "2" / "run"], ids=["1", "2"])


@each_run
def test_a_scenario_keeps_every_value(run):
    def holds(now, then):
        if isinstance(then, dict):
            return all(holds(now[key], value) for key, value in then.items())
        return all(map(holds, now, then, strict=False)) if isinstance(then, list) else now == then

    path = run / "scenario.toml"
    assert holds(load_scenario(path).as_tables(), tomllib.loads(path.read_text()))


@each_run
def test_a_checkpoint_resumes_to_the_stored_weights(run, risfleet, tmp_path):
    shutil.copytree(run, tmp_path / "run", ignore=shutil.ignore_patterns("*.onnx", "summary.json"))
    risfleet("run", "--resume", "--out", "run")
    np.testing.assert_equal(
        read_export(tmp_path / "run" / "model.onnx")[:2], read_export(run / "model.onnx")[:2]
    )


def test_a_model_and_its_board_image_hold_the_same_patterns():
    model, image = (
        Classifier.load(FORMATS / "1" / "sites" / "a.onnx"),
        Image.decode((FORMATS / "1" / "image.bin").read_bytes()),
    )
    assert model.scores(model.card.features.make(np.array([[-50.0, -60, -55]]))).shape == (1, 6)
    assert image.network.sizes == (3, 8, 6)
    assert image.patterns == np.packbits([*model.card.codebook, *model.card.probe_patterns]).tobytes()


def test_recorded_sweeps_open_with_their_probes():
    sweeps, patterns = (
        read_sweeps(FORMATS / "1" / "bench.csv"),
        read_patterns(FORMATS / "1" / "bench.patterns.json"),
    )
    assert (sweeps.power_dbm.shape, sweeps.notes) == ((3, 6), [])
    assert (sweeps.patterns, len(patterns.probes)) == (list(patterns.patterns), 2)


def test_a_finished_run_opens_with_its_figures_and_models():
    run = load_run(FORMATS / "2" / "run")
    (site,) = run["sites"]
    assert {score["method"] for score in run.scores} == {"model", "global", *site["baselines"]} > {"bayes"}
    assert [point["round"] for point in run.curves] == [2, 4]
    assert evaluate(run.model("a"), run.scenario)["loss_db"] == pytest.approx(site["loss_db"], abs=0.05)


def test_measured_beams_open_at_each_frequency():
    beams = read_beams(FORMATS / "2" / "beams.csv", "long", None, [], None, [])
    assert [(beam.pattern, beam.frequency_hz) for beam in beams] == [("steer 0", 5.3e9), ("steer 0", 5.5e9)]
    np.testing.assert_allclose(beams[1].cut.power_dbm, [-71, -61, -51.5, -63, -72])


def test_a_controller_remembers_what_its_models_trained_on(tmp_path):
    kept = Path(shutil.copy(FORMATS / "2" / "a.trained-on", tmp_path))
    model, samples = Classifier.load(FORMATS / "2" / "adaptive.onnx"), Samples(np.eye(3, dtype=np.float32))
    TrainingMemory(kept).remember(model, samples)
    (_, stored), (_, added) = msgpack.unpackb(kept.read_bytes())
    assert stored == added
