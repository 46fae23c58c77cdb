from contextlib import ExitStack

import numpy as np
import pytest

from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.faults import Faults
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis


@pytest.fixture
def emulate(tmp_path):
    """Starts an emulator for the length of the test. Its `device` is the truth about the pattern."""
    with ExitStack() as stack:
        links = (tmp_path / f"board-{number}" for number in range(100))

        def start(transport="pty", device=None, baud=0, **faults):
            device = device or EmulatedOpenSourceRis(boot_s=0.02)
            link = next(links) if transport == "pty" else None
            return stack.enter_context(Emulator(device, link=link, baud=baud, faults=Faults(**faults)))

        yield start


@pytest.fixture
def patterns():
    return np.random.default_rng(0).integers(2, size=(10_000, 256), dtype=np.uint8)
