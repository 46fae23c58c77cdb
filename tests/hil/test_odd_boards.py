"""Boards that differ from OpenSourceRIS in one habit, and the same checks on every emulated board."""

import json
import time

import numpy as np
import pytest

from risfleet.boards.openris import EmulatedOpenRis, OpenRis
from risfleet.firmware_sim.device import BoardKind, Reply
from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.fleet.bench.emulation import emulated_meter, metered_site
from risfleet.hil.bench import Bench
from risfleet.hil.board import NoReadBack
from risfleet.hil.board_checks import check_board
from risfleet.hil.drivers import driver_names, open_board
from risfleet.hil.meters import PowerMeter
from risfleet.hil.settings import BoardSettings
from risfleet.hil.surface import BoardSurface
from risfleet.support.errors import HardwareError


class Altered(EmulatedOpenSourceRis):
    def __init__(self, old, new):
        super().__init__()
        self.change = old, new

    def receive(self, data):
        return Reply(super().receive(data).data.replace(*self.change))


class SlowToBoot:
    def __init__(self, device):
        self.device, self.ready_at = device, time.monotonic() + 2

    def receive(self, data):
        return self.device.receive(data) if time.monotonic() > self.ready_at else Reply()


class Mute(EmulatedOpenSourceRis):
    def receive(self, data):
        return Reply() if data.startswith(b"?Pattern") else super().receive(data)


@pytest.mark.parametrize("change", [(b"\n", b"\r\n"), (b"#OK\n", b"#OK")], ids=["CRLF", "bare"])
def test_other_line_endings(emulate, patterns, change):
    emulator = emulate(device=Altered(*change))
    with open_board(emulator.port) as board:
        for pattern in patterns[:3]:
            board.set_pattern(pattern)
            assert np.array_equal(emulator.device.states, pattern)


@pytest.mark.parametrize("name", ["opensourceris", "smp"])
def test_a_board_that_restarts_when_its_port_opens(emulate, name):
    with (
        BoardKind(name).emulated() as device,
        open_board(emulate(device=SlowToBoot(device)).port, name) as board,
    ):
        assert not board.read_pattern().any()


def test_a_board_with_no_read_back(risfleet, emulate, patterns):
    port = emulate(device=Mute()).port
    with open_board(port) as board:
        with pytest.raises(NoReadBack, match="--no-read-back"):
            board.set_pattern(patterns[0])
        outcomes = {result.name: result.outcome for result in check_board(board)}
    assert [name for name in outcomes if outcomes[name] != "passed"] == [
        "read-back",
        "walking bits",
        "restore",
    ]
    assert "failed" not in outcomes.values()
    facts = json.loads(risfleet("board", "info", "--port", port, "--json").stdout)
    assert (facts["supply_volts"], facts["pattern"]) == (9.14, None)


@pytest.mark.parametrize("name", driver_names())
def test_the_same_checks_pass_on_every_emulated_board(tool, name):
    if name == "qemu":
        tool("arm-none-eabi-gcc")
        tool("qemu-system-arm")
    with BoardKind(name).emulated() as device, Emulator(device) as line, open_board(line.port, name) as board:
        results = check_board(board, max_latency_ms=10_000)
    assert len(results) == 7
    assert [result for result in results if result.outcome == "failed"] == []


def test_openris_gets_the_bytes_of_its_makers_example(emulate):
    """That example sends a picture column by column, each from the bottom up."""

    class Listener(EmulatedOpenRis):
        def receive(self, data):
            heard.append(data)
            return super().receive(data)

    heard, picture = [], np.zeros((16, 16), np.uint8)
    picture[15, 0] = picture[14, 1] = 1
    with OpenRis(emulate("tcp", Listener()).port) as board:
        board.set_pattern(picture)
    assert len(heard[-1]) == 1025
    rows = heard[-1].split(b";")
    assert rows[:3] == [b"011 1" + b" 0" * 30, b"0 0 1 1" + b" 0" * 28, b"0" + b" 0" * 31]


def test_three_openris_tiles_on_one_server(emulate, patterns):
    class Wide(OpenRis):
        tiles = (3, 1, 2)

    emulator = emulate("tcp", Wide.emulator())
    with Wide(emulator.port) as board:
        board.set_pattern(pattern := patterns[:3].reshape(16, 48))
    assert np.array_equal(emulator.device.states, pattern.ravel())
    assert np.array_equal(emulator.device.bits[3][..., 1].T[::-1], pattern[:, :16])


def test_an_openris_reading_is_taken_again_after_its_server_restarts(emulate):
    site, emulator = metered_site(BoardKind("openris")), emulate("tcp", EmulatedOpenRis(), unplug_s=0.05)
    meter = emulated_meter(emulator.device, site)
    with BoardSurface(BoardSettings(port=emulator.port, driver="openris")) as surface:
        bench = Bench(surface, PowerMeter(meter.noise_free_dbm))
        bench.set_pattern(pattern := site.codebook.patterns[77])
        emulator.unplug()
        assert bench.read_dbm() == pytest.approx(meter.noise_free_dbm(pattern))


def test_another_device_is_not_taken_for_openris(emulate):
    with pytest.raises(HardwareError, match="no answer"):
        OpenRis(emulate("tcp").port)
