import resource
from functools import partial

import pytest

from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.support.errors import InputError

from .live_fleet import SMALL, scenario_file


@pytest.fixture
def crowd():
    sizes = {
        "site.count": 150,
        "training.sites_per_round": 15,
        "training.rounds": 3,
        "site.train_samples": 20,
    }
    return load_scenario("city", SMALL | sizes | {"training.evaluations": 0})


def limit_open_files(soft, hard):
    return partial(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))


def test_a_crowd_raises_a_low_limit_and_gives_the_result_of_one_process(crowd, tmp_path, risfleet):
    path = scenario_file(crowd, tmp_path / "s.toml")
    risfleet("run", path, "--processes", 2, "--out", "run", preexec_fn=limit_open_files(64, 1024))
    assert (tmp_path / "run" / "model.onnx").read_bytes() == run_in_memory(crowd).model


def test_a_limit_that_cannot_be_raised_is_refused(risfleet):
    assert "ulimit -n" in risfleet("run", "city", status=2, preexec_fn=limit_open_files(256, 256)).stderr


def test_a_thousand_sites_are_drawn_from_ranges_by_the_seed():
    first, again, other = (load_scenario("city", {"seed": seed}).site for seed in (0, 0, 1))
    assert first == again != other
    assert [first[0].name, first[-1].name] == ["site-0001", "site-1000"]
    azimuths_deg = sorted(site.transmitter_azimuth_deg for site in first)
    assert -40 <= azimuths_deg[0] < -39 < -21 < azimuths_deg[-1] <= -20
    assert {site.surface.bits for site in first} == {1, 2, 3}


@pytest.mark.parametrize("count", [0, 2.5, True, 10**9])
def test_an_impossible_count_is_refused(count):
    with pytest.raises(InputError, match="count must be a whole number"):
        load_scenario("city", {"site.count": count})
