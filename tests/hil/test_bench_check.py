import numpy as np
import pytest

from risfleet.hil.bench_check import BenchRefused, check_bench
from risfleet.radio.sweeps import read_sweeps


class TableBench:
    """Pattern `[k]` has the level `levels_dbm[k]`. `show` makes a reading from all the true ones."""

    def __init__(self, levels_dbm, noise_db, seed, show=lambda history, rng: history[-1]):
        self.patterns = np.arange(len(levels_dbm), dtype=np.uint8)[:, None]
        self._levels_dbm, self._noise_db, self._show = levels_dbm, noise_db, show
        self._rng, self._history = np.random.default_rng(seed), []

    def set_pattern(self, states):
        self._level_dbm = self._levels_dbm[states[0]]

    def read_dbm(self):
        self._history.append(self._level_dbm + self._rng.normal(0, self._noise_db))
        return round(self._show(self._history, self._rng), 2)

    def check(self):
        return check_bench(self, self, self.patterns)


def levels(seed, count=64):
    return np.random.default_rng(seed).uniform(-70, -50, count)


FAULTS = {
    "max-hold": lambda history, rng: max(history),
    "max-hold of two": lambda history, rng: max(history[-2:]),
    "one reading late": lambda history, rng: history[-2:][0],
    "sometimes late": lambda history, rng: history[-2:][0 if rng.random() < 0.4 else -1],
    "trace averaging": lambda history, rng: np.mean(history[-4:]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_carry_over_is_refused_by_name(fault):
    for seed in range(20):
        with pytest.raises(BenchRefused, match="carry over"):
            TableBench(levels(seed), 0.2, seed, FAULTS[fault]).check()


@pytest.mark.parametrize("noise_db", [0, 0.02, 2])
def test_readings_that_ignore_the_pattern_are_refused(noise_db):
    for seed in range(20):
        with pytest.raises(BenchRefused, match=r"^readings do not depend on the pattern"):
            TableBench(np.full(64, -60.0), noise_db, seed).check()


@pytest.mark.parametrize(("count", "noise_db"), [(64, 0), (64, 0.05), (64, 3), (4, 0.05)])
def test_a_sound_bench_passes(count, noise_db):
    for seed in range(50):
        assert TableBench(levels(seed, count), noise_db, seed).check().contrast_db > 0


def test_measured_benches_pass_even_where_patterns_differ_little(shared_data):
    columns = ["position", "position", "pattern", "ignore", "power_dbm"]
    sweeps_dbm = read_sweeps(shared_data / "measured" / "chamber_2m.csv", columns=columns).power_dbm
    assert np.ptp(sweeps_dbm, axis=1).min() < 1
    for seed, levels_dbm in enumerate(sweeps_dbm[::3]):
        assert TableBench(levels_dbm, 0.05, seed).check().contrast_db > 0.3
