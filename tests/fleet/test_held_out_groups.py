"""Whole days, drives and files as a site's test samples."""

import numpy as np
import pytest
import tomli_w

from risfleet.controller.controller import Controller
from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.support.errors import InputError

DAYS = ["Mon", "Tue", "Wed", "Thu", "Fri"]


@pytest.fixture
def scenario(tmp_path):
    """Each day has a file, and powers 10 dB below the day before's."""
    for number, day in enumerate(DAYS):
        rows = (
            f"{day},{'AB'[number % 2]},{place},{beam},{-10 * number - 20 - abs(place / 3 - beam):.1f}\n"
            for place in range(12)
            for beam in range(4)
        )
        (tmp_path / f"log{number}.csv").write_text("day,operator,position,beam,dBm\n" + "".join(rows))

    def scenario(**evaluation):
        tables = {"site": [{"name": "lab", "data": ["log?.csv"]}], "evaluation": evaluation}
        tables |= {name: {"rounds": 2} for name in ("training", "fine_tuning", "alone")}
        (tmp_path / "s.toml").write_text(tomli_w.dumps(tables | {"observation": {"probes": 2, "checks": 1}}))
        return load_scenario(tmp_path / "s.toml")

    return scenario


def held_days(scenario):
    best_dbm = 10 * np.log10(site_dataset(scenario, "lab")["power"].max(axis=1))
    days, counts = np.unique((-2 - best_dbm / 10).round().astype(int), return_counts=True)
    assert set(counts) == {12}
    return [DAYS[day] for day in days]


@pytest.mark.parametrize(
    ("evaluation", "days"),
    [
        ({"hold_out": ["tue", "Fri"]}, ["Tue", "Fri"]),
        ({"hold_out": {"lab": "Wed"}}, ["Wed"]),
        ({"group_by": "file", "hold_out": "log3"}, ["Thu"]),
        ({"group_by": "Operator", "hold_out": ["B"]}, ["Tue", "Thu"]),
    ],
)
def test_named_groups_are_the_test_samples(scenario, evaluation, days):
    assert held_days(scenario(**evaluation)) == days


def test_the_seed_picks_whole_groups(scenario):
    assert len(held_days(scenario(split="groups", test_share=0.4))) == 2


@pytest.mark.filterwarnings("error")
def test_such_a_scenario_runs_and_can_be_saved(scenario, tmp_path):
    fleet = scenario(hold_out=["Tue"])
    (tmp_path / "again.toml").write_text(tomli_w.dumps(fleet.as_tables()))
    assert load_scenario(tmp_path / "again.toml") == fleet == load_scenario(fleet, {"seed": 0})
    assert (
        run_in_memory(fleet)
        .sites[0]
        .description.notes[-1]
        .endswith("12 of 60 samples as the whole of day tue")
    )


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        ({"hold_out": ["Tues"]}, "no day 'tues' to hold out; did you mean 'tue'"),
        ({"hold_out": DAYS}, "nothing to train on"),
        ({"hold_out": {"lob": ["Tue"]}}, "no site 'lob'"),
        ({"hold_out": ["Tue"], "split": "random"}, 'needs split = "groups"'),
        ({"group_by": "days"}, "no column 'days' to group by; did you mean 'day'"),
    ],
)
def test_groups_that_cannot_be_held_out_are_refused(scenario, evaluation, message):
    with pytest.raises(InputError, match=message):
        Controller(scenario(**evaluation).sites()[0])
