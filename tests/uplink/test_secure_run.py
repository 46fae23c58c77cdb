import json

import numpy as np
import pytest

from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.fleet.secure_uplink.selector import UplinkSelector
from risfleet.ps.algorithm import Algorithm, average
from risfleet.ps.drfa import Drfa
from risfleet.ps.training import Draw, Observer
from risfleet.support.errors import InputError

from ..ps.test_local_half import SHARED_MOMENTUM

SMALL = ("--set", "site.train_samples=400", "--set", "site.test_samples=200")


def select(rounds, present=range(5), **changes):
    """Each round's sites and record."""
    scenario = load_scenario("secure-uplink", changes)
    selector, last_turns, results = UplinkSelector(scenario, scenario.uplink), [0] * 5, []
    for number in range(1, rounds + 1):
        sites, record = selector(Draw(number, [0], list(present), np.full(5, 0.2), last_turns, 1000))
        last_turns = [number if site in sites else last for site, last in enumerate(last_turns)]
        results.append((sites, record["uplink"]))
    return results


def test_a_run_trains_whom_the_planner_picks(risfleet, tmp_path):
    done = risfleet("run", "secure-uplink", "--rounds", 30, "--out", "run", *SMALL)
    summary = json.loads((tmp_path / "run" / "summary.json").read_bytes())
    records = list(map(json.loads, (tmp_path / "run" / "metrics.jsonl").read_bytes().splitlines()))
    uplink = summary["uplink"]

    turns = sum(uplink["turns"].values())
    assert uplink["upload_bits"] / 8 * turns == pytest.approx(summary["bytes_up"], rel=0.01)
    assert min(len(record["sites"]) for record in records) >= 3
    assert uplink["air_time_s"] == pytest.approx(sum(record["uplink"]["air_time_s"] for record in records))
    assert uplink["least_secret_fraction"] == 1
    assert uplink["without_eavesdropper"]["air_time_s"] < uplink["air_time_s"]
    assert summary["worst_accuracy"] > 0.5
    assert "Simulated uplink" in done.stdout
    assert "with the eavesdropper" in done.stdout


def test_a_round_with_no_secure_plan_uploads_nothing(risfleet):
    impossible = ("--set", "uplink.min_secrecy_bps=1e9")
    done = risfleet("run", "secure-uplink", "--rounds", 3, "--json", *SMALL, *impossible, status=1)
    assert "no round had a secure plan" in done.stderr
    summary = json.loads(done.stdout)
    assert (summary["bytes_up"], summary["exchanges"]) == (0, 0)
    assert (summary["uplink"]["rounds_without_plan"], summary["uplink"]["failed"]) == (3, {"secrecy": 3})


def test_a_site_that_the_solver_seldom_picks_still_gets_turns():
    def turns(max_wait_rounds):
        changes = {
            "uplink.cpu_hz": [1e6, 1e9, 1e9, 1e9, 1e9],
            "uplink.schedule.max_wait_rounds": max_wait_rounds,
        }
        return [number for number, (sites, _) in enumerate(select(40, **changes), start=1) if 0 in sites]

    assert len(turns(1000)) <= 5
    assert np.diff([0, *turns(3), 41]).max() <= 5


def test_absent_sites_neither_upload_nor_count():
    chosen = [sites for sites, _ in select(10, present=[0, 1, 3, 4])]
    assert {site for sites in chosen for site in sites} == {0, 1, 3, 4}
    ((sites, record),) = select(1, present=[0, 1])
    assert (sites, list(record["failed"])) == ([], ["convergence"])


class OwnDrfa(Drfa):
    pass


class TrainsTwice(Algorithm):
    def run(self, round):
        weights = round.weights
        for _ in range(2):
            updates = yield dict.fromkeys(round.sites, round.train(weights=weights))
            weights = average([update.weights for update in updates.values()])
        return weights


@pytest.mark.parametrize(
    ("algorithm", "bits", "models"),
    [
        ("fedavg", 32, 1),
        ("drfa", 32, 2),
        (OwnDrfa, 32, 2),
        (TrainsTwice, 32, 2),
        ("scaffold", 4, 4.25 / 32),
        (SHARED_MOMENTUM, 8, 2 * 8.25 / 32),
    ],
)
def test_a_site_is_charged_for_what_it_is_asked_to_upload(algorithm, bits, models):
    class Bill(Observer):
        bits = 0

        def round_ended(self, report):
            self.bits += report.selection["uplink"]["upload_bits"] * len(report.sites)
            assert report.selection["uplink"]["upload_bits"] == pytest.approx(
                models * 8 * report.state.weights.nbytes, rel=1e-3
            )

    changes = {"site.train_samples": 50, "site.test_samples": 10, "training.rounds": 2}
    changes["training.update_bits"] = bits
    scenario, bill = load_scenario("secure-uplink", changes | {"training.algorithm": algorithm}), Bill()
    assert 8 * run_in_memory(scenario, bill).state.bytes_up == pytest.approx(bill.bits, rel=0.01)


def test_each_site_needs_a_position():
    with pytest.raises(InputError, match="a position for each of the 5 sites"):
        load_scenario("secure-uplink", {"uplink.layout.devices_m": [[1, 1]]})


def test_a_run_is_judged_on_the_true_channels():
    def fractions(margin):
        rounds = select(30, **{"uplink.estimation.error_db": -20, "uplink.estimation.margin": margin})
        return [record["secret_fraction"] for sites, record in rounds if sites]

    assert fractions(True) == pytest.approx([1] * len(fractions(True)))
    assert len(fractions(True)) > 24
    assert np.median(fractions(False)) < 1
