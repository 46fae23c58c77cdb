"""FGDRA as one tuned PyTorch loop: `torch_loop.py ROUNDS THREADS STYLE` prints its rounds a second.

Neither style has data loaders or messages, and both gather a round's batches at once. `module` uses
`nn.Sequential` and a fused `optim.SGD`. `bare` drops those too, for `addmm` and one call that updates all.
"""

import math
import sys
import time

import torch
from published_work import BATCH_SIZE, NETWORK, SCENARIO, TRAINING, training_set
from torch import nn
from torch.nn.functional import cross_entropy

from risfleet.support.seeding import random_stream


class Bare:
    def __init__(self):
        layers = NETWORK.layers(NETWORK.initial_weights(random_stream(0)))
        parts = [part for layer in layers for part in (layer[:-1], layer[-1])]
        self.parameters = [torch.tensor(part, requires_grad=True) for part in parts]
        self.values = [part.detach() for part in self.parameters]

    def loss(self, features, labels):
        weight1, bias1, weight2, bias2, weight3, bias3 = self.parameters
        hidden = torch.addmm(bias2, torch.addmm(bias1, features, weight1).relu_(), weight2).relu_()
        return cross_entropy(torch.addmm(bias3, hidden, weight3), labels)

    def descend(self, batches, step):
        for batch in batches:
            gradients = torch.autograd.grad(self.loss(*batch), self.parameters)
            torch._foreach_add_(self.values, gradients, alpha=-step)


class Module:
    def __init__(self):
        hidden = nn.Linear(400, 64), nn.ReLU(True), nn.Linear(64, 32), nn.ReLU(True)
        self.network = nn.Sequential(*hidden, nn.Linear(32, 4))
        self.optimiser = torch.optim.SGD(self.network.parameters(), fused=True)
        self.values = [part.detach() for part in self.network.parameters()]

    def loss(self, features, labels):
        return cross_entropy(self.network(features), labels)

    def descend(self, batches, step):
        self.optimiser.param_groups[0]["lr"] = step
        for batch in batches:
            self.optimiser.zero_grad()
            self.loss(*batch).backward()
            self.optimiser.step()


def rounds_per_s(rounds, local):
    sets = map(training_set, range(len(SCENARIO.site)))
    sites = [(torch.from_numpy(features), torch.from_numpy(targets.argmax(1))) for features, targets in sets]
    model, duals = [part.clone() for part in local.values], torch.full((len(sites),), 1 / len(sites))
    for number in range(-10, rounds):
        if number == 0:
            began_s = time.perf_counter()
        total = [torch.zeros_like(part) for part in model]
        for site in torch.multinomial(duals, TRAINING.sites_per_round).tolist():
            rows = torch.randint(len(sites[site][0]), ((TRAINING.local_steps + 1) * BATCH_SIZE,))
            batches = (array.index_select(0, rows).split(BATCH_SIZE) for array in sites[site])
            *steps, spare = zip(*batches, strict=True)
            torch._foreach_copy_(local.values, model)
            local.descend(steps, TRAINING.step * float(duals[site]))
            with torch.no_grad():
                duals[site] *= math.exp(TRAINING.dual_step * float(local.loss(*spare)))
            torch._foreach_add_(total, local.values, alpha=1 / TRAINING.sites_per_round)
        model, duals = total, duals / duals.sum()
    return rounds / (time.perf_counter() - began_s)


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    print(rounds_per_s(int(sys.argv[1]), {"bare": Bare, "module": Module}[sys.argv[3]]()))
