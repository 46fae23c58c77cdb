import json
import os
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
import serial
import warm_start

from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.support.errors import InputError


@contextmanager
def board_sim(*options):
    with warm_start.start(
        "board", "sim", "opensourceris", *options, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            word, port = process.stdout.readline().split()
            assert word == "ready"
            yield process, port
        finally:
            process.terminate()


@pytest.fixture
def transcripts(shared_data):
    cases = json.loads((shared_data / "opensourceris" / "transcripts.json").read_text())
    del cases["banner"]
    assert len(cases) == 21
    return {name: (case["sent"].encode("latin-1"), case["reply"].encode()) for name, case in cases.items()}


@pytest.mark.parametrize("transport", ["--link", "--tcp"])
def test_the_recorded_transcripts_byte_for_byte(transcripts, tmp_path, transport):
    where = tmp_path / "ris" if transport == "--link" else 0
    with board_sim(transport, where) as (_, name), serial.serial_for_url(name, timeout=20) as port:
        for case, (sent, reply) in transcripts.items():
            # The space discards any open frame. Were there a byte too many, the last reply would show it.
            port.write(sent + b" ?SerialNo\n")
            expected = reply + b"#SerNo:   0\n"
            assert port.read(len(expected)) == expected, case


def test_the_transcripts_a_byte_at_a_time(transcripts):
    for case, (sent, reply) in transcripts.items():
        device = EmulatedOpenSourceRis()
        assert b"".join(device.receive(bytes([byte])).data for byte in sent) == reply, case


def test_the_pattern_outlasts_a_host_and_opening_gives_no_banner(tmp_path):
    with Emulator(EmulatedOpenSourceRis(), link=tmp_path / "ris") as emulator:
        with serial.Serial(emulator.port, 115200, timeout=20, rtscts=True) as port:
            port.write(b"!0x" + b"a5" * 32 + b"\n")
            assert port.readline() == b"#OK\n"
        # A host need not set the port up at all, as with a shell's `echo` and `cat`.
        plain = os.open(emulator.port, os.O_RDWR | os.O_NOCTTY)
        os.write(plain, b"?Vext\n")
        os.close(plain)
        with serial.Serial(emulator.port, timeout=20) as port:
            port.write(b"?pattern\n")
            assert port.read_until(b"A5\n").endswith(b"#0X" + b"A5" * 32 + b"\n")


def test_a_script_that_never_reads_is_not_blocked(tmp_path):
    with (
        Emulator(EmulatedOpenSourceRis(), link=tmp_path / "ris") as emulator,
        serial.Serial(emulator.port, timeout=20, write_timeout=20) as port,
    ):
        assert port.write(b"?Pattern\n" * 20_000) == 180_000


def test_a_tcp_host_that_has_finished_sending_still_gets_its_reply():
    with Emulator(EmulatedOpenSourceRis(), baud=9600) as emulator:
        for _ in range(3):
            with socket.create_connection(("127.0.0.1", int(emulator.port.rpartition(":")[2])), 20) as host:
                host.sendall(b"?Vext\n")
                host.shutdown(socket.SHUT_WR)
                assert host.recv(100) == b"#09.14 V\n"


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_the_link_can_be_used_again(tmp_path, stop):
    link = tmp_path / "ris"
    with board_sim("--link", link) as (process, _):
        with pytest.raises(InputError, match="already exists"):
            Emulator(EmulatedOpenSourceRis(), link=link)
        process.send_signal(stop)
        assert process.wait(20) == (0 if stop == signal.SIGTERM else -stop)
    assert link.is_symlink() == (stop == signal.SIGKILL)
    with Emulator(EmulatedOpenSourceRis(), link=link):
        assert link.exists()


def test_a_file_is_never_replaced_by_the_link(risfleet, tmp_path):
    (tmp_path / "ris").write_text("mine")
    assert "already exists" in risfleet("board", "sim", "opensourceris", "--link", "ris", status=2).stderr
    assert (tmp_path / "ris").read_text() == "mine"
