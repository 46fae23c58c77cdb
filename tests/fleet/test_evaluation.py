"""`evaluate` on a site's own files."""

import numpy as np
import pytest

import risfleet
from risfleet.reports.summary_text import closing_lines


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    """Labels that can only be learnt by heart, so a leak into the test shows as accuracy."""
    folder, rng = tmp_path_factory.mktemp("own"), np.random.default_rng(0)
    np.save(folder / "x.npy", rng.normal(size=(200, 40)))
    np.save(folder / "y.npy", rng.integers(4, size=200))
    (folder / "lab.toml").write_text('[[site]]\nname = "lab"\ndata = "x.npy"\nlabels = "y.npy"')
    return folder / "lab.toml"


@pytest.mark.usefixtures("warm_workers")
def test_a_model_is_tested_on_what_its_run_held_out(own):
    changes = {"seed": 3, "evaluation.split": "random", "training.rounds": 40, "training.evaluations": 0}
    run = risfleet.run(own, own.parent / "run", changes)
    (site,) = run["sites"]
    for model in (run.model_path(), run.model_path("lab"), run.model("lab")):
        assert risfleet.evaluate(model, own)["accuracy"] == site["accuracy"] < 0.5
    alone = risfleet.Classifier(run.model_path().read_bytes())
    assert risfleet.evaluate(alone, own)["accuracy"] > 0.7

    assert not any("starting point" in line for line in closing_lines(run.summary))
    site |= {"loss_db": 2.7, "global": site["global"] | {"loss_db": 27.0}}
    assert any("loses 27.0 dB at lab" in line for line in closing_lines(run.summary | {"sites": [site]}))
