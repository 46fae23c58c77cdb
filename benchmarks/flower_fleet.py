"""FGDRA in Flower's fastest mode: `flower_fleet.py ROUNDS` prints its rounds a second.

That is `start_server` and `start_client` on loopback, with weights as raw bytes and no evaluation. The four
clients use risfleet's own NumPy trainer, so only the frameworks differ.
"""

import logging
import math
import os
import socket
import subprocess
import sys
import time

os.environ |= {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "OPENBLAS_NUM_THREADS": "1"}

import flwr
import numpy as np
from flwr.common import Code, FitIns, FitRes, Parameters, Status
from published_work import BATCH_SIZE, NETWORK, SCENARIO, TRAINING, training_set

from risfleet.models.numpy_trainer import NumpyTrainer
from risfleet.models.training import Examples

SITES = len(SCENARIO.site)
WARM_UP_ROUNDS = 10


def packed(weights):
    return Parameters([weights.tobytes()], "raw")


def unpacked(parameters):
    return np.frombuffer(parameters.tensors[0], np.float32)


class Site(flwr.client.Client):
    def __init__(self, site):
        self.examples, self.trainer = Examples(*training_set(site)), NumpyTrainer(NETWORK)
        self.rng = np.random.default_rng(site)

    def fit(self, ins):
        batches, dual = self.examples.draw(self.rng, TRAINING.local_steps + 1, BATCH_SIZE), ins.config["dual"]
        weights = self.trainer.descend(unpacked(ins.parameters), batches[:-1], TRAINING.step * dual)
        dual *= math.exp(TRAINING.dual_step * self.trainer.loss(weights, batches[-1:]))
        return FitRes(Status(Code.OK, ""), packed(weights), 1, {"dual": dual})


class Fgdra(flwr.server.strategy.FedAvg):
    def __init__(self):
        self.rng, self.duals, self.ends_s = np.random.default_rng(0), np.full(SITES, 1 / SITES), []
        super().__init__(fraction_evaluate=0, initial_parameters=packed(NETWORK.initial_weights(self.rng)))

    def configure_fit(self, server_round, parameters, client_manager):
        client_manager.wait_for(SITES, 60)
        self.clients = list(client_manager.all().values())
        drawn = self.rng.choice(SITES, TRAINING.sites_per_round, replace=False, p=self.duals)
        return [(self.clients[site], FitIns(parameters, {"dual": float(self.duals[site])})) for site in drawn]

    def aggregate_fit(self, server_round, results, failures):
        if failures:
            raise RuntimeError(failures)
        for client, result in results:
            self.duals[self.clients.index(client)] = result.metrics["dual"]
        self.duals /= self.duals.sum()
        self.ends_s.append(time.perf_counter())
        return packed(sum(unpacked(result.parameters) for _, result in results) / len(results)), {}


def rounds_per_s(rounds):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    clients = [subprocess.Popen([sys.executable, __file__, address, str(site)]) for site in range(SITES)]
    try:
        strategy, config = Fgdra(), flwr.server.ServerConfig(rounds + WARM_UP_ROUNDS, round_timeout=60)
        flwr.server.start_server(server_address=address, config=config, strategy=strategy)
    finally:
        for client in clients:
            client.kill()
    return rounds / (strategy.ends_s[-1] - strategy.ends_s[WARM_UP_ROUNDS - 1])


if __name__ == "__main__":
    logging.getLogger("flwr").setLevel(logging.ERROR)
    if len(sys.argv) == 2:
        print(rounds_per_s(int(sys.argv[1])))
    else:
        client = Site(int(sys.argv[2]))
        flwr.client.start_client(server_address=sys.argv[1], client=client, insecure=True, max_wait_time=60)
