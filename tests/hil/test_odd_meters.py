"""Instruments that answer in their own way, on a socket and on a serial line."""

import itertools
import os
import re
import termios

import pytest

from risfleet.firmware_sim.device import Reply
from risfleet.hil.meters import PowerMeter, open_meter
from risfleet.hil.settings import MeterSettings
from risfleet.support.errors import HardwareError


class Fake:
    def __init__(self, answer):
        self.answer, self.heard, self._line = answer, b"", b""

    def receive(self, data):
        self.heard += data
        *commands, self._line = re.split(rb"[\r\n]", self._line + data)
        replies = [self.answer(command) for command in commands if b"?" in command]
        return replies[0] if replies and isinstance(replies[0], Reply) else Reply(b"".join(replies))


@pytest.fixture
def meter_on(emulate):
    def start(answer, transport="tcp", **settings):
        port = emulate(transport, fake := Fake(answer)).port
        resource = (
            f"ASRL{port}::INSTR" if transport == "pty" else f"TCPIP::{port[9:].replace(':', '::')}::SOCKET"
        )
        meter = open_meter(MeterSettings(resource=resource, **{"query": "READ?"} | settings))
        meter.fake = fake
        return meter

    return start


@pytest.mark.parametrize("transport", ["tcp", "pty"])
@pytest.mark.parametrize(
    "answer",
    [
        b"-41.5,0\n",
        b"-41.5,0,-41.7,0,-41.6,0\n",
        b"-41.5\r",
        b"-41.5\r\n",
        b"-41.5\0\0\0\n",
        b"-41.5\n\0\0\0",
    ],
)
def test_answers_that_mean_one_level(meter_on, transport, answer):
    with meter_on(lambda _: answer, transport) as meter:
        assert [meter.read_dbm() for _ in range(3)] == pytest.approx([-41.5] * 3)


@pytest.mark.parametrize(
    ("answer", "unit"),
    [
        (b"0,-41.5", "dBm"),
        (b"-41.5,12.0,-41.7,14.5", "dBm"),
        (b"0.03,-0.04", "dBm"),
        (b"-1.2e-9", "dBm"),
        (b"-200", "dBm"),
        (b"-145,-145,-145,-145", "dBm"),
        (b"-3e-9,1e-10", "W"),
    ],
)
def test_answers_that_are_no_level(meter_on, answer, unit):
    with meter_on(lambda _: answer + b"\n", unit=unit) as meter, pytest.raises(HardwareError):
        meter.read_dbm()


def test_a_level_may_pass_through_zero():
    meter = PowerMeter(iter([-3.0, 1e-4]).__next__)
    assert [meter.read_dbm(), meter.read_dbm()] == pytest.approx([-3, 1e-4])


@pytest.mark.parametrize("commands", [{"each_reading": ["INIT", "*OPC?"]}, {"query": "INIT;*OPC?;READ?"}])
def test_opc_is_asked_until_it_is_1(meter_on, commands):
    asked = []

    def answer(line):
        asked.extend(re.findall(rb"OPC", line))
        answers = {b"*OPC?": b"%d" % (len(asked) % 3 == 0), b"READ?": b"%d" % (-40 - len(asked) // 3)}
        return b";".join(answers[part] for part in line.split(b";") if part in answers) + b"\n"

    with meter_on(answer, **commands) as meter:
        assert [meter.read_dbm(), meter.read_dbm()] == pytest.approx([-41, -42])
    never_done = meter_on(lambda _: b"0\n", timeout_s=1, **commands)
    with never_done, pytest.raises(HardwareError, match="still busy"):
        never_done.read_dbm()


@pytest.mark.parametrize("second", [Reply(b"-42\n", 1.5), Reply()], ids=["late", "lost"])
def test_a_serial_meter_does_not_fall_one_behind(meter_on, second):
    replies = itertools.chain([b"-41\n", second], (b"-%d\n" % level for level in itertools.count(43)))
    with meter_on(lambda _: next(replies), "pty", timeout_s=1) as meter:
        assert [meter.read_dbm() for _ in range(4)] == pytest.approx([-41, -43, -44, -45])


def test_baud_and_line_ending(meter_on):
    with meter_on(lambda _: b"-41\r", "pty", baud=115_200, line_ending="cr", each_reading="INIT") as meter:
        meter.read_dbm()
        # As this process's controlling terminal, its closing would end the process.
        with os.fdopen(os.open(meter.name[4:-7], os.O_RDONLY | os.O_NOCTTY), "rb", buffering=0) as line:
            assert termios.tcgetattr(line)[4] == termios.B115200
    assert meter.fake.heard == b"INIT\rREAD?\r"


@pytest.mark.parametrize("error", [RuntimeError("Connection was dropped by server."), termios.error(5, "")])
def test_a_transports_own_error_gets_a_new_connection(meter_on, monkeypatch, error):
    def fail(*_):
        raise error

    with meter_on(lambda _: b"-41\n") as meter:
        meter.read_dbm()
        monkeypatch.setattr(meter.instrument._session, "read_raw", fail)
        assert meter.read_dbm() == pytest.approx(-41)
