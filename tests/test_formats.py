"""What users stored with an earlier release opens, whole. The files under formats/ must never be remade."""

import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest

from risfleet.fleet.scenario_files import load_scenario
from risfleet.models.export import read_export
from risfleet.models.image import Image
from risfleet.models.runtime import Classifier
from risfleet.radio.pattern_files import read_patterns
from risfleet.radio.sweeps import read_sweeps

# A later format holds only the files that changed, which are tested beside their readers.
pytestmark = pytest.mark.parametrize("stored", [Path(__file__).parent / "formats" / "1"], ids=["1"])


def test_a_scenario_keeps_every_value(stored):
    def holds(now, then):
        if isinstance(then, dict):
            return all(holds(now[key], value) for key, value in then.items())
        return all(map(holds, now, then, strict=False)) if isinstance(then, list) else now == then

    path = stored / "scenario.toml"
    assert holds(load_scenario(path).as_tables(), tomllib.loads(path.read_text()))


def test_a_checkpoint_resumes_to_the_stored_weights(stored, risfleet, tmp_path):
    shutil.copytree(stored, tmp_path / "run", ignore=shutil.ignore_patterns("*.onnx"))
    risfleet("run", "--resume", "--out", "run")
    np.testing.assert_equal(
        read_export(tmp_path / "run" / "model.onnx")[:2], read_export(stored / "model.onnx")[:2]
    )


def test_a_model_and_its_board_image_hold_the_same_patterns(stored):
    model, image = (
        Classifier.load(stored / "sites" / "a.onnx"),
        Image.decode((stored / "image.bin").read_bytes()),
    )
    assert model.scores(model.card.features.make(np.array([[-50.0, -60, -55]]))).shape == (1, 6)
    assert image.network.sizes == (3, 8, 6)
    assert image.patterns == np.packbits([*model.card.codebook, *model.card.probe_patterns]).tobytes()


def test_recorded_sweeps_open_with_their_probes(stored):
    sweeps, patterns = read_sweeps(stored / "bench.csv"), read_patterns(stored / "bench.patterns.json")
    assert (sweeps.power_dbm.shape, sweeps.notes) == ((3, 6), [])
    assert (sweeps.patterns, len(patterns.probes)) == (list(patterns.patterns), 2)
