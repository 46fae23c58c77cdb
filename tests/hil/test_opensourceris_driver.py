import socket
import threading
from types import SimpleNamespace

import numpy as np
import pytest
import serial
import serial.rfc2217

from risfleet.boards.opensourceris import OpenSourceRis
from risfleet.firmware_sim.device import Reply
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.support.errors import HardwareError, InputError


class Impatient(OpenSourceRis):
    """Gives up on a reply sooner, which makes more of them late and the tests quicker."""

    shortest_wait_s = 0.004


def count_wrong(board, emulator, patterns):
    """How many patterns were reported as set while the board held another."""
    wrong = 0
    for pattern in patterns:
        board.set_pattern(pattern)
        wrong += not np.array_equal(emulator.device.states, pattern)
    return wrong


@pytest.mark.parametrize("transport", ["pty", "tcp"])
def test_identifies_sets_and_reads(emulate, patterns, transport):
    emulator = emulate(transport, EmulatedOpenSourceRis(serial_number=12))
    with OpenSourceRis(emulator.port) as board:
        assert (board.info.serial_number, board.info.details) == ("12", {"supply_volts": 9.14})
        board.set_pattern(patterns[0].reshape(16, 16))
        assert np.array_equal(emulator.device.states, patterns[0])
        assert np.array_equal(board.read_pattern(), patterns[0])


def test_the_top_left_element_is_the_most_significant_bit(emulate):
    emulator = emulate()
    with OpenSourceRis(emulator.port) as board:
        board.set_pattern(np.arange(256) == 0)
        assert board.ask(b"?Pattern\n", b"#.*")[0] == b"#0X8" + b"0" * 63


def test_none_of_10000_patterns_is_wrongly_reported_on_a_faulty_line(emulate, patterns):
    emulator = emulate(drop=0.004, cut=0.004, late=0.004, garble=0.004, reset=0.001, late_s=0.015)
    with Impatient(emulator.port) as board:
        # Few distinct patterns, so that a stale reply often holds just what the driver hopes for.
        assert count_wrong(board, emulator, patterns[patterns[:, :3].sum(axis=1)]) == 0
    assert all(emulator.line.injected[fault] > 5 for fault in ("drop", "cut", "late", "garble", "reset"))


def test_only_read_back_catches_a_garbled_digit(emulate, patterns):
    emulator = emulate(garble=0.1)
    with Impatient(emulator.port, read_back=False) as board:
        assert count_wrong(board, emulator, patterns[:200]) > 0
    with Impatient(emulator.port) as board:
        assert count_wrong(board, emulator, patterns[:200]) == 0


def test_a_late_ok_never_acknowledges_the_next_pattern(emulate, patterns):
    emulator = emulate("tcp", late=0.1, drop=0.05, late_s=0.012)
    with Impatient(emulator.port, read_back=False) as board:
        assert count_wrong(board, emulator, patterns[:200]) == 0
        assert board.retries > 10


@pytest.mark.parametrize("read_back", [True, False])
@pytest.mark.parametrize(("transport", "mishap"), [("pty", "reset"), ("pty", "unplug"), ("tcp", "unplug")])
def test_the_pattern_is_set_again_after_a_mishap(emulate, patterns, transport, mishap, read_back):
    emulator = emulate(transport, unplug_s=0.1)
    with OpenSourceRis(emulator.port, read_back=read_back) as board:
        board.set_pattern(patterns[0])
        getattr(emulator, mishap)()
        assert not emulator.device.states.any()
        assert not board.confirm_pattern()
        assert np.array_equal(emulator.device.states, patterns[0])


def test_another_board_on_the_same_port_is_left_alone(emulate, patterns):
    emulator = emulate(unplug_s=0.05)
    with OpenSourceRis(emulator.port, patience_s=1.0) as board:
        emulator.device.serial_number = 7
        emulator.unplug()
        with pytest.raises(HardwareError):
            board.set_pattern(patterns[0])
    assert not emulator.device.states.any()


def test_a_board_that_acknowledges_but_does_not_obey_is_an_error(emulate, patterns):
    class Stubborn(EmulatedOpenSourceRis):
        def receive(self, data):
            return Reply(b"#OK\n") if data.startswith(b"!0x") else super().receive(data)

    with OpenSourceRis(emulate(device=Stubborn()).port) as board:
        board.patience_s = 0.2
        with pytest.raises(HardwareError, match="retries did not help"):
            board.set_pattern(patterns[0])


def test_a_link_far_slower_than_the_first_wait(emulate, patterns):
    emulator = emulate("tcp", late=1, late_s=0.16)
    with OpenSourceRis(emulator.port) as board:
        assert count_wrong(board, emulator, patterns[:1]) == 0


def test_junk_and_half_a_command_from_before_are_passed_over(emulate, patterns):
    class Noisy(EmulatedOpenSourceRis):
        def receive(self, data):
            reply = super().receive(data).data
            return Reply(reply and b"log line\n\xff\x00" + reply)

    emulator = emulate(device=Noisy())
    emulator.device.receive(b"!0x12")
    with OpenSourceRis(emulator.port) as board:
        assert count_wrong(board, emulator, patterns[:3]) == 0


@pytest.mark.parametrize(
    "states", [np.zeros(255), np.zeros((8, 32)), np.full(256, 2), np.full(256, -1), np.full(256, 0.5), []]
)
def test_what_is_no_pattern_is_refused(emulate, states):
    with OpenSourceRis(emulate().port) as board, pytest.raises(InputError):
        board.set_pattern(states)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # pyserial's own, about threads.
def test_rfc2217(emulate, patterns):
    emulator = emulate("tcp")

    def serve(listener):
        client, _ = listener.accept()
        with client, serial.serial_for_url(emulator.port, timeout=0) as port:
            manager = serial.rfc2217.PortManager(port, SimpleNamespace(write=client.sendall))
            client.settimeout(0.002)
            while True:
                try:
                    if not (data := client.recv(4096)):
                        return
                    port.write(b"".join(manager.filter(data)))
                except TimeoutError:
                    client.sendall(b"".join(manager.escape(port.read(4096))))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=(listener,), daemon=True).start()
        with OpenSourceRis(f"rfc2217://127.0.0.1:{listener.getsockname()[1]}") as board:
            assert count_wrong(board, emulator, patterns[:5]) == 0
