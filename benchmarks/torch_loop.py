"""FGDRA as one tuned PyTorch loop: `torch_loop.py ROUNDS THREADS` prints its rounds a second.

It has no modules, optimiser objects, data loaders or messages; batches are gathered once a round, and all
parameters are updated by one call.
"""

import math
import sys
import time

import torch
from published_work import BATCH_SIZE, NETWORK, SCENARIO, TRAINING, training_set
from torch.nn.functional import cross_entropy

from risfleet.support.seeding import random_stream


def loss(parameters: list[torch.Tensor], features: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    weight1, bias1, weight2, bias2, weight3, bias3 = parameters
    hidden = torch.addmm(bias2, torch.addmm(bias1, features, weight1).relu_(), weight2).relu_()
    return cross_entropy(torch.addmm(bias3, hidden, weight3), labels)


def rounds_per_s(rounds: int) -> float:
    sets = map(training_set, range(len(SCENARIO.site)))
    sites = [(torch.from_numpy(features), torch.from_numpy(targets.argmax(1))) for features, targets in sets]
    layers = NETWORK.layers(NETWORK.initial_weights(random_stream(0)))
    model = [torch.tensor(part) for layer in layers for part in (layer[:-1], layer[-1])]
    local = [part.clone().requires_grad_() for part in model]
    values = [part.detach() for part in local]
    duals = torch.full((len(sites),), 1 / len(sites))
    for number in range(-10, rounds):
        if number == 0:
            began_s = time.perf_counter()
        total = [torch.zeros_like(part) for part in model]
        for site in torch.multinomial(duals, TRAINING.sites_per_round).tolist():
            rows = torch.randint(len(sites[site][0]), ((TRAINING.local_steps + 1) * BATCH_SIZE,))
            batches = (array.index_select(0, rows).split(BATCH_SIZE) for array in sites[site])
            *steps, spare = zip(*batches, strict=True)
            torch._foreach_copy_(values, model)
            step = TRAINING.step * float(duals[site])
            for batch in steps:
                torch._foreach_add_(values, torch.autograd.grad(loss(local, *batch), local), alpha=-step)
            duals[site] *= math.exp(TRAINING.dual_step * float(loss(values, *spare)))
            torch._foreach_add_(total, values, alpha=1 / TRAINING.sites_per_round)
        model, duals = total, duals / duals.sum()
    return rounds / (time.perf_counter() - began_s)


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    print(rounds_per_s(int(sys.argv[1])))
