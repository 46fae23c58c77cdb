"""The rows of `bench_commands.py`. Each prepares its input in the current folder, and says what to time."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from command_inputs import (
    CHANNEL,
    FIXED_PROBES,
    PROBES,
    SERVER,
    Lab,
    apart,
    scenario,
    surface,
    write_model,
    write_table,
)

LOADED = "load_scenario('s.toml')"


@dataclass(frozen=True)
class Job:
    arguments: str = ""
    call: str = ""
    """The same in Python, after `from risfleet import *` and `setup`."""
    setup: str = ""
    status: int = 0
    until: str = ""
    """For a command that never ends: how the line starts at which it is stopped."""
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    command: str
    size: int | None
    what: str
    job: Callable[[Lab, int | None], Job]


def calling(arguments: str, module: str, call: str) -> Job:
    return Job(arguments, call, f"from risfleet.{module} import *")


def running(observation, site, patterns=0, call=""):
    scenario(observation, site, patterns)
    return Job("s.toml --out run", call)


def run_table(observation, sweeps, patterns):
    apart(write_table, sweeps, patterns)
    return running(observation, {"name": "hall", "data": "sweeps.csv"})


def run_channels(lab, count):
    return running(CHANNEL, samples(count), call="run('s.toml', 'run')")


def samples(count):
    return surface(train_samples=count, test_samples=count // 5)


def run_surface(lab, elements):
    return running(FIXED_PROBES, surface(*{120: (10, 12), 1200: (30, 40)}[elements]), elements)


def run_refused(lab, _):
    scenario(CHANNEL, samples(10_000_000))
    return Job("s.toml --out run", status=2)


def evaluate(lab, count):
    model = lab.trained(FIXED_PROBES) / "sites" / "hall.onnx"
    scenario(FIXED_PROBES, surface(test_samples=count))
    return Job(f"{model} s.toml", f"evaluate('{model}', 's.toml')")


def dataset(lab, count):
    scenario(CHANNEL, surface(test_samples=count))
    return calling("s.toml --site hall --out test.npz", "fleet.dataset", f"site_dataset({LOADED}, 'hall')")


def live(lab, sites, duration_s):
    scenario(PROBES, surface(count=sites, motion={"speed_m_per_s": 0.7}))
    call = f"live({LOADED}, 'out', Operation(duration_s={duration_s}, port=0), fast=True)"
    return calling(f"s.toml --fast --duration-s {duration_s} --port 0 --out out", "live.launch", call)


def compare(lab, seeds):
    scenario(CHANNEL, surface(count=3))
    call = f"compare('s.toml', 'out', seeds={seeds}, rounds=20)"
    return Job(f"s.toml --seeds {seeds} --rounds 20 --out out", call)


def serve(lab, rounds):
    scenario(CHANNEL, surface())
    lab.start(f"controller s.toml --site hall --connect {SERVER}")
    call = f"serve(load_scenario('s.toml', {{'training.rounds': {rounds}}}), '{SERVER}', 'run', keys=None)"
    return calling(f"s.toml --bind {SERVER} --open --rounds {rounds} --out run", "fleet.hosts.serve", call)


def served(lab, site):
    scenario(CHANNEL, site)
    lab.start(f"serve s.toml --bind {SERVER} --open --out run", "listening")
    return f"--connect {SERVER}"


def controller(lab, count):
    arguments = f"s.toml --site hall --out models {served(lab, samples(count))}"
    call = f"take_part({LOADED}, 'hall', '{SERVER}', out='models')"
    return calling(arguments, "fleet.hosts.remote_site", call)


def rollback(lab, _):
    for name in ("hall.onnx", "hall.previous.onnx"):
        shutil.copy(lab.trained(FIXED_PROBES) / "sites" / "hall.onnx", name)
    return Job(".")


def keys(lab, sites):
    scenario(CHANNEL, surface(count=sites))
    return calling("s.toml", "ps.keys", f"make_keys(Path('keys'), {LOADED}.names)")


def status(lab, sites):
    return calling(served(lab, surface(count=sites)), "fleet.hosts.status", f"fleet_status('{SERVER}')")


def conformance_controller(lab, _):
    scenario(CHANNEL, surface())
    lab.start(f"controller s.toml --site hall --connect {SERVER}")
    return calling(f"--bind {SERVER} --open", "fleet.conformance.controller", f"check_controller('{SERVER}')")


def conformance_server(lab, sites):
    arguments = f"s.toml {served(lab, surface(count=sites))}"
    return calling(arguments, "fleet.conformance.server", f"check_server({LOADED}, '{SERVER}')")


def flash(lab, weights, port=None, samples=200):
    apart(write_model, weights, samples)
    port = port or lab.board()
    call = f"flash('model.onnx', '{port}', calibration='features.npy')"
    return Job(f"model.onnx --calibration features.npy --port {port}", call)


def on_board(arguments, call, lab, _=None, port=None):
    port = port or lab.board()
    setup = "from risfleet.hil.flashing import roll_back"
    return Job(f"{arguments} --port {port}", f"board = open_board('{port}', 'smp'); {call}", setup)


def infer(kind, lab, count):
    lab.do(f"flash {flash(lab, 25_000, port := lab.board(kind), count).arguments}")
    return on_board("features.npy", "board.choose('features.npy')", lab, port=port)


def board_rollback(lab, _):
    port = lab.board()
    for weights in (8000, 9000):
        lab.do(f"flash {flash(lab, weights, port).arguments}")
    return on_board("", "roll_back(board)", lab, port=port)


def on_bench(lab, arguments, call="", **bench):
    meter = lab.bench(**bench)
    return Job(f"s.toml {arguments.format(meter=meter)}", call)


def collect(lab, sweeps):
    lab.bench()
    setup = "from risfleet.fleet.bench.collect import *; from risfleet.fleet.bench.hardware import real_site"
    call = f"collect(scenario := {LOADED}, real_site(scenario), Route(sweeps={sweeps}))"
    return Job(f"s.toml --sweeps {sweeps} --pause-s 0", call, setup)


def export(lab, sweeps):
    lab.do(f"hil collect {collect(lab, 1).arguments}")
    title, header, *rows = (table := Path("sweeps.csv")).read_text().splitlines(keepends=True)
    with table.open("w") as file:
        file.write(title + header)
        file.writelines(f"{sweep + 1},{row.partition(',')[2]}" for sweep in range(sweeps) for row in rows)
    return Job("sweeps.csv --out exported.csv")


def steer(search, lab, patterns):
    return on_bench(lab, f"--search {search}", f"steer('s.toml', '{search}')", patterns=patterns)


def diagnose(lab, elements):
    return on_bench(lab, "--out out", "diagnose('s.toml')", side={64: (8, 8), 640: (20, 32)}[elements])


def pattern(lab, angles):
    moves = (
        f"--angles=-50:{50 - 100 / angles}:{100 / angles} --positioner {{meter}} --move 'SIM:AZ {{{{0}}}}'"
    )
    return on_bench(lab, f"{moves} --out out")


def draw(lab, draws):
    setup = "from risfleet.uplink.channels import *; from risfleet.uplink.settings import UplinkSettings"
    return Job(f"--draws {draws} --out drawn.npz", f"seeded_draws(UplinkSettings().layout, {draws})", setup)


def plan(lab, draws, elements=50, is_first=False):
    lab.do(f"uplink draw --draws {draws} --seed 7 --set layout.elements={elements} --out drawn.npz")
    if is_first:
        return Job("drawn.npz", environment={"NUMBA_CACHE_DIR": str(Path.cwd())})
    lab.do("uplink plan drawn.npz")
    setup = (
        "from risfleet.uplink.solver import *; from risfleet.uplink.channel_files import read_channels; "
        "from risfleet.uplink.settings import UplinkSettings; draws = read_channels('drawn.npz'); "
        "problem = Problem.from_settings(UplinkSettings()); Solver().plan(problem, draws[0])"
    )
    return Job("drawn.npz", "[Solver().plan(problem, draw) for draw in draws]", setup)


CASES = [
    Case("run", 10_000, "channel samples", run_channels),
    Case("run", 4, "sites", lambda _, n: running(CHANNEL, surface(count=n))),
    Case("run", 2000, "simulated sweeps", lambda _, n: running(PROBES, samples(n))),
    Case("run", 200_000, "readings in a table", lambda _, n: run_table(PROBES, n // 50, 50)),
    Case("run", 25, "patterns in a table, fixed probes", lambda _, n: run_table(FIXED_PROBES, 2000, n)),
    Case("run", 120, "elements and patterns, fixed probes", run_surface),
    Case("run", None, "refusing ten million samples", run_refused),
    Case("evaluate", 500, "test sweeps", evaluate),
    Case("init", None, "a scenario", lambda *_: Job()),
    Case("dataset", 2000, "samples", dataset),
    Case("live", 2, "sites, for 10 simulated seconds", lambda lab, n: live(lab, n, 10)),
    Case("live", 10, "simulated seconds, of 2 sites", lambda lab, n: live(lab, 2, n)),
    Case("compare", 1, "seeds of four algorithms", compare),
    Case("serve", 100, "rounds", serve),
    Case("controller", 5000, "channel samples", controller),
    Case("rollback", None, "a site's model", rollback),
    Case("keys", 100, "sites", keys),
    Case("status", 100, "sites", status),
    Case("conformance controller", None, "one controller", conformance_controller),
    Case("conformance server", 4, "sites", conformance_server),
    Case("flash", 10_000, "weights", flash),
    Case("board list", None, "this computer's ports", lambda *_: Job()),
    Case("board info", None, "one board", partial(on_board, "--driver smp", "board.info")),
    Case(
        "board set", None, "one pattern", partial(on_board, "on --driver smp", "board.set_pattern([1] * 256)")
    ),
    Case("board infer", 200, "samples", partial(infer, "smp")),
    Case("board infer", 200, "samples on QEMU", partial(infer, "qemu")),
    Case("board rollback", None, "one board", board_rollback),
    Case("board firmware", None, "one port", lambda *_: Job("stm32f446")),
    Case("board sim", None, "until `smp` is ready", lambda *_: Job("smp --tcp 0", until="ready")),
    Case("meter read", 500, "readings", lambda lab, n: on_bench(lab, f"--count {n}")),
    Case("hil collect", 2, "sweeps", collect),
    Case("hil export", 400, "sweeps", export),
    Case("hil steer", 120, "patterns, by sweep", partial(steer, "sweep")),
    Case("hil steer", 120, "patterns, by `bayes`", partial(steer, "bayes")),
    Case("hil track", 120, "patterns, for 1 s", lambda lab, n: on_bench(lab, "--duration-s 1", patterns=n)),
    Case("hil test", None, "one board", lambda lab, _: Job(f"--driver smp --port {lab.board()}")),
    Case("hil diagnose", 64, "elements", diagnose),
    Case("hil pattern", 20, "angles", pattern),
    Case("uplink draw", 1000, "draws", draw),
    Case("uplink plan", 1, "draws, first after installing", partial(plan, is_first=True)),
    Case("uplink plan", 1, "draws", plan),
    Case("uplink plan", 200, "draws", plan),
    Case("uplink plan", 100, "elements, 10 draws", lambda lab, n: plan(lab, 10, n)),
    Case("uplink train", 2, "episodes", lambda _, n: Job(f"--episodes {n} --out agent.onnx")),
    Case("uplink compare", 5, "draws", lambda _, n: Job(f"--no-agents --draws {n} --out out")),
]
