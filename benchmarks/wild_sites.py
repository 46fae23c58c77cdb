"""What one wild site of `four-surfaces` costs the other three, against a run without that site."""

import argparse
import logging
from collections import deque
from statistics import fmean

import numpy as np
from threadpoolctl import threadpool_limits

from risfleet.controller.controller import Controller
from risfleet.fleet.in_memory import make_coordinator
from risfleet.fleet.scenario_files import load_scenario
from risfleet.ps.messages import Update
from risfleet.ps.training import Observer

NOISE = np.random.default_rng(0)
FAULTS = {
    "zeros": np.zeros_like,
    **{f"weights × {gain}": lambda w, gain=gain: gain * w for gain in (4, 1.5, 0.99)},
    **{
        f"noise of {deviation}": lambda w, deviation=deviation: w + NOISE.normal(0, deviation, w.shape)
        for deviation in (0.1, 0.01, 0.002)
    },
}


class WildController(Controller):
    def __init__(self, site, fault):
        super().__init__(site)
        self.fault = fault

    def answer(self, request):
        reply = super().answer(request)
        if isinstance(reply, Update):
            return Update(**dict(reply) | {"weights": self.fault(reply.weights)})
        return reply


def accuracies(scenario, controllers):
    """Of the sites that stay to the end, with the server's rules of `serve`."""
    coordinator, now_s = make_coordinator(scenario, Observer(), needs_everyone=False), 0.0
    to_server = deque((peer, b"") for peer in controllers)
    while coordinator.result is None:
        if to_server:
            peer, message = to_server.popleft()
            outgoing = coordinator.receive(peer, None, message, now_s)
        else:
            outgoing = coordinator.tick(now_s := now_s + 1)
        to_server += [(peer, reply) for peer, sent in outgoing if (reply := controllers[peer].handle(sent))]
    return {site.description.site: site.global_score.accuracy for site in coordinator.result.sites.values()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    logging.disable(logging.WARNING)
    costs = {name: [] for name in FAULTS}
    for seed in parser.parse_args().seeds:
        scenario = load_scenario("four-surfaces", {"seed": seed, "training.evaluations": 0})
        everyone = {site.name.encode(): Controller(site) for site in scenario.sites()}
        for wild, controller in everyone.items():
            honest = {peer: each for peer, each in everyone.items() if peer != wild}
            without, culprit = accuracies(scenario, honest), WildController(controller.site, None)
            for name, culprit.fault in FAULTS.items():
                beside = accuracies(scenario, honest | {wild: culprit})
                costs[name].append([100 * (without[site] - beside[site]) for site in without])
    print("| The site returns | Points that the others lose | In the worst run | At the worst site |")
    print("| --- | --- | --- | --- |")
    for name, runs in costs.items():
        means = list(map(fmean, runs))
        print(f"| {name} | {fmean(means):.2f} | {max(means):.2f} | {max(map(max, runs)):.2f} |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
