"""Real servers, controllers and faults on loopback, for the tests and for benchmarks/faults.py."""

import contextlib
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import Future

import numpy as np
import psutil
import tomli_w
import warm_start

from risfleet.fleet.dataset import site_dataset
from risfleet.fleet.hosts.serve import serve
from risfleet.fleet.workers import host_sites
from risfleet.models.runtime import Classifier
from risfleet.ps.access import Credentials
from risfleet.ps.training import Observer

COMMAND = warm_start.COLD
PATIENCE_S = 90
SMALL = {
    "site.train_samples": 300,
    "site.test_samples": 100,
    "site.surface.rows": 4,
    "site.surface.columns": 4,
    "training.hidden": [16],
    "training.evaluations": 2,
    "faults.give_up_s": PATIENCE_S,
}


_reserved = []


def free_url():
    """On Linux the port stays bound, so that no other test is given it. A server that names it may listen."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, True)
    holder.bind(("127.0.0.1", 0))
    url = f"tcp://127.0.0.1:{holder.getsockname()[1]}"
    _reserved.append(holder) if sys.platform == "linux" else holder.close()
    return url


def scenario_file(scenario, path):
    path.write_text(tomli_w.dumps(scenario.as_tables()), encoding="utf-8")
    return path


def wait_until(condition):
    deadline_s = time.monotonic() + PATIENCE_S
    while (asked_s := time.monotonic()) < deadline_s:
        if found := condition():
            return found
        # A costly question is asked less often, or it would starve what it waits for.
        time.sleep(min(0.01 + 20 * (time.monotonic() - asked_s), 0.2))
    raise AssertionError("waited in vain")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def in_background(function, *arguments, **options):
    future = Future()

    def work():
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def host(scenario, names, url):
    """Controllers for an open server, on a thread."""
    return in_background(
        host_sites, [(scenario.site_named(name), Credentials()) for name in names], url, scenario.faults
    )


class Processes(contextlib.ExitStack):
    """Starts commands, each in a process group of its own, and leaves none behind."""

    def start(self, *arguments, command=None, **options):
        options = {
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
            "start_new_session": True,
        } | options
        if command:
            process = subprocess.Popen([*command, *map(str, arguments)], **options)
        else:
            process = warm_start.start(*arguments, **options)
        self.enter_context(process)
        self.callback(lambda: process.poll() is None and os.killpg(process.pid, signal.SIGKILL))
        return process


class Relay:
    """Carries TCP to `target` while `flowing` is set. Meanwhile connections stay open and nothing arrives."""

    def __init__(self, target):
        self.flowing = threading.Event()
        self.flowing.set()
        self.carried = bytearray()
        self._target = "127.0.0.1", int(target.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._other_end = {}
        self._closed = False
        self.url = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self._done = in_background(self._carry)

    def close(self):
        self._closed = True
        self._done.result(PATIENCE_S)
        for end in (self._listener, *self._other_end):
            end.close()

    def _carry(self):
        while not self._closed:
            if self.flowing.wait(0.05):
                for end in select.select([self._listener, *self._other_end], [], [], 0.05)[0][:1]:
                    self._accept() if end is self._listener else self._forward(end)

    def _accept(self):
        near, _ = self._listener.accept()
        try:
            far = socket.create_connection(self._target)
        except OSError:
            near.close()
            return
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self._other_end |= {near: far, far: near}

    def _forward(self, end):
        with contextlib.suppress(OSError):
            if data := end.recv(2**20):
                self.carried += data[: max(2**20 - len(self.carried), 0)]
                self._other_end[end].sendall(data)
                return
        self._other_end.pop(other := self._other_end.pop(end)).close()
        other.close()


def accuracies(scenario, model_path):
    """The model's accuracy on each site's test samples, whether or not the site stayed to the end."""
    model, found = Classifier.load(model_path), {}
    for name in scenario.names:
        data = site_dataset(scenario, name)
        chosen = np.take_along_axis(data["power"], model.scores(data["features"]).argmax(1, keepdims=True), 1)
        found[name] = float(np.mean(chosen[:, 0] >= data["power"].max(axis=1) * 0.99999))
    return found


class _Saboteur(Observer):
    """Strikes after a fifth of the rounds and relents after half. Then it idles till its victims return."""

    def __init__(self, rounds, strike, relent, returning):
        self._actions = {rounds // 5: strike, rounds // 2: relent}
        self._relented_round = rounds // 2
        self._away = set(returning)

    def round_ended(self, report):
        self._actions.get(report.state.round, lambda: None)()
        if report.state.round > self._relented_round and self._away:
            self._away -= set(report.sites)
            time.sleep(0.01 * (report.state.round - self._relented_round))


def serve_through_faults(scenario, folder, faults):
    """The summary of a run in which each site of `faults` is killed, frozen, restarted or cut off."""
    url, path = free_url(), scenario_file(scenario, folder.with_suffix(".toml"))
    with Processes() as processes:
        relay = processes.enter_context(contextlib.closing(Relay(url)))

        def start(name):
            through = relay.url if faults[name] == "cut off" else url
            return processes.start("controller", path, "--site", name, "--connect", through)

        def strike():
            relay.flowing.clear()
            for name, fault in faults.items():
                if fault != "cut off":
                    victims[name].send_signal(signal.SIGSTOP if fault == "frozen" else signal.SIGKILL)

        def relent():
            relay.flowing.set()
            for name, fault in faults.items():
                if fault == "frozen":
                    victims[name].send_signal(signal.SIGCONT)
                elif fault == "restarted":
                    victims[name] = start(name)

        victims = {name: start(name) for name in faults}
        others = host(scenario, [name for name in scenario.names if name not in faults], url)
        returning = [scenario.names.index(name) for name, fault in faults.items() if fault != "killed"]
        saboteur = _Saboteur(scenario.training.rounds, strike, relent, returning)
        summary = serve(scenario, url, folder, keys=None, observer=saboteur)
        others.result(PATIENCE_S)
    return summary
