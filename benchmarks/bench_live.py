"""An operating fleet: `python benchmarks/bench_live.py [PART ...]`. docs/live.md has the figures.

With no part it takes those in real time, `pauses` and `fifty`, which need a quiet machine. The others run on
the simulated clock: `atrium`, `blockage`, `jumps`, `moved`, `hour` and `day`.
"""

import json
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pandas as pd
import psutil
import tomli_w

from risfleet.fleet.scenario_files import load_scenario
from risfleet.live.launch import Operation, live
from risfleet.live.status import live_figures

COMMAND = [sys.executable, "-m", "risfleet"]
SEEDS = range(3)
QUICK = {"live.probation_s": 5.0}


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


def link_of(process):
    return next(filter(None, (re.search(r"(http\S+)#token=(\S+)", line) for line in process.stderr))).groups()


def wait_for(page, condition, patience_s=1800):
    deadline_s = time.monotonic() + patience_s
    while not condition(figures := live_figures(page, timeout_s=60)):
        if time.monotonic() > deadline_s:
            sys.exit(f"waited in vain: {figures['events']}")
        time.sleep(1)
    return figures


def alarms_of(summary):
    return [event for event in summary["events"] if event["kind"] == "alarm"]


def walking():
    """Loss and outage at each site of `atrium`, over ten runs of 120 s."""
    runs = [fast(atrium({"seed": seed}), 120)[0] for seed in range(10)]
    sites = pd.DataFrame([site for summary in runs for site in summary["sites"]])
    print(sites.groupby("name", sort=False)[["loss_db", "outage_share"]].agg(["mean", "max"]).round(3))
    within = (sites.loss_db <= 0.6) & (sites.outage_share <= 0.03)
    alarms = sum(len(alarms_of(run)) for run in runs)
    print(f"within 0.6 dB and 3%: {within.sum()} of {len(sites)}; alarms: {alarms}")


def blockage():
    """How long after a blockage of 0.5 to 2 s the link is back within 3 dB, for three readings."""
    events = [{"at_s": 10.0 * count, "blocked_for_s": 0.5 * (1 + count % 4)} for count in range(1, 9)]
    waits_s, alarms = [], 0
    for seed in SEEDS:
        summary, logs = fast(atrium({"seed": seed, "site.motion.events": events}), 90)
        alarms += len(alarms_of(summary))
        for log in logs.values():
            up_s = log.time_s[log.loss_db[::-1].rolling(3).max()[::-1] <= 3].to_numpy()
            ends_s = np.array([event["at_s"] + event["blocked_for_s"] for event in events])
            waits_s += list(np.append(up_s, np.inf)[np.searchsorted(up_s, ends_s)] - ends_s)
    median, tenth, worst = np.percentile(waits_s, [50, 90, 100])
    print(f"{len(waits_s)} blockages: back within 0.7 s after {np.mean(np.array(waits_s) <= 0.7):.0%}")
    print(f"median {median:.2f} s, 90th percentile {tenth:.2f} s, worst {worst:.2f} s; alarms: {alarms}")


def jumps():
    """How often, and how soon, a transmitter that moves by 8° either way raises the alarm."""
    delays_s, count = [], 0
    for seed in range(10):
        events = [{"at_s": 10.0, "transmitter_moves_deg": 8.0 * (-1) ** seed}]
        summary, _ = fast(atrium({"seed": seed, "site.motion.events": events}), 22)
        found = [event for event in alarms_of(summary) if event["text"].startswith("room")]
        delays_s += [event["time_s"] - 10 for event in found if event["time_s"] >= 10]
        count += len(summary["sites"])
    print(f"alarmed at {len(delays_s)} of {count} moves, within {max(delays_s):.1f} s")


def moved(seeds=SEEDS):
    """The whole story at the first site of `atrium`, against a twin that is drawn for the new place."""
    for seed in seeds:
        events = [{"at_s": 10.0, "transmitter_moves_deg": 8.0}]
        tables = atrium({"seed": seed, "site.opensourceris.motion.events": events}, slice(1))
        tables["training"]["sites_per_round"] = 1
        summary, logs = fast(tables, 600)
        for event in summary["events"]:
            print(f"  {event['time_s']:6.1f} s {event['text']}")
        # The same walk and the same scatterers: its transmitter is set down twice at the new place.
        site = tables["site"][0]
        site["transmitter_azimuth_deg"] += 8
        site["motion"]["events"] = [{"at_s": 0.0, "transmitter_moves_deg": 1e-6}]
        tables["live"] = {"sweep_share": 0.0}
        since_s = max((event["time_s"] for event in summary["events"]), default=10)
        (log,), (twin,) = logs.values(), fast(tables, 600)[1].values()
        short_db = twin.power_dbm[twin.time_s > since_s].mean() - log.power_dbm[log.time_s > since_s].mean()
        share = (log.activity == "recording").sum() / max(
            ((log.time_s > 10) & (log.time_s <= since_s)).sum(), 1
        )
        print(
            f"seed {seed}: {short_db:.2f} dB below the twin from {since_s:.0f} s on; sweeps took {share:.1%}"
        )


def hour():
    summary, _ = fast(atrium({"training.sites_per_round": 1}, slice(2)), 3600)
    print(f"a healthy hour at each of two sites: {alarms_of(summary) or 'no alarm'}")


def day():
    """The memory of all processes, and the size of the log, over a day at one site.

    To save an hour, the receiver stands still and a reading takes 0.5 s. The log's limit is cut to match.
    """
    slow = {"site.motion.reading_s": 0.5, "site.motion.speed_m_per_s": 0.0, "live.log_mb": 6.6}
    tables = atrium({"training.sites_per_round": 1} | slow, slice(1))
    with (
        scenario_file(tables) as path,
        started("live", path, "--fast", "--port", 0, "--out", path.with_name("out")) as fleet,
    ):
        page, _ = link_of(fleet)
        for hours in (1, 2, 6, 12, 18, 24):
            figures = wait_for(page, lambda figures, hours=hours: figures["time_s"] >= 3600 * hours, 7200)
            family = [launcher := psutil.Process(fleet.pid), *launcher.children(recursive=True)]
            sizes_mb = [round(process.memory_info().rss / 1e6, 1) for process in family]
            log_mb = sum(file.stat().st_size for file in path.parent.glob("out/log/*")) / 1e6
            raised = figures["sites"][0]["alarms_raised"]
            print(f"{hours:2} h: {sizes_mb} MB; log {log_mb:.0f} MB; alarms {raised}", flush=True)


def pauses():
    """The longest time between two readings, through a training, a rollout and the server's death."""
    with scenario_file(atrium(QUICK)) as path, ExitStack() as stack:
        options = (
            "--live",
            "--open",
            "--bind",
            "tcp://127.0.0.1:*",
            "--port",
            0,
            "--out",
            path.with_name("server"),
        )
        server = stack.enter_context(started("serve", path, *options))
        page, token = link_of(server)
        url = re.search(r"tcp://\S+", server.stderr.readline())[0]
        for name in load_scenario(path).names:
            options = "--site", name, "--connect", url, "--steer", "--out", path.with_name("models")
            stack.enter_context(started("controller", path, *options))
        wait_for(page, lambda figures: all(site["readings"] > 150 for site in figures["sites"]))
        asking = Request(f"{page}api/train", method="POST", headers={"Authorization": f"Bearer {token}"})
        build_opener(ProxyHandler({})).open(asking, timeout=60).close()
        figures = wait_for(page, lambda figures: figures["rollout"] and figures["rollout"]["ending"])
        server.kill()
        time.sleep(15)
        print(f"the rollout has {figures['rollout']['ending']}")
        for file in sorted(path.parent.glob("models/log/*.csv")):
            log = pd.read_csv(file)[150:]  # The other controllers were still starting.
            print(f"{file.stem}: at most {log.time_s.diff().max():.3f} s, with {log.model.nunique()} models")


def fifty():
    """Whether 50 sites take every reading that is due, for a minute."""
    tables = atrium(copies=13)
    del tables["site"][50:]
    with (
        scenario_file(tables) as path,
        started("live", path, "--port", 0, "--out", path.with_name("out")) as fleet,
    ):
        page, _ = link_of(fleet)
        before = wait_for(page, lambda figures: all(site["readings"] > 60 for site in figures["sites"]))
        family = [launcher := psutil.Process(fleet.pid), *launcher.children(recursive=True)]
        used_s = -sum(sum(process.cpu_times()[:2]) for process in family)
        time.sleep(60)
        used_s += sum(sum(process.cpu_times()[:2]) for process in family)
        after = live_figures(page, timeout_s=60)
        memory_mb = sum(getattr(p.memory_full_info(), "pss", 0) for p in family) / 1e6
    shares = [
        0.033 * (late["readings"] - early["readings"]) / (late["time_s"] - early["time_s"])
        for early, late in zip(before["sites"], after["sites"], strict=True)
    ]
    print(f"readings taken: {np.mean(shares):.1%} of those due, and {min(shares):.1%} at the worst site")
    print(json.dumps({"cores": round(used_s / 60, 2), "memory_mb": round(memory_mb)}))


PARTS = {part.__name__: part for part in (blockage, jumps, moved, hour, day, pauses, fifty)} | {
    "atrium": walking
}

if __name__ == "__main__":
    for name in sys.argv[1:] or ("pauses", "fifty"):
        print(f"{name}:", flush=True)
        PARTS[name]()
