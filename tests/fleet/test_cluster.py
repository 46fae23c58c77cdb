"""A real Dask scheduler and two workers, each a process bound to loopback."""

import json
import sys
import time

import psutil
import pytest

from risfleet.fleet.hosts.cluster import cluster_client, cluster_executor
from risfleet.fleet.in_memory import run_in_memory
from risfleet.fleet.process_pool import run_jobs
from risfleet.fleet.run import run
from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.training import Observer
from risfleet.support.errors import InputError, RisfleetError

from .live_fleet import PATIENCE_S, SMALL, Processes, free_url, scenario_file, wait_until

DASK = [sys.executable, "-m", "dask"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    pytest.importorskip("distributed")
    url, folder = free_url(), tmp_path_factory.mktemp("dask")
    loopback = "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    with Processes() as processes:
        scheduler = processes.start("scheduler", "--host", url, *loopback, command=DASK, cwd=folder)
        options = "--host", "127.0.0.1", *loopback, "--no-nanny", "--nthreads", 1, "--local-directory", folder
        workers = [processes.start("worker", url, *options, command=DASK, cwd=folder) for _ in range(2)]
        wait_until(lambda: psutil.Process(scheduler.pid).net_connections())
        with cluster_client(url) as client:
            client.wait_for_workers(2, PATIENCE_S)
        ends = [end for each in (scheduler, *workers) for end in psutil.Process(each.pid).net_connections()]
        assert {end.laddr.ip for end in ends} == {"127.0.0.1"}
        yield url, [psutil.Process(worker.pid) for worker in workers]


@pytest.fixture
def scenario():
    return load_scenario("four-surfaces", SMALL | {"training.rounds": 6})


def test_a_run_on_the_cluster_gives_the_same_model_and_leaves_nothing_there(cluster, scenario, tmp_path):
    url, workers = cluster

    class Census(Observer):
        def round_ended(self, report):
            self.counts = sorted(len(worker.children()) for worker in workers)

    run(scenario, tmp_path, cluster=url, processes=3, observer=(census := Census()))
    assert census.counts == [1, 2]
    assert (tmp_path / "model.onnx").read_bytes() == run_in_memory(scenario).model
    wait_until(lambda: not any(worker.children() for worker in workers))


def test_an_interrupted_run_leaves_nothing_there_either(cluster, scenario, tmp_path):
    url, workers = cluster

    class CtrlC(Observer):
        def round_ended(self, report):
            raise KeyboardInterrupt

    patient = scenario.model_copy(update={"faults": scenario.faults.model_copy(update={"give_up_s": 1000.0})})
    with pytest.raises(KeyboardInterrupt):
        run(patient, tmp_path, cluster=url, processes=1, observer=CtrlC())
    wait_until(lambda: not any(worker.children() for worker in workers))


def test_a_file_that_a_worker_lacks_is_named(cluster, tmp_path):
    (path := tmp_path / "s.toml").write_text("[[site]]\nname = 'lab'\ndata = 'absent.csv'\n")
    with pytest.raises(InputError, match=r"absent\.csv: no such file"):
        run(load_scenario(path), tmp_path / "run", cluster=cluster[0])


def test_compare_runs_on_the_cluster(cluster, scenario, tmp_path, risfleet):
    url, workers = cluster
    path = scenario_file(scenario, tmp_path / "s.toml")
    options = "--algorithms", "fedavg,drfa", "--seeds", 1, "--out", "out", "--json"
    assert json.loads(risfleet("compare", path, *options, "--cluster", url).stdout)
    assert any("onnxruntime" in mapped.path for worker in workers for mapped in worker.memory_maps())


def test_an_absent_scheduler_is_a_clear_error(scenario, tmp_path, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("risfleet.fleet.hosts.cluster._CONNECT_TIMEOUT_S", 0.2)
    with pytest.raises(InputError, match="cannot reach a Dask scheduler"):
        run(scenario, tmp_path, cluster=free_url())
    with pytest.raises(InputError, match="takes a scheduler's address"):
        run(scenario, tmp_path, cluster="tcp://[")


def test_work_ends_with_an_error_when_the_workers_never_come_back(cluster, monkeypatch):
    """It ends the cluster, so it comes last."""
    url, workers = cluster
    with cluster_executor(url) as executor:
        monkeypatch.setattr("risfleet.fleet.hosts.cluster._WORKER_TIMEOUT_S", 0.2)
        for worker in workers:
            worker.kill()
        with pytest.raises(RisfleetError, match="the cluster was lost"):  # noqa: SIM117
            with run_jobs(time.sleep, [1000], executor=executor) as finished:
                list(finished)
