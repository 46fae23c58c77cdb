"""Diagnosis, free patterns, the radio test and beam figures, on emulated benches in a room.

Each board has a seed of its own, which draws its scatterers, its faults and the receiver's place within the
ranges of the `bench` scenario. The meter is the emulator's own, without the sockets.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from risfleet.controller.steering import choose
from risfleet.firmware_sim.surface_faults import SurfaceFaults
from risfleet.fleet.bench.beam_patterns import Geometry, site_pattern
from risfleet.fleet.bench.diagnosis import diagnose_site, diagnosis_strategy
from risfleet.fleet.bench.emulation import emulated_meter, faulty_surface
from risfleet.fleet.bench.radio_test import RadioTest
from risfleet.fleet.scenario_files import load_scenario
from risfleet.hil.beam_scan import Scan
from risfleet.hil.bench_check import amplitude
from risfleet.hil.readings import read_patterns_dbm
from risfleet.radio.beam_cuts import Cut
from risfleet.radio.channel import draw_receivers
from risfleet.steering.free_pattern import FreePattern
from risfleet.support.seeding import random_stream


class Bench:
    """A board with no serial line, and its meter."""

    def __init__(self, seed, changes, earlier_readings=0, **faults):
        self.site = load_scenario("bench", {"seed": seed} | changes).site_named("bench")
        self.states = np.zeros(self.site.panel.elements, np.uint8)
        faults = SurfaceFaults(seed=seed, **faults)
        self.dead = faulty_surface(self.site, faults).dead
        self.meter = emulated_meter(self, self.site, surface_faults=faults)
        self.meter.move_receiver(*draw_receivers(self.site.radio, 1, random_stream(seed, "place"))[0])
        self.read_dbm = self.meter.read_dbm
        for _ in range(earlier_readings):  # So that a test does not get its baseline's noise.
            self.read_dbm()

    def set_pattern(self, states):
        self.states = states

    def best_dbm(self, patterns):
        return max(map(self.meter.noise_free_dbm, patterns))


def toggling_scores(bench, readings):
    """How far each element moves the reading when it alone is toggled in the codebook's best beam.

    The beam is given for nothing, and an eighth of the readings go to it.
    """
    beam = max(bench.site.codebook.patterns, key=bench.meter.noise_free_dbm)
    toggled = np.where(np.eye(len(beam), dtype=bool), (beam + 1) % len(bench.site.panel.states), beam)
    repeats = readings // len(beam) - 1
    changed = amplitude(read_patterns_dbm(bench, bench, np.tile(toggled, (repeats, 1)))).reshape(repeats, -1)
    return amplitude(read_patterns_dbm(bench, bench, np.tile(beam, (len(beam), 1)))).mean() - changed.mean(0)


def strongest_possible_dbm(bench):
    """From the noise-free power, by changing single elements until none helps."""
    best = bench.states.copy()
    best_dbm, before_dbm = bench.meter.noise_free_dbm(best), -np.inf
    while best_dbm > before_dbm:
        before_dbm = best_dbm
        for element in range(len(best)):
            trial = best.copy()
            trial[element] = (trial[element] + 1) % len(bench.site.panel.states)
            if (trial_dbm := bench.meter.noise_free_dbm(trial)) > best_dbm:
                best, best_dbm = trial, trial_dbm
    return best_dbm


def diagnosis(seeds, changes):
    counts, toggles = Counter(), []
    for seed in seeds:
        bench = Bench(seed, changes, stuck=0.05)
        result = diagnose_site(bench.site, bench, bench)
        found = len(set(result.dead) & set(bench.dead))
        counts.update(stuck=len(bench.dead), found=found, false=len(result.dead) - found)
        counts["readings"] = max(counts["readings"], result.found.readings)
        scores = toggling_scores(bench, diagnosis_strategy(bench.site).readings)
        toggles.append((scores / scores.mean(), np.isin(np.arange(len(scores)), bench.dead)))
        sound = Bench(seed, changes)
        counts["passed"] += diagnose_site(sound.site, sound, sound).passed
    scores, is_stuck = map(np.concatenate, zip(*toggles, strict=True))
    threshold = np.sort(scores[~is_stuck])[len(seeds)]  # With hindsight, for one false alarm a board.
    print(
        f"diagnosis: {counts['found']} of {counts['stuck']} stuck elements found "
        f"({counts['found'] / counts['stuck']:.1%}), {counts['false'] / len(seeds):.2f} false alarms a "
        f"board, at most {counts['readings']} readings; {counts['passed']} of {len(seeds)} sound boards pass"
    )
    print(f"toggling: {np.mean(scores[is_stuck] < threshold):.1%} found, at one false alarm a board")


def free_patterns(seeds, changes):
    gains_db = []
    for seed in seeds:
        bench = Bench(seed, changes, stuck=0.05)
        choose(FreePattern(diagnosis_strategy(bench.site).site), bench, bench)
        powers_dbm = bench.meter.noise_free_dbm(), strongest_possible_dbm(bench)
        gains_db.append(np.subtract(powers_dbm, bench.best_dbm(bench.site.codebook.patterns)))
    found_db, possible_db = np.transpose(gains_db)
    print(
        f"free pattern: {found_db.mean():.3f} dB over the codebook's best beam ({found_db.min():.2f} to "
        f"{found_db.max():.2f}); a climb from there on the true power reaches {possible_db.mean():.3f} dB"
    )


def calibration(seeds, changes):
    for error_deg in (0, 30):
        gains_db = []
        for seed in seeds:
            with tempfile.TemporaryDirectory() as folder:
                saved = changes | {"site.bench.calibration": str(Path(folder, "calibration.json"))}
                bench = Bench(seed, saved, stuck=0.05, phase_error_deg=error_deg)
                bench.meter.move_receiver(10, 0, 2.5)
                diagnose_site(bench.site, bench, bench).save_calibration()
                books = bench.site.codebook.patterns, bench.site.uncalibrated.codebook.patterns
            for place in draw_receivers(bench.site.radio, 3, random_stream(seed, "elsewhere")):
                bench.meter.move_receiver(*place)
                gains_db.append(bench.best_dbm(books[0]) - bench.best_dbm(books[1]))
        print(f"calibration, {error_deg}° errors: the best beam gains {np.mean(gains_db):.2f} dB elsewhere")


def radio_test(seeds, changes):
    def failures(bench, **options):
        results = RadioTest(bench.site, path, **options).by_radio(bench, bench)
        return " ".join(result.detail for result in results if result.outcome == "failed")

    failed, named = Counter(), Counter()
    for seed in seeds:
        cases = {
            "sound": ({}, "?"),
            "dead shift register": ({"shift_register": (1 + 7 * seed % 32,)}, "shift register"),
            "upside down": ({"rotation_deg": 180}, "upside down"),
            "quarter turn": ({"rotation_deg": 90}, "turned by a quarter"),
            "mirrored": ({"mirrored": True}, "mirrored"),
            "3 dB lost": ({"gain_db": -3}, "all elements have changed alike"),
        }
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "baseline.json")
            if refusal := failures(bench := Bench(seed, changes), save=True):
                print(f"board {seed} gives no baseline: {refusal}")
                continue
            if seed == seeds[0]:
                passed = sum(not failures(bench) for _ in range(20))
                print(f"radio test: one sound board passes {passed} of 20 times in a row")
            for case, (faults, cause) in cases.items():
                failed[case] += bool(text := failures(Bench(seed, changes, 1, **faults)))
                named[case] += cause in text
    for case in failed:
        print(f"radio test, {case}: {failed[case]} of {len(seeds)} fail, {named[case]} with that cause")


def beams(seeds, changes):
    beam_errors(seeds, {"radio.scatterers": 0}, "with no room")
    beam_errors(seeds, changes, "in the room")


def beam_errors(seeds, changes, where):
    errors, fine_deg = [], np.arange(-60, 60.01, 0.25)
    for seed in seeds:
        bench = Bench(seed, changes)
        bench.meter.move_receiver(0, 0, 3)
        name = f"steer {random_stream(seed, 'aim').uniform(-40, 40):.1f}"
        patterns = {name: site_pattern(bench.site, name)[0]}
        scan = Scan(np.arange(-60, 61, 2.0), bench.meter.swing_receiver, [bench.site.radio.frequency_hz])
        *_, (beam,) = scan.run(bench, bench, patterns)
        true_dbm = [bench.meter.swing_receiver(angle) or bench.meter.noise_free_dbm() for angle in fine_deg]
        measured, drawn = Geometry(distance_m=3).compared(bench.site, beam).figures.values()
        values = [
            [each.direction_deg, each.width_deg, each.side_lobe_db]
            for each in (measured, Cut(fine_deg, np.array(true_dbm)).figures(), drawn)
        ]
        errors.append(np.abs(np.array(values[1:], float) - np.array(values[0], float)))
    for against, own in zip(("the true beam", "the drawing"), np.swapaxes(errors, 0, 1), strict=True):
        text = "direction {:.2f}° ({:.2f}°), width {:.2f}° ({:.2f}°), side lobe {:.2f} ({:.2f}) dB"
        values = np.c_[np.median(own, axis=0), own.max(axis=0)].ravel()
        print(f"beams {where}, median (worst) error against {against}: {text.format(*values)}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (diagnosis, free_patterns, calibration, radio_test, beams)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="all by default")
    parser.add_argument("--boards", type=int, default=20)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--room", default="mild")
    arguments = parser.parse_args()
    for part in arguments.parts or parts:
        seeds = range(arguments.first_seed, arguments.first_seed + arguments.boards)
        parts[part](seeds, {"site.bench.room": arguments.room})
