"""Going back to the previous model, and SMP as other programs speak it."""

import contextlib
import json

import cbor2
import numpy as np
import pytest

from risfleet.firmware_sim.device import Reply
from risfleet.hil.flashing import install, roll_back
from risfleet.hil.serial_link import SerialLink
from risfleet.hil.smp_board import SmpBoard
from risfleet.hil.smp_client import Refused, SmpClient
from risfleet.hil.smp_protocol import Command, Deframer
from risfleet.models.conversion import convert
from risfleet.models.image import image_hash
from risfleet.support.errors import HardwareError


@pytest.mark.parametrize("kind", ["python", "c"])
def test_a_board_goes_back_for_good_but_never_to_an_untried_model(make_device, serve, site_model, kind):
    old, new, untried = (convert(site_model(seed)[0]) for seed in range(3))
    emulator, pattern = serve(make_device(kind)), np.arange(24) % 4
    with SmpBoard(emulator.port) as board:
        install(board, old)
        with pytest.raises(HardwareError, match="no earlier model"):
            roll_back(board)
        install(board, new, lambda _: board.set_pattern(pattern))
        assert roll_back(board) == image_hash(old.image.encode())
        assert np.array_equal(board.read_pattern(), pattern)
        emulator.reset()
        assert board.slots().running == (image_hash(old.image.encode()), True)
        board.upload(untried.image.encode())
        with pytest.raises(HardwareError, match="no earlier model"):
            roll_back(board)


def test_the_command(risfleet, connect, serve, random_image):
    client, images = connect("python"), [random_image((4, 3), seed).encode() for seed in range(2)]
    for image in images:
        client.install(image)
    done = risfleet("board", "rollback", "--port", serve(client.device).port, "--json")
    assert json.loads(done.stdout)["boards"][0]["hash"] == image_hash(images[0]).hex()
    assert client.running()["hash"] == image_hash(images[0])


@pytest.mark.parametrize("kind", ["python", "c"])
def test_mcumgr_confirms_with_an_empty_hash(connect, random_image, kind):
    client = connect(kind)
    for command, fields in client.update_steps(random_image((4, 3)).encode())[:-1]:
        client.ask(command, **fields)
    assert client.ask(Command.WRITE_STATE, hash=b"", confirm=False)["rc"]
    assert "rc" not in client.ask(Command.WRITE_STATE, hash=b"", confirm=True)
    assert client.running()["confirmed"]


def test_errors_of_smp_version_2(serve, closing):
    class Zephyr:
        numbers, deframer = iter([9, 0]), Deframer(4096)

        def receive(self, data):
            body = cbor2.dumps({"err": {"group": 1, "rc": next(self.numbers)}, "off": 4})
            return Reply(self.deframer.take_line(data.rstrip(b"\n")).reply(body).encode())

    client = SmpClient(closing(contextlib.closing(SerialLink(serve(Zephyr()).port))))
    with pytest.raises(Refused, match=r"error 9 of SMP group 1 \(NO_FREE_SLOT\)") as refusal:
        client.request(Command.ERASE, 5)
    assert refusal.value.code is None
    assert client.request(Command.ERASE, 5)["off"] == 4
