"""An operating fleet: `python benchmarks/bench_live.py [PART[=SIZE] ...]`. docs/results.md has the figures.

With no part it takes those in real time, `pauses` and `fifty`, which need a quiet machine. The others run on
the simulated clock: `atrium`, `blockage`, `jumps`, `moved`, `edge`, `hour` and `day`. SIZE is the part's one
argument, such as its number of seeds.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import tomli_w

from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.launch import Operation, live
from risfleet.live.status import ask_page, live_figures

COMMAND = [sys.executable, "-m", "risfleet"]
MOVE_S = 10.0


def atrium(changes=None, sites=slice(None), copies=1):
    """The tables of `atrium` with some of its sites. Each copy has its own walk and its own scatterers."""
    tables = load_scenario("atrium", changes).as_tables()
    tables["site"] = [
        site | {"name": f"{site['name']}-{copy}" if copy else site["name"]}
        for copy in range(copies)
        for site in tables["site"][sites]
    ]
    return tables


@contextmanager
def scenario_file(tables):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "fleet.toml")).write_text(tomli_w.dumps(tables), encoding="utf-8")
        yield path


def fast(tables, duration_s):
    """The summary, and each site's log."""
    with scenario_file(tables) as path:
        out = path.with_name("out")
        summary = live(load_scenario(path), out, Operation(duration_s=duration_s, port=0), fast=True)
        return summary, {
            site["name"]: pd.read_csv(out / "log" / f"{site['name']}.csv") for site in summary["sites"]
        }


@contextmanager
def started(*arguments):
    process = subprocess.Popen(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def said_by(process, pattern):
    return next(filter(None, (re.search(pattern, line) for line in process.stderr)))[0]


def link_of(process):
    return said_by(process, r"http\S+#token=\S+")


def family_of(process):
    return [launcher := psutil.Process(process.pid), *launcher.children(recursive=True)]


def move(seed):
    return [{"at_s": MOVE_S, "transmitter_moves_deg": 8.0 * (-1) ** seed}]


def wait_for(page, condition, patience_s=1800):
    deadline_s = time.monotonic() + patience_s
    while not condition(figures := live_figures(page, timeout_s=60)):
        if time.monotonic() > deadline_s:
            sys.exit(f"waited in vain: {figures['events']}")
        time.sleep(1)
    return figures


def alarms_of(summary):
    return [event for event in summary["events"] if event["kind"] == "alarm"]


def walking(seeds=10):
    """Loss and outage at each site of `atrium`, over runs of 120 s."""
    runs = [fast(atrium({"seed": seed}), 120)[0] for seed in range(seeds)]
    sites = pd.DataFrame([site for summary in runs for site in summary["sites"]])
    print(sites.groupby("name", sort=False)[["loss_db", "outage_share"]].agg(["mean", "max"]).round(3))
    within = (sites.loss_db <= 0.6) & (sites.outage_share <= 0.03)
    alarms = sum(len(alarms_of(run)) for run in runs)
    print(f"within 0.6 dB and 3%: {within.sum()} of {len(sites)}; alarms: {alarms}")


def blockage(seeds=3):
    """How long after a blockage of 0.5 to 2 s the link is back within 3 dB, for three readings."""
    events = [{"at_s": 10.0 * count, "blocked_for_s": 0.5 * (1 + count % 4)} for count in range(1, 9)]
    waits_s, alarms = [], 0
    for seed in range(seeds):
        summary, logs = fast(atrium({"seed": seed, "site.motion.events": events}), 90)
        alarms += len(alarms_of(summary))
        for log in logs.values():
            up_s = log.time_s[log.loss_db[::-1].rolling(3).max()[::-1] <= 3].to_numpy()
            ends_s = np.array([event["at_s"] + event["blocked_for_s"] for event in events])
            waits_s += list(np.append(up_s, np.inf)[np.searchsorted(up_s, ends_s)] - ends_s)
    median, tenth, worst = np.percentile(waits_s, [50, 90, 100])
    print(f"{len(waits_s)} blockages: back within 0.7 s after {np.mean(np.array(waits_s) <= 0.7):.0%}")
    print(f"median {median:.2f} s, 90th percentile {tenth:.2f} s, worst {worst:.2f} s; alarms: {alarms}")


def jumps(seeds=10):
    """How often a transmitter that moves by 8°, either way, raises the alarm within 30 s."""
    delays_s, count, early = [], 0, 0
    for seed in range(seeds):
        summary, _ = fast(atrium({"seed": seed, "site.motion.events": move(seed)}), MOVE_S + 30)
        found = [event["time_s"] - MOVE_S for event in alarms_of(summary) if event["text"].startswith("room")]
        delays_s += [delay_s for delay_s in found if delay_s >= 0]
        count, early = count + len(summary["sites"]), early + sum(delay_s < 0 for delay_s in found)
    print(f"alarmed at {len(delays_s)} of {count} moves, within {max(delays_s):.1f} s; {early} before a move")


def with_twin(tables, duration_s):
    """The summary and log of one site whose transmitter moves, and the log of a twin at the new place.

    The twin's drawing and codebook are made for that place. Its walk and its scatterers are the same.
    """
    summary, logs = fast(tables, duration_s)
    (site,) = tables["site"]
    site["transmitter_azimuth_deg"] += site["motion"]["events"][0]["transmitter_moves_deg"]
    site["motion"]["events"] = [{"at_s": 0.0, "transmitter_moves_deg": 1e-6}]  # Scatterers are drawn anew.
    tables["live"] = {"sweep_share": 0.0}
    return summary, *logs.values(), *fast(tables, duration_s)[1].values()


def shortfall_db(log, twin, since_s, until_s=np.inf):
    twin_dbm, own_dbm = (each.power_dbm[each.time_s.between(since_s, until_s)].mean() for each in (twin, log))
    return twin_dbm - own_dbm


def moved(seeds=10):
    """The whole story, left alone for ten minutes. The seeds take the sites of `atrium` in turn."""
    rows = []
    for seed in range(seeds):
        changes = {"seed": seed, "site.motion.events": move(seed + seed // 4), "training.sites_per_round": 1}
        summary, log, twin = with_twin(atrium(changes, slice(seed % 4, seed % 4 + 1)), 600)
        (site,), events = summary["sites"], summary["events"]
        recording_s = log.time_s[log.activity == "recording"]
        rows.append(
            {
                "site": site["name"],
                "alarm_s": next((event["time_s"] - MOVE_S for event in alarms_of(summary)), np.nan),
                "sweep_share": len(recording_s) / max(log.time_s.between(MOVE_S, recording_s.max()).sum(), 1),
                "verdict_s": next((e["time_s"] - MOVE_S for e in events if e["kind"] == "rollout"), np.nan),
                "model": site["model"],
                "short_db_meanwhile": shortfall_db(log, twin, MOVE_S + 1, 420),
                "short_db_at_last": shortfall_db(log, twin, 420),
            }
        )
    print(pd.DataFrame(rows).round(2).to_string())


def edge(seeds=2):
    """As `moved`, for 40 s with no sweeps, and a receiver that the move takes past the codebook's edge."""
    for seed, at in product(range(seeds), range(4)):
        still = {"site.motion.speed_m_per_s": 0.0, "site.motion.places": [[-47.0 * (-1) ** seed, 0.0, 3.5]]}
        changes = {"seed": seed, "site.motion.events": move(seed), "live.sweep_share": 0.0}
        tables = atrium(changes | still | {"training.sites_per_round": 1}, slice(at, at + 1))
        summary, log, twin = with_twin(tables, 40)
        name, short_db = summary["sites"][0]["name"], shortfall_db(log, twin, 30)
        print(f"{name}, seed {seed}: {short_db:.2f} dB below the twin; alarms: {len(alarms_of(summary))}")


def hour(minutes=60):
    summary, _ = fast(atrium(), 60 * minutes)
    print(f"{minutes} healthy minutes at each of four sites: {alarms_of(summary) or 'no alarm'}")


def day(hours=24):
    """The memory of each process over a day at one site, with a blockage a minute and six short trainings.

    Readings and the walk are a quarter as fast as in `atrium`, and the log's limit a quarter of the default.
    """
    motion = {"reading_s": 0.132, "speed_m_per_s": 0.25, "blockage_every_s": 60.0}
    changes = {f"site.motion.{key}": value for key, value in motion.items()} | {"live.log_mb": 25.0}
    tables = atrium(
        changes | {"training.sites_per_round": 1, "training.rounds": 20, "fine_tuning.rounds": 20},
        slice(1, 2),
    )
    with (
        scenario_file(tables) as path,
        started("live", path, "--fast", "--port", 0, "--out", path.with_name("out")) as fleet,
    ):
        link = link_of(fleet)
        for sixth in range(1, 7):
            wait_for(link, lambda figures: figures["phase"] == "steering")
            ask_page(link, "train", 60)
            figures = wait_for(link, lambda now, until_s=600 * hours * sixth: now["time_s"] >= until_s)
            sizes_mb = [round(process.memory_info().rss / 1e6, 1) for process in family_of(fleet)]
            log_mb = sum(file.stat().st_size for file in path.parent.glob("out/log/*")) / 1e6
            (site,) = figures["sites"]
            print(f"{figures['time_s'] / 3600:4.1f} h: {sizes_mb} MB; log {log_mb:.0f} MB;", end=" ")
            print(f"model {site['model']}; alarms {site['alarms_raised']}", flush=True)
        print(*alarms_of(figures), sep="\n")


def pauses(rounds=None):
    """The longest time between two readings, through a training, a rollout and the server's death."""
    changes = {"live.probation_s": 5.0} | ({"training.rounds": rounds} if rounds else {})
    with scenario_file(atrium(changes)) as path, ExitStack() as stack:
        options = "--live", "--open", "--bind", "tcp://127.0.0.1:*", "--port", 0
        server = stack.enter_context(started("serve", path, *options, "--out", path.with_name("server")))
        link, url = link_of(server), said_by(server, r"tcp://\S+")
        for name in load_scenario(path).names:
            options = "--site", name, "--connect", url, "--steer", "--out", path.with_name("models")
            stack.enter_context(started("controller", path, *options))
        wait_for(link, lambda figures: all(site["readings"] > 150 for site in figures["sites"]))
        began = [pd.Timestamp.now("UTC")]
        ask_page(link, "train", 60)
        wait_for(link, lambda figures: figures["rollout"])
        began.append(pd.Timestamp.now("UTC") - pd.Timedelta(seconds=2))  # It is asked only once a second.
        figures = wait_for(link, lambda figures: figures["rollout"]["ending"])
        began.append(pd.Timestamp.now("UTC"))
        server.kill()
        time.sleep(15)
        print(f"the rollout has {figures['rollout']['ending']}; the longest pauses, in seconds:")
        longest = {}
        for file in sorted(path.parent.glob("models/log/*.csv")):
            log = pd.read_csv(file, parse_dates=["utc"])
            phases = pd.cut(log.utc, [*began, log.utc.max()], labels=["training", "rollout", "no server"])
            longest[file.stem] = log.utc.diff().dt.total_seconds().groupby(phases).max()
        print(pd.DataFrame(longest).T.to_string())


def fifty(seconds=60):
    """Whether 50 sites take every reading that is due."""
    tables = atrium(copies=13)
    del tables["site"][50:]
    with (
        scenario_file(tables) as path,
        started("live", path, "--port", 0, "--out", path.with_name("out")) as fleet,
    ):
        page = link_of(fleet)
        before = wait_for(page, lambda figures: all(site["readings"] > 60 for site in figures["sites"]))
        family = family_of(fleet)
        used_s = -sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(seconds)
        used_s += sum(sum(process.cpu_times()[:2]) for process in family)
        after = live_figures(page, timeout_s=60)
        memory_mb = sum(getattr(p.memory_full_info(), "pss", 0) for p in family) / 1e6
    shares = [
        0.033 * (late["readings"] - early["readings"]) / (late["time_s"] - early["time_s"])
        for early, late in zip(before["sites"], after["sites"], strict=True)
    ]
    print(f"readings taken: {np.mean(shares):.1%} of those due, and {min(shares):.1%} at the worst site")
    print(f"the longest pause: {max(site['longest_pause_s'] for site in after['sites']):.2f} s")
    print(json.dumps({"cores": round(used_s / seconds, 2), "memory_mb": round(memory_mb)}))


PARTS = {part.__name__: part for part in (blockage, jumps, moved, edge, hour, day, pauses, fifty)} | {
    "atrium": walking
}

if __name__ == "__main__":
    for argument in sys.argv[1:] or ("pauses", "fifty"):
        name, *size = argument.split("=")
        print(f"{name}:", flush=True)
        PARTS[name](*map(int, size))
