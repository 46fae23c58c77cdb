import json
import shutil
import subprocess
from contextlib import closing

import pytest
import zmq

from risfleet.controller.kept_models import KeptModels
from risfleet.fleet.hosts.remote_site import take_part
from risfleet.fleet.hosts.serve import serve
from risfleet.fleet.hosts.status import fleet_status, status_text
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.access import check_port, stays_on_this_machine
from risfleet.ps.client import connect, make_socket
from risfleet.ps.keys import make_keys, read_authenticator, read_credentials
from risfleet.ps.training import Observer
from risfleet.support.errors import InputError, RisfleetError

from .live_fleet import (
    PATIENCE_S,
    SMALL,
    Processes,
    Relay,
    free_url,
    in_background,
    scenario_file,
    wait_until,
)


@pytest.fixture
def scenario():
    return load_scenario("four-surfaces", SMALL | {"training.rounds": 5})


@pytest.fixture
def keys(tmp_path, scenario):
    make_keys(tmp_path / "keys", scenario.names)
    return tmp_path / "keys"


def host_keys(folder, files):
    """A folder with copies of `files`, a map from their names there to their sources."""
    folder.mkdir()
    for name, source in files.items():
        shutil.copy(source, folder / name)
    return folder


def test_a_keyed_fleet_admits_only_its_own_and_gives_the_result_of_run(tmp_path, scenario, keys, risfleet):
    url, strangers = free_url(), tmp_path / "strangers"
    make_keys(strangers, scenario.names)
    server = in_background(serve, scenario, url, tmp_path / "run", keys=keys)
    fleet_status(url, keys=keys, timeout_s=PATIENCE_S)

    def as_half(folder, secret, server_key=keys / "server.key"):
        files = {"server.key": server_key, "site-half.key_secret": secret}
        return in_background(take_part, scenario, "half", url, keys=host_keys(tmp_path / folder, files))

    attempts = {
        "refused this key": as_half("a", strangers / "site-half.key_secret"),
        "its key is for full": as_half("b", keys / "site-full.key_secret"),
        "another server's": as_half("c", keys / "site-half.key_secret", strangers / "server.key"),
        "may need --keys": in_background(take_part, scenario, "half", url),
    }
    with zmq.Context() as context, make_socket(context, read_credentials(keys, "<status>"), 10) as onlooker:
        connect(onlooker, url)
        for cause, attempt in attempts.items():
            with pytest.raises(InputError, match=cause):
                attempt.result(PATIENCE_S)
        assert not onlooker.poll(0), "the status key's knock was answered"
    assert {site.state for site in fleet_status(url, keys=keys).sites} == {"absent"}

    with closing(Relay(url)) as relay:
        files = {name: keys / name for name in ("server.key", "site-half.key_secret")}
        own = host_keys(tmp_path / "own", files)
        half = in_background(take_part, scenario, "half", relay.url, keys=own, out=tmp_path / "kept")
        wait_until(lambda: "half     ready" in status_text(fleet_status(url, keys=keys)))
        status = json.loads(risfleet("status", "--connect", url, "--keys", keys, "--json").stdout)
        assert [site["state"] for site in status["sites"]] == ["absent", "absent", "ready", "absent"]
        for name in ("eighth", "quarter", "full"):
            in_background(take_part, scenario, name, url, keys=keys)
        server.result(PATIENCE_S)
        half.result(PATIENCE_S)
    assert len(relay.carried) > 10_000
    assert b"weights" not in relay.carried
    assert (tmp_path / "run" / "model.onnx").read_bytes() == run_in_memory(scenario).model
    assert {path.name for path in (tmp_path / "kept").glob("*.onnx")} == {"half.onnx", "half.previous.onnx"}
    assert (tmp_path / "kept" / "half.onnx").read_bytes() == (tmp_path / "run/sites/half.onnx").read_bytes()


def test_keys_are_private_and_never_replaced(keys, scenario):
    before = {path: path.read_bytes() for path in keys.iterdir()}
    assert {path.stat().st_mode & 0o077 for path in (keys, *before)} == {0}
    before.pop(moved := keys / "site-half.key_secret")
    moved.unlink()
    assert make_keys(keys, [*scenario.names, "server"]) == [keys / "site-server.key_secret"]
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda keys: (keys / "server.key_secret").chmod(0o644), "chmod 600"),
        (lambda keys: (keys / "site-half.key").unlink(), "site-half.key: no such file"),
        (lambda keys: (keys / "site-half.key").write_text('public-key = "short"'), "not a key file"),
        (lambda keys: (keys / "server.key_secret").write_bytes(b"\xff"), "not a key file"),
        (lambda keys: shutil.copy(keys / "site-half.key", keys / "site-full.key"), "one site only"),
    ],
)
def test_unsound_keys_are_refused(keys, scenario, spoil, cause):
    spoil(keys)
    with pytest.raises(InputError, match=cause):
        read_authenticator(keys, scenario.names)


@pytest.mark.parametrize(
    ("url", "is_local"),
    [
        *[(url, True) for url in ("tcp://127.0.0.1:5", "tcp://localhost:5", "tcp://[::1]:5", "ipc://socket")],
        *[(url, False) for url in ("tcp://*:5", "tcp://0.0.0.0:5", "tcp://[::]:5", "tcp://eth0:5")],
        *[(url, False) for url in ("tcp://127.0.0.1.example:5", "tcp://127.0.0.1:1;0.0.0.0:5", "")],
    ],
)
def test_only_loopback_and_ipc_count_as_this_machine(url, is_local):
    assert stays_on_this_machine(url) == is_local


def test_an_open_server_refuses_any_other_address(tmp_path, scenario):
    with pytest.raises(InputError, match="--open lets anyone join"):
        serve(scenario, "nowhere://", tmp_path / "run", keys=None)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("port", ["70000", "55x5", ""])
def test_a_mistyped_port_is_not_taken_for_another(port):
    with pytest.raises(InputError, match="a port up to 65535"):
        check_port(f"tcp://127.0.0.1:{port}")


@pytest.mark.parametrize(
    ("url", "cause"), [("tcp://127.0.0.1:65536", "a port up to"), ("ipc://" + "a" * 300, "cannot listen")]
)
def test_an_unusable_address_is_a_clear_error(tmp_path, scenario, url, cause):
    with pytest.raises(InputError, match=cause):
        serve(scenario, url, tmp_path / "run", keys=None)


def test_an_ipc_address_never_replaces_a_file(tmp_path, scenario):
    (path := tmp_path / "sweeps.csv").write_text("1")
    with pytest.raises(InputError, match="would delete"):
        serve(scenario, f"ipc://{path}", tmp_path / "run", keys=None)
    assert path.read_text() == "1"


def test_each_end_reads_only_its_own_data_and_gives_up_clearly(tmp_path):
    (path := tmp_path / "s.toml").write_text(
        "observation.kind = 'probes'\nfaults = { join_wait_s = 0.2, give_up_s = 0.5 }\n"
        "[[site]]\nname = 'here'\nsurface = { rows = 2, columns = 2, pitch_wavelengths = 0.5, bits = 1 }\n"
        "[[site]]\nname = 'there'\ndata = 'elsewhere.csv'\n"
    )
    scenario, url = load_scenario(path), f"ipc://{tmp_path}/s"
    with pytest.raises(RisfleetError, match=r"no quorum .* absent: here, there"):
        serve(scenario, url, tmp_path / "run", keys=None)
    with pytest.raises(RisfleetError, match="heard nothing from"):
        take_part(scenario, "here", url)


def test_a_controller_steers_on_when_the_server_is_lost(tmp_path):
    probing = {"observation.kind": "probes", "observation.probes": 3, "observation.search_passes": 1}
    scenario = load_scenario("city", SMALL | probing | {"site.count": 1, "training.sites_per_round": 1})
    url, kept, path = free_url(), tmp_path / "kept", scenario_file(scenario, tmp_path / "s.toml")

    class PowerCut(Observer):
        def round_ended(self, report):
            if report.scores:
                raise KeyboardInterrupt

    with Processes() as processes:
        options = "--site", "site-1", "--connect", url, "--out", kept, "--steer", "--pause-s", 0.05, "--json"
        controller = processes.start(
            "controller", path, *options, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
        with pytest.raises(KeyboardInterrupt):
            serve(scenario, url, tmp_path / "run", keys=None, observer=PowerCut())
        assert any(b"lost the server" in line for line in controller.stdout)
        assert [json.loads(controller.stdout.readline())["readings"] for _ in range(3)] == [5, 5, 5]
        controller.terminate()
        assert controller.wait(PATIENCE_S) == 130
    assert KeptModels("site-1", kept).best.card.codebook.shape == (4, 16)
