"""Whenever power fails, a board comes back with the old model or the new one, whole."""

import math
import time
from itertools import count

import numpy as np
import pytest

from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.hil.smp_protocol import Code, Command, model_id
from risfleet.models.image import image_hash
from risfleet.models.integer import Ranking

SLOT_BYTES = 2048
WORD_TEARS = ["untouched", "first half", "second half", "one bit", "half the bits"]
"""A word that is done is the next one untouched."""
ERASE_TEARS = [*WORD_TEARS, "done", "not the marks", "in the marks"]


class FailingFlash(FlashFile):
    """Loses power in the middle of an operation, and then ignores the rest."""

    operations_left = math.inf

    def cut_after(self, operations, tear):
        self.operations_left, self._tear, self._rng = operations, tear, np.random.default_rng(operations)

    def program(self, slot, offset, data):
        for at in range(0, len(data), 8):
            super().program(slot, offset + at, data[at : at + 8])

    def overwrite(self, slot, offset, data):
        self.operations_left -= 1
        if self.operations_left >= 0:
            super().overwrite(slot, offset, data)
        elif self.operations_left == -1:
            old, new = (
                np.unpackbits(np.frombuffer(b, np.uint8)) for b in (self.read(slot, offset, len(data)), data)
            )
            super().overwrite(
                slot, offset, np.packbits(np.where(self._changed(old != new), new, old)).tobytes()
            )

    def _changed(self, differing):
        place = np.linspace(0, 1, len(differing))
        marks = place > 1 - 256 / SLOT_BYTES
        return {
            "untouched": False,
            "done": True,
            "first half": place < 0.5,
            "second half": place > 0.5,
            "not the marks": ~marks,
            "in the marks": marks & (self._rng.random(len(place)) < 0.5),
            "one bit": np.cumsum(differing[::-1])[::-1] == 1,
            "half the bits": self._rng.random(len(place)) < 0.5,
        }[self._tear]


def assert_runs(client, image):
    content, levels = image.encode(), np.arange(image.network.sizes[0], dtype="<i2") * 99
    reply = client.ask(Command.INFER, id=model_id(image_hash(content)), x=levels.tobytes())
    assert Ranking(*reply.values()) == Ranking.of(image.network.scores(levels[None])[0], 1)


@pytest.mark.parametrize("history", ["empty", "two confirmed", "one rejected"])
@pytest.mark.parametrize("kind", ["python", "c"])
def test_a_cut_at_every_flash_operation(connect, closing, random_image, kind, history):
    older, old, new = (random_image((4, 4, 3), seed) for seed in range(3))
    flash = closing(FailingFlash(slot_bytes=SLOT_BYTES))
    client = connect(kind, flash)
    if history == "two confirmed":
        client.install(older.encode())
    if history != "empty":
        client.install(old.encode())
    if history == "one rejected":
        for command, fields in client.update_steps(older.encode())[:-1]:
            client.ask(command, **fields)
    before = [flash.read(slot, 0, SLOT_BYTES) for slot in (0, 1)]
    allowed = {image_hash(new.encode()): new} | (
        {None: None} if history == "empty" else {image_hash(old.encode()): old}
    )
    steps, outcomes = client.update_steps(new.encode()), set()

    for operations in count():
        for tear in WORD_TEARS if operations else ERASE_TEARS:
            for slot, content in enumerate(before):
                flash.overwrite(slot, 0, content)
            client.device.restart()
            flash.cut_after(operations, tear)
            for command, fields in steps:
                client.ask(command, **fields)
            was_cut, flash.operations_left = flash.operations_left < 0, math.inf
            client.device.restart()

            running = client.running()
            outcomes.add(running and running["hash"])
            assert outcomes <= allowed.keys(), (operations, tear)
            if running:
                assert running["confirmed"]
                assert_runs(client, allowed[running["hash"]])
            if tear == "half the bits":
                client.install(new.encode())
                client.device.restart()
                assert_runs(client, new)
        if not was_cut:
            break
    assert operations == 1 + len(new.encode()) // 8 + 1
    assert outcomes == allowed.keys()


def test_qemu_killed_at_random_moments(connect, random_image):
    images = {
        image_hash(image.encode()): image for image in (random_image((12, 16, 6), s) for s in range(16))
    }
    old, *updates = images
    client, rng = connect("qemu"), np.random.default_rng(0)
    client.install(images[old].encode())
    for new in updates:
        steps = client.update_steps(images[new].encode(), chunk=512)
        # Half of the kills fall round the last steps, where the switch happens.
        last = rng.integers(len(steps)) if rng.random() < 0.5 else len(steps) - 1
        for command, fields in steps[:last]:
            client.ask(command, **fields)
        client.device.receive(client.frame(steps[last][0], **steps[last][1]))
        time.sleep(rng.exponential(0.003))
        client.device.restart()
        running = client.running()
        assert running["confirmed"]
        assert running["hash"] in (old, new)
        assert_runs(client, images[old := running["hash"]])


@pytest.mark.parametrize("kind", ["python", "c"])
@pytest.mark.parametrize("ending", ["reset", "power cut"])
def test_a_trial_is_dropped_unless_confirmed(connect, random_image, kind, ending):
    old, new, client = random_image((4, 3), 0), random_image((4, 3), 1), connect(kind)
    client.install(old.encode())
    steps = client.update_steps(new.encode())
    for command, fields in steps[:-1]:
        client.ask(command, **fields)
    assert_runs(client, new)
    assert not client.running()["confirmed"]
    for command, fields in (steps[0], (Command.ERASE, {})):
        assert client.ask(command, **fields)["rc"] == Code.BAD_STATE
    client.ask(Command.RESET) if ending == "reset" else client.device.restart()
    assert_runs(client, old)


@pytest.mark.parametrize("kind", ["python", "c"])
def test_a_rotten_image_gives_way_to_the_one_before(connect, closing, random_image, kind):
    old, new, flash = random_image((4, 3), 0), random_image((4, 3), 1), closing(FlashFile())
    client = connect(kind, flash)
    client.install(old.encode())
    client.install(new.encode())
    flash.overwrite(1, 600, bytes([flash.read(1, 600, 1)[0] ^ 1]))
    client.device.restart()
    assert_runs(client, old)


def test_flash_that_does_not_take_the_data_is_reported(connect, closing, random_image):
    flash = closing(FailingFlash(slot_bytes=SLOT_BYTES))
    client = connect("c", flash)
    flash.cut_after(5, "untouched")
    command, fields = client.upload_steps(random_image((4, 3)).encode())[0]
    assert client.ask(command, **fields)["rsn"] == "flash failed"
