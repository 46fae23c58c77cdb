"""Loss and outage of the tracker, with every probe counted: the tables of docs/results.md.

python benchmarks/tracking.py [PART ...] [--data FOLDER] [--walks N] [--seconds S]

Without parts it runs all but `board`, which takes real time. The tracker was tuned on seeds from 100 on,
and on drives that lie before the held-out ones.
"""

import argparse
import json
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from risfleet.controller.scenes import site_scene
from risfleet.controller.settings import Site
from risfleet.controller.table_data import TableData
from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.links import SceneLink
from risfleet.live.loop import SteeringLoop, Step
from risfleet.live.tracking import site_knowledge, site_tracker
from risfleet.radio.channel_files import read_channel_set
from risfleet.radio.motion_settings import MotionSettings
from risfleet.radio.scenes import OUTAGE_DB, ReplayedChannels, ReplayedSweeps, Scene
from risfleet.steering.bayes import Bayes
from risfleet.steering.pursuit import Pursuit
from risfleet.steering.runner import RecordedSweeps, run_strategy
from risfleet.steering.strategy import SiteKnowledge, Steps, Strategy
from risfleet.steering.tracker import Tracker

HOLDS = (1, 4, 8, 16)
"""The readings for which the periodic search keeps its choice."""
BASELINE_S = 10
STAGGER_S = 1.5
"""Between the starts of real-time walks, so that loading one does not hold up the others."""
CIRCLE = [[35 * np.cos(turn), 12 * np.sin(turn), 3.5 + np.sin(turn)] for turn in np.arange(40) * np.pi / 20]


def walking(speed_m_per_s: float) -> dict[str, Any]:
    return {"site.motion.speed_m_per_s": speed_m_per_s, "site.motion.pause_s": [0, 0]}


SPEEDS = {"still": walking(0), "1 m/s": walking(1), "2 m/s": walking(2)}
UNTUNED = {
    "round an oval": walking(1) | {"site.motion.places": CIRCLE},
    "to and fro in elevation": walking(0.5) | {"site.motion.places": [[10, -18, 3], [15, 18, 3]]},
    "varied room": {"site.room": "varied"},
    "10 dB more noise": {"radio.reading_noise_db": -25},
    "10% dead, 20° of phase error": {"site.impairments": {"stuck_share": 0.1, "phase_error_deg": 20}},
}


class Periodic(Strategy):
    """Searches, keeps the choice for `hold` readings, and so on."""

    def __init__(self, search: Strategy, hold: int) -> None:
        super().__init__(search.site)
        self._search, self._hold = search, hold

    def run(self, receivers: int) -> Steps:
        choice = yield from self._search.run(receivers)
        for _ in range(self._hold - 1):
            yield choice
        return choice


def steered(scene: Scene, strategy: Strategy, seconds: float) -> Iterator[Step]:
    loop = SteeringLoop(SceneLink(scene), strategy)
    return (loop.step() for _ in range(round(seconds / scene.motion.reading_s)))


def losses_db(scenes: list[Scene], strategy: Strategy, seconds: float) -> np.ndarray:
    """(walks, readings)"""
    return np.array([[step.loss_db for step in steered(scene, strategy, seconds)] for scene in scenes])


def figures(losses: np.ndarray) -> str:
    return f"{losses.mean():.2f} dB, {(losses > OUTAGE_DB).mean():.2%} outage"


def sites_of(options: argparse.Namespace, changes: dict[str, Any], name: str = "opensourceris") -> list[Site]:
    return [
        load_scenario("atrium", changes | {"seed": seed}).site_named(name) for seed in range(options.walks)
    ]


def show_walks(label: str, sites: list[Site], seconds: float) -> None:
    tracker, started = site_tracker(sites[0]), time.process_time()
    losses = losses_db([site_scene(site) for site in sites], tracker, seconds)
    step_ms = 1e3 * (time.process_time() - started) / losses.size
    most = f"at worst {losses.mean(axis=1).max():.2f} dB and {(losses > OUTAGE_DB).mean(axis=1).max():.2%}"
    print(f"{label}: {figures(losses)}; a walk has {most}; {step_ms:.2f} ms a step", flush=True)


def show_periodic(
    label: str, scenes: Callable[[], list[Scene]], known: SiteKnowledge, seconds: float
) -> None:
    """Its period is chosen on the very walks that test it."""
    search = Bayes(known)
    tried = {hold: losses_db(scenes(), Periodic(search, hold), seconds) for hold in HOLDS}
    hold = min(tried, key=lambda hold: (tried[hold] > OUTAGE_DB).mean())
    print(f"{label}, bayes and then {hold} readings held: {figures(tried[hold])}", flush=True)


def speeds(options: argparse.Namespace) -> None:
    for label, changes in SPEEDS.items():
        show_walks(label, sites_of(options, changes), options.seconds)


def periodic(options: argparse.Namespace) -> None:
    sites = sites_of(options, SPEEDS["1 m/s"])
    show_periodic("1 m/s", lambda: [*map(site_scene, sites)], site_knowledge(sites[0]), BASELINE_S)


def atrium(options: argparse.Namespace) -> None:
    for name in load_scenario("atrium").names:
        show_walks(f"atrium, {name}", sites_of(options, {}, name), options.seconds)


def other(options: argparse.Namespace) -> None:
    for label, changes in ({"harsh room": {"site.room": "harsh"}} | UNTUNED).items():
        show_walks(label, sites_of(options, changes), options.seconds / 4)


def blockage(options: argparse.Namespace) -> None:
    """The link is back at the first of three readings in a row that are within 3 dB."""
    events = [{"at_s": 3 + 6 * turn, "blocked_for_s": (0.5, 1, 2)[turn % 3]} for turn in range(6)]
    for name in load_scenario("atrium").names:
        sites = sites_of(options, {"site.motion.events": events}, name)
        reading_s, back_s = sites[0].settings.motion.reading_s, []
        for up in losses_db([site_scene(site) for site in sites], site_tracker(sites[0]), 40) <= OUTAGE_DB:
            times_s = reading_s * np.flatnonzero(up[:-2] & up[1:-1] & up[2:])
            ends_s = [event["at_s"] + event["blocked_for_s"] for event in events]
            back_s += [times_s[times_s >= end_s].min(initial=40) - end_s for end_s in ends_s]
        print(
            f"after {len(back_s)} blockages, {name}: back in {np.mean(back_s):.2f} s on average, "
            f"{np.mean(np.array(back_s) <= 0.7):.0%} within 0.7 s, at worst {max(back_s):.2f} s",
            flush=True,
        )


def pursued(search: Strategy, sweeps_dbm: np.ndarray) -> tuple[float, float]:
    """The mean loss and readings of a search for each row in turn."""
    found = [run_strategy(search, RecordedSweeps(row[None])) for row in sweeps_dbm]
    losses_db = [row.max() - row[each.choice.rows[0]] for row, each in zip(sweeps_dbm, found, strict=True)]
    return float(np.mean(losses_db)), float(np.mean([each.readings for each in found]))


def deepsense(options: argparse.Namespace) -> None:
    """The last fifth of each road's drives, end to end. The tracker is told of no row's or drive's end."""
    roads = []
    for site in load_scenario(options.data / "deepsense" / "deepsense.toml").sites():
        table = TableData(site)
        drives = np.cumsum(np.r_[0, table.groups.names[1:] != table.groups.names[:-1]])
        held = drives >= 0.8 * (drives[-1] + 1)
        known = SiteKnowledge(64, sweeps_dbm=table.sweeps_dbm[~held], any_pattern=False)
        roads.append((Tracker(known), table.sweeps_dbm[held]))
    loss_db, readings = np.transpose([pursued(Pursuit(tracker.site), rows) for tracker, rows in roads])
    print(
        f"DeepSense, pursuit: {loss_db.mean():.3f} dB with {readings.mean():.2f} readings over roads "
        f"(worst road {loss_db.max():.2f} dB; at most {readings.max():.2f} readings)",
        flush=True,
    )
    for readings in (2, 3, 4):
        motion, rows = MotionSettings(row_s=0.1, reading_s=0.1 / readings), []
        for tracker, sweeps_dbm in roads:
            scene = ReplayedSweeps(sweeps_dbm, None, motion, 0)
            rows.append(losses_db([scene], tracker, 0.1 * len(sweeps_dbm)).reshape(-1, readings))
        kept_db = [each.min(axis=1).mean() for each in rows]
        print(
            f"DeepSense, {readings} readings a row: the strongest loses {np.mean(kept_db):.3f} dB over roads "
            f"({np.vstack(rows).min(axis=1).mean():.3f} over {sum(map(len, rows)):,} rows; worst road "
            f"{max(kept_db):.2f}); all readings {np.mean([each.mean() for each in rows]):.2f} dB",
            flush=True,
        )


def raytraced(options: argparse.Namespace) -> None:
    """Steps of 3 cm at 1 m/s. The sweeps are those of the scenario's independent positions."""
    motion = MotionSettings(row_s=0.03)
    for name in ("room", "munich"):
        site = load_scenario(options.data / "raytraced" / f"{name}.toml").sites()[0]
        found = read_channel_set(options.data / "raytraced" / f"{name}_walks.npz", site.panel.elements)
        walks = [np.flatnonzero(found.groups.names == walk) for walk in dict.fromkeys(found.groups.names)]

        def scenes(site: Site = site, found: Any = found, walks: list[np.ndarray] = walks) -> list[Scene]:
            link, patterns = site.link(), site.codebook.patterns
            return [ReplayedChannels(link, patterns, motion, 0, found.channels.take(rows)) for rows in walks]

        known, seconds = site_knowledge(site), min(map(len, walks)) * motion.row_s
        for label, knowledge in (("drawing", replace(known, sweeps_dbm=None)), ("drawing and sweeps", known)):
            losses = losses_db(scenes(), Tracker(knowledge), seconds)
            print(f"{name}, {label}: in sight {figures(losses[:3])}; into shadow {figures(losses[3:])}")
        show_periodic(f"{name}, walks in sight", lambda scenes=scenes: scenes()[:3], known, seconds)


def board(options: argparse.Namespace) -> None:
    """Through the commands, in real time. A speed's walks run together, since they mostly wait."""
    for label, changes in SPEEDS.items():
        with ExitStack() as stack:
            emulators = [stack.enter_context(emulator(changes, seed)) for seed in range(options.walks)]
            benches = [[each.stdout.readline().split()[1] for _ in range(2)] for each in emulators]
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            walks = []
            for port, meter in benches:
                track = ["hil", "track", "bench", f"--duration-s={options.seconds}", "--json"]
                track += [f"--set=site.bench.board.port={port}", f"--set=site.bench.meter.resource={meter}"]
                walks.append(stack.enter_context(started(track, folder)))
                time.sleep(STAGGER_S)
            scores = [score_of(walk, meter) for walk, (_, meter) in zip(walks, benches, strict=True)]
        loss_db, outage, reading_s = np.mean(scores, axis=0)
        print(
            f"board, {label}: {loss_db:.2f} dB, {outage:.2%} outage, {1e3 * reading_s:.1f} ms a reading",
            flush=True,
        )


@contextmanager
def started(arguments: list[str], folder: str | None = None) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", "risfleet", *arguments]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def emulator(changes: dict[str, Any], seed: int) -> AbstractContextManager[subprocess.Popen[str]]:
    """With the exchanges round it, a measurement of 31 ms makes a reading of 33 ms."""
    emulate = ["board", "sim", "opensourceris", "--tcp=0", "--meter=0", "--measurement-s=0.031"]
    return started(
        [*emulate, "--scenario=atrium", *(f"--set={k}={v}" for k, v in (changes | {"seed": seed}).items())]
    )


def score_of(walk: subprocess.Popen[str], meter: str) -> tuple[float, float, float]:
    """Loss, outage and the time of a reading. The emulated meter keeps the score."""
    readings = json.loads(walk.communicate()[0])["readings"]
    with socket.create_connection(("127.0.0.1", int(meter.split("::")[2])), 10) as asked:
        asked.sendall(b"SIM:LOSS?\n")
        loss_db, outage, seconds = map(float, asked.recv(100).split(b","))
    return loss_db, outage, seconds / readings


if __name__ == "__main__":
    parts = {
        part.__name__: part
        for part in (speeds, periodic, atrium, blockage, other, deepsense, raytraced, board)
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", choices=parts)
    parser.add_argument("--data", type=Path, default=Path(__file__).parents[2] / "shared" / "data")
    parser.add_argument("--walks", type=int, default=10, help="seeds, from 0")
    parser.add_argument("--seconds", type=float, default=120)
    options = parser.parse_args()
    for name in options.parts or list(parts)[:-1]:
        parts[name](options)
