import numpy as np
import pytest

from risfleet.controller.steering import choose
from risfleet.radio.panel import ideal_states
from risfleet.steering.searches import Greedy, Sweep
from risfleet.steering.strategy import SiteKnowledge


class Channel:
    def __init__(self, gains, bits):
        self.gains, self.states, self.readings = gains.ravel(), ideal_states(bits), 0

    def set_pattern(self, states):
        self.pattern = states.copy()

    def read_dbm(self):
        self.readings += 1
        return 20 * np.log10(abs(self.gains @ self.states[self.pattern]) + 1e-12)


@pytest.mark.parametrize(("method", "groups"), [("columns", 8), ("elements", 48), ("greedy", 56)])
@pytest.mark.parametrize("bits", [1, 2])
def test_greedy_searches_align_a_tilted_wave(method, groups, bits):
    channel = Channel(np.tile(np.exp(0.9j * np.arange(8)), (6, 1)), bits)
    found = choose(Greedy(SiteKnowledge(0, None, (6, 8), 2**bits), method), channel, channel)
    assert found.readings == channel.readings == 1 + groups * (2**bits - 1)
    assert np.array_equal(channel.pattern, found.states)
    assert found.power_dbm == channel.read_dbm()
    # All off is 18 dB below perfect alignment; one bit can come within 3.9 dB of it, two within 0.9 dB.
    assert found.power_dbm > 20 * np.log10(48) - (6.0, 3.0)[bits - 1]


def test_a_full_sweep_leaves_the_best_pattern_set():
    codebook = np.random.default_rng(0).integers(2, size=(10, 32), dtype=np.uint8)
    channel = Channel(1 - 2.0 * codebook[6], bits=1)
    found = choose(Sweep(SiteKnowledge(10, codebook)), channel, channel)
    assert (found.pattern, found.readings) == (6, 10)
    assert np.array_equal(channel.pattern, codebook[6])
