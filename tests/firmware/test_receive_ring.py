"""The memory through which the firmware on QEMU takes the host's bytes."""

import time

import cbor2

from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.qemu_board import Mps2Board
from risfleet.hil.smp_protocol import Command, Deframer, Message


def test_requests_arrive_whole_and_in_order_through_an_overfull_ring(mps2_firmware):
    texts = [f"{number}" * 10 for number in range(5)]
    requests = [Message(*Command.ECHO.value, 0, cbor2.dumps({"d": text})).encode() for text in texts]
    with FlashFile() as flash, Mps2Board(mps2_firmware, flash) as board:
        board.receive((b"\0noise" * 5461).join(requests))
        echoed, received, deframer, deadline = [], b"", Deframer(256), time.monotonic() + 60
        while len(echoed) < len(texts) and time.monotonic() < deadline:
            time.sleep(0.01)
            *lines, received = (received + board.poll()).split(b"\n")
            replies = (cbor2.loads(reply.body) for reply in map(deframer.take_line, lines) if reply)
            echoed += [reply["r"] for reply in replies if "r" in reply]
    assert echoed == texts
