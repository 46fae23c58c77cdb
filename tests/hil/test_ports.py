import errno
import os
import socket
import termios
import time
from types import SimpleNamespace

import pytest
import serial

from risfleet.hil import drivers, ports
from risfleet.hil.drivers import open_board
from risfleet.hil.serial_link import MAX_LINE_BYTES, SerialLink
from risfleet.support.errors import HardwareError, InputError


def test_missing(tmp_path):
    with pytest.raises(HardwareError, match=r"no such port.*board list"):
        open_board(str(tmp_path / "ttyUSB0"))


@pytest.mark.parametrize("transport", ["pty", "tcp"])
def test_busy(emulate, transport):
    port = emulate(transport).port
    with open_board(port) as first:
        with pytest.raises(HardwareError, match=r"busy.*close"):
            open_board(port)
        assert not first.read_pattern().any()


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (serial.SerialException(errno.EACCES, "could not open port"), "permission denied.*dialout"),
        (
            serial.SerialException("could not open port 'COM5': PermissionError(13, 'Access is denied.')"),
            "busy",
        ),
        (serial.SerialException("could not open port 'COM5': FileNotFoundError(2, '')"), "no such port"),
    ],
)
def test_errors_that_root_or_linux_cannot_provoke(monkeypatch, error, message):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr(serial, "serial_for_url", refuse)
    with pytest.raises(HardwareError, match=message):
        open_board("COM5")


def test_silent(emulate):
    with pytest.raises(HardwareError, match=r"no answer.*power"):
        open_board(emulate(drop=1).port)


def test_nobody_listens():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        with pytest.raises(HardwareError, match=r"refused.*server is running"):
            open_board(f"socket://127.0.0.1:{reserved.getsockname()[1]}")


def test_a_file_is_not_written_to(tmp_path):
    (file := tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not a serial port"):
        open_board(str(file))
    assert file.read_text() == "mine"


@pytest.mark.parametrize("port", ["socket://127.0.0.1", "socket://:5", "socket://127.0.0.1:x", "hwgrep://x"])
def test_bad_urls(port):
    with pytest.raises(InputError, match="socket://HOST:PORT"):
        open_board(port)


def test_lines_are_whole_and_bounded():
    device, host = os.openpty()
    link = SerialLink(os.ttyname(host))
    os.write(device, b"#O")
    assert link.read_line(time.monotonic() + 0.02) is None
    os.write(device, b"K\n")
    assert link.read_line(time.monotonic() + 5) == b"#OK"
    for _ in range(5):
        os.write(device, b"x" * 2000)
        assert link.read_line(time.monotonic() + 0.01) is None
    os.write(device, b"end\n")
    assert link.read_line(time.monotonic() + 5) == b"x" * (MAX_LINE_BYTES - 3) + b"end"
    link.close()
    os.close(device)
    os.close(host)


class Adapter(SimpleNamespace):
    vid, pid, interface, location, description = 0x0403, 0x6015, None, None, "USB serial"

    def __lt__(self, other):
        return self.device < other.device


def test_an_adapter_is_followed_to_its_new_name_and_no_other_is_taken(monkeypatch):
    plugged = [Adapter(device="ttyUSB0", serial_number="OURS")]
    monkeypatch.setattr(ports, "comports", lambda: plugged)
    tracker = ports.PortTracker("ttyUSB0")
    plugged[:] = [Adapter(device="ttyUSB0", serial_number="OTHER")]
    with pytest.raises(HardwareError, match="unplugged"):
        tracker.current_name()
    plugged.append(Adapter(device="ttyUSB1", serial_number="OURS"))
    assert tracker.current_name() == "ttyUSB1"


def test_boards_are_known_by_product_string_not_by_the_generic_usb_id(monkeypatch):
    plugged = [
        Adapter(device="ttyUSB1", serial_number="B", product="FT231X USB UART"),
        Adapter(device="ttyUSB0", serial_number="A", product="Open Source RIS"),
    ]
    monkeypatch.setattr(drivers, "comports", lambda: plugged)
    found = [(port.port, port.usb_id, port.driver) for port in drivers.list_ports()]
    assert found == [("ttyUSB0", "0403:6015", "opensourceris"), ("ttyUSB1", "0403:6015", None)]


def test_windows_gives_no_product_string_so_the_usb_id_suggests_the_board(monkeypatch):
    plugged = [Adapter(device="COM5", serial_number="A", product=None)]
    plugged.append(Adapter(device="COM6", serial_number="B", product=None, pid=0x6001))
    monkeypatch.setattr(drivers, "comports", lambda: plugged)
    found = [(port.driver, port.driver_is_certain) for port in drivers.list_ports()]
    assert found == [("opensourceris", False), (None, False)]


def test_twins_with_one_serial_number_are_known_by_their_usb_socket(monkeypatch):
    plugged = [Adapter(device=f"ttyUSB{n}", serial_number="0", location=f"1-{n}") for n in (0, 1)]
    monkeypatch.setattr(ports, "comports", lambda: plugged)
    tracker = ports.PortTracker("ttyUSB0")
    plugged[0].device, plugged[1].device = "ttyUSB1", "ttyUSB0"
    assert tracker.current_name() == "ttyUSB1"


def test_a_cable_that_is_pulled_while_the_port_opens(emulate, monkeypatch, patterns):
    def fail_once(*_):
        monkeypatch.undo()
        raise termios.error(errno.EIO, "Input/output error")

    emulator = emulate(unplug_s=0.05)
    with open_board(emulator.port) as board:
        monkeypatch.setattr(termios, "tcflush", fail_once)
        emulator.unplug()
        board.set_pattern(patterns[0])
    assert termios.tcflush is not fail_once
    assert (emulator.device.states == patterns[0]).all()
