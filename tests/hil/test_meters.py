import socket

import numpy as np
import pytest

from risfleet.boards.opensourceris import opensourceris_panel
from risfleet.firmware_sim.power_meter import EmulatedMeter, MeterServer
from risfleet.hil.meters import PowerMeter, open_meter, parse_values
from risfleet.hil.settings import MeterSettings
from risfleet.radio.emulation import SimulatedLink
from risfleet.radio.settings import ImpairmentSettings, RadioSettings
from risfleet.support.errors import HardwareError, InputError


@pytest.fixture
def server():
    radio = RadioSettings(frequency_hz=5.53e9, reading_noise_db=-120)
    link = SimulatedLink(
        radio, opensourceris_panel(5.53e9), 0, ImpairmentSettings(), np.random.default_rng(0)
    )
    with MeterServer(EmulatedMeter(link, lambda: np.ones(256, np.uint8))) as server:
        yield server


@pytest.mark.parametrize(
    "commands",
    [
        {"query": "READ?"},
        {"query": ":measure:power?"},
        {
            "setup": ["*RST", ":SENSe:FREQuency:CENTer 5.53GHz", "INIT:CONT OFF", "SYST:ERR?"],
            "each_reading": ["INIT:IMM", "*OPC?"],
            "query": "TRAC:DATA? TRACE1",
        },
        {"setup": "INIT:CONT 0", "each_reading": "INIT;*WAI", "query": "*OPC?;CALC:MARK1:MAX;:CALC:MARK1:Y?"},
    ],
)
def test_scpi_readings_follow_the_receiver(server, commands):
    with open_meter(MeterSettings(resource=server.resource, **commands)) as meter:
        for azimuth_deg in (0, 14):
            server.meter.move_receiver(azimuth_deg)
            assert meter.read_dbm() == pytest.approx(server.meter.noise_free_dbm(), abs=0.011)


def test_a_late_answer_does_not_pass_for_the_next_reading(server):
    settings = MeterSettings(resource=server.resource, query="READ?", timeout_s=1)
    execute, withheld = server.meter.execute, []

    def answer_one_late(line):
        if not withheld:
            return withheld.append("-200")
        server.meter.execute = execute
        return execute(line)

    with open_meter(settings) as meter:
        level_dbm = meter.read_dbm()
        first_connection = meter.instrument._session
        server.meter.execute = answer_one_late
        assert meter.read_dbm() == pytest.approx(level_dbm, abs=0.02)
        assert meter.instrument._session is not first_connection


@pytest.mark.parametrize(
    ("commands", "message"),
    [
        ({"query": "RAED?", "timeout_s": 0.1}, r"no answer to 'RAED\?'"),
        ({"query": "*IDN?"}, "not with numbers"),
        ({"query": "READ?", "setup": ["FERQ 5GHz", "SYST:ERR?"]}, "Undefined header"),
        ({"query": "READ?", "unit": "W"}, "not a power in W"),
    ],
)
def test_scpi_mistakes(server, commands, message):
    settings = MeterSettings(resource=server.resource, **commands)
    with pytest.raises(HardwareError, match=message), open_meter(settings) as meter:
        meter.read_dbm()


def test_no_instrument():
    with pytest.raises(InputError, match="not a VISA resource"):
        open_meter(MeterSettings(resource="analyser", query="READ?"))
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        resource = f"TCPIP::127.0.0.1::{reserved.getsockname()[1]}::SOCKET"
        with pytest.raises(HardwareError, match="check the address"):
            open_meter(MeterSettings(resource=resource, query="READ?")).read_dbm()


@pytest.mark.parametrize(
    "answer", ["-4.25E+01", "-42.5 dBm", "1;-42.5", "-80,-42.5,-81,", "#9000000018 -8.0e+01, -4.25e+01"]
)
def test_answers_as_instruments_write_them(answer):
    assert max(parse_values(answer)) == -42.5


@pytest.mark.parametrize("value", [9.91e37, float("nan"), [5.5e9, -40], None, "-40", 1j, [], [-40, np.nan]])
def test_what_is_no_power_is_refused(value):
    with pytest.raises(HardwareError, match="not a power"):
        PowerMeter(lambda: value).read_dbm()


def test_averaging_is_of_power_and_follows_one_settling_time(monkeypatch):
    events = []
    monkeypatch.setattr("time.sleep", events.append)
    meter = PowerMeter(
        lambda: events.append("read") or (-30.0, -300.0)[len(events) % 2], settle_s=0.2, averages=2
    )
    assert meter.read_dbm() == pytest.approx(-33.01, abs=0.01)
    assert events == [0.2, "read", "read"]


def test_a_function_in_a_file_beside_the_scenario(tmp_path):
    (tmp_path / "sdr.py").write_text(
        "LEVEL = 1e-6\ndef watts():\n    return LEVEL\ndef broken():\n    1 / 0\n"
    )

    def meter(function):
        return open_meter(MeterSettings.parse({"function": function, "unit": "W"}, "meter", tmp_path))

    assert meter("sdr.py:watts").read_dbm() == pytest.approx(-30)
    with pytest.raises(HardwareError, match="ZeroDivisionError"):
        meter("sdr.py:broken").read_dbm()
    with pytest.raises(InputError, match="no function or class 'wats'"):
        meter("sdr.py:wats")


@pytest.mark.parametrize("options", [{"unit": "dbm"}, {"averages": 0}, {"settle_s": -1}])
def test_a_meter_made_in_python_checks_its_options(options):
    with pytest.raises(InputError, match=next(iter(options))):
        PowerMeter(lambda: -50.0, **options)


def test_an_earlier_programs_error_is_not_blamed_on_the_setup(server):
    server.meter.execute("NONSENSE")
    with open_meter(MeterSettings(resource=server.resource, setup="SYST:ERR?", query="READ?")) as meter:
        assert meter.read_dbm() == pytest.approx(server.meter.noise_free_dbm(), abs=0.011)


def test_the_emulated_meter_has_a_status_byte(server):
    """Rohde & Schwarz's RsInstrument polls it after every command."""
    assert server.meter.execute("*CLS;*ESE 1;*SRE 0;*STB?;INIT;*OPC;*STB?;*ESR?;*STB?") == "0;32;1;0"
    assert server.meter.execute("NONSENSE;*STB?;*ESE?") == "4;1"
