from contextlib import ExitStack
from pathlib import Path

import pytest

from risfleet.firmware_sim.device import BoardKind
from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.power_meter import MeterServer
from risfleet.fleet.bench.emulation import board_shape, emulated_meter
from risfleet.fleet.scenario_files import load_scenario

SMALL = Path(__file__).with_name("small.toml")


@pytest.fixture
def bench():
    """The site `calm` on an emulated board and meter, each of which can be stopped."""
    site = load_scenario(SMALL).site_named("calm")
    emulated = BoardKind("smp").emulated(surface=board_shape(site))
    with emulated as device, ExitStack() as board, ExitStack() as meter:
        port = board.enter_context(Emulator(device)).port
        # With an instant meter, tracking would take a whole core while a test waits for something else.
        resource = meter.enter_context(MeterServer(emulated_meter(device, site), measurement_s=0.01)).resource
        changes = {
            "site.calm.board": {"port": port, "driver": "smp"},
            "site.calm.meter": {"resource": resource, "query": "READ?"},
            "live.silent_after_s": 0.1,
            "live.probation_s": 1000.0,
        }
        yield changes, {"board": board, "meter": meter}
