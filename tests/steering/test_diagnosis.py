import itertools

import numpy as np
import pytest

from risfleet.fleet.bench.diagnosis import diagnosis_strategy
from risfleet.fleet.scenario_files import load_scenario
from risfleet.radio.panel import Panel, ideal_states
from risfleet.radio.response import Response
from risfleet.steering.free_pattern import FreePattern
from risfleet.steering.runner import SimulatedReceivers, run_strategy
from risfleet.steering.strategy import Patterns, Reading
from risfleet.support.errors import InputError


def simulated(name, places, **changes):
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    site = load_scenario("beams", {f"site.{name}.room": "mild"} | changes).site_named(name)
    link, rng = site.link(), np.random.default_rng(0)
    return site, link, SimulatedReceivers(link, link.draw(np.array(places), rng), site.codebook.patterns, rng)


@pytest.mark.parametrize("name", ["two-bit", "one-bit"])
def test_stuck_elements_are_found_for_each_receiver_of_a_batch(name):
    changes = {f"site.{name}.impairments.stuck_share": 0.05}
    site, link, receivers = simulated(name, [[20, 5, 2.5], [-10, -10, 3.5]], **changes)
    off, on = link.reflection(np.repeat(np.uint8([[0], [1]]), site.panel.elements, axis=1))
    strategy = diagnosis_strategy(site)
    steered = run_strategy(strategy, receivers)
    assert [found.dead for found in strategy.results] == [np.flatnonzero(off == on).tolist()] * 2
    assert steered.readings.tolist() == [found.readings for found in strategy.results]
    assert steered.readings.max() <= 1024


def test_gains_and_phases_are_those_of_the_elements():
    changes = {"site.two-bit.impairments.phase_error_deg": 25}
    site, link, receivers = simulated("two-bit", [[20, 5, 2.5]], **changes)
    run_strategy(strategy := diagnosis_strategy(site), receivers)
    true = link.reflection(np.zeros((1, 100), np.uint8))[0]
    assert np.angle(strategy.results[0].health.gains / true, deg=True).std() < 13
    assert strategy.results[0].dead == []


def test_the_free_pattern_beats_the_codebook():
    site, _, receivers = simulated("one-bit", [[20, 5, 2.5]])
    choice = run_strategy(FreePattern(diagnosis_strategy(site).site), receivers).choice
    best_beam = np.abs(receivers.fields(Patterns(np.arange(256)[None]))).max()
    assert np.abs(receivers.fields(Patterns(choice.rows[None], choice.states))).item() > 1.03 * best_beam


@pytest.mark.parametrize("bits", [1, 2])
def test_the_best_pattern_is_the_best_of_all(bits):
    panel, rng = Panel(2, 3, 0.02, 0.02, 5e9, 0.3 + ideal_states(bits)), np.random.default_rng(bits)
    response = Response(1 - 2j, rng.normal(size=6) + 1j * rng.normal(size=6))
    every = np.array(list(itertools.product(range(2**bits), repeat=6)))
    best = abs(response.fields(panel, response.best_pattern(panel)))
    assert best == pytest.approx(np.abs(response.fields(panel, every)).max())


@pytest.mark.parametrize(
    ("problem", "changes", "spoil"),
    [
        ("weak signal", {"radio__reading_noise_db": -22}, lambda dbm: dbm),
        ("direct path", {"site__one-bit__room": {"like": "mild", "direct_db": 5}}, lambda dbm: dbm),
        ("no signal", {"radio__reading_noise_db": 20}, lambda dbm: dbm),
        ("no signal", {}, np.zeros_like),
        ("restless room", {}, lambda dbm: dbm + 5 * np.sin(np.arange(dbm.size) / 9)),
        ("carry-over", {}, lambda dbm: np.roll(dbm, 1)),
    ],
)
def test_a_bench_that_cannot_answer_says_why_and_blames_no_element(problem, changes, spoil):
    site, _, receivers = simulated("one-bit", [[20, 5, 3]], **changes)
    read = receivers.read
    receivers.read = lambda patterns: Reading(spoil(read(patterns).power_dbm), 0.0)
    run_strategy(strategy := diagnosis_strategy(site), receivers)
    assert (strategy.results[0].problem, strategy.results[0].dead) == (problem, [])


@pytest.mark.parametrize(("readings", "message"), [(300, "at least 1,024"), (10**6, "over the limit")])
def test_too_few_or_too_many_readings_are_refused(readings, message):
    with pytest.raises(InputError, match=message):
        diagnosis_strategy(load_scenario("bench").site_named("bench"), readings)
