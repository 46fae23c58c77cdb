"""The STM32F446 port on QEMU's STM32F405, which has the same UART and only logs writes to GPIO and flash."""

import re
import struct

import numpy as np
import pytest

from risfleet.firmware_sim.qemu_board import QemuBoard
from risfleet.hil.smp_protocol import Command, model_id
from risfleet.models.image import SurfaceShape, image_hash
from risfleet.models.integer import Ranking

SURFACE = SurfaceShape(16, 16, 1)
# From the schematic: S8DATA1 to S8DATA16, S8SCK and S8LCK.
DATA = ["C2", "C3", "C4", "C5", "C6", "C7", "C8", "C9", "C10", "C11", "C12", "B1", "B2", "B4", "B5", "B6"]
SHIFT, LATCH = "C0", "C1"


@pytest.fixture(scope="module")
def firmware(build_for_qemu):
    return build_for_qemu("stm32f446")


@pytest.fixture
def image(random_image):
    return random_image((16, 20, 9), surface=SURFACE)


@pytest.fixture
def stm32(firmware, image, tmp_path, client_type):
    """A client of the chip, with `image` confirmed in sector 4, and a reader of the logged writes."""
    slot, log = tmp_path / "slot.bin", tmp_path / "log"
    slot.write_bytes(image.encode().ljust(0x10000 - 256, b"\xff") + struct.pack("<II", 1, 0xFFFFFFFE))
    options = [
        "-M",
        "netduinoplus2",
        "-d",
        "unimp",
        "-D",
        log,
        "-device",
        f"loader,file={slot},addr=0x08010000",
    ]

    def writes():
        found = re.findall(r"(.*): unimplemented device write .*offset (\w+), value (\w+)", log.read_text())
        return [(device, int(offset, 16), int(value, 16)) for device, offset, value in found]

    with QemuBoard(firmware, options) as board:
        yield client_type(board), writes


def latched_patterns(writes):
    """What sixteen chains of 74HC595s would show. The first bit in ends up in the top row."""
    pins, outputs, shifted, shown = {}, set(), np.zeros((16, 16), np.uint8), []
    for device, offset, value in writes:
        if device.startswith("GPIO") and offset == 0x00:
            outputs |= {f"{device[-1]}{number}" for number in range(16) if value >> 2 * number & 3 == 1}
        if device.startswith("GPIO") and offset == 0x18:
            pin, high = f"{device[-1]}{(value.bit_length() - 1) % 16}", value < 1 << 16
            rising, pins[pin] = high and not pins.get(pin) and pin in outputs, high
            if rising and pin == SHIFT:
                shifted = np.vstack([shifted[1:], [pins[data] and data in outputs for data in DATA]])
            if rising and pin == LATCH:
                shown.append(SURFACE.pack(shifted.ravel()))
    return shown


def test_patterns_and_decisions_reach_the_shift_registers(stm32, image):
    (client, writes), rng = stm32, np.random.default_rng(0)
    pattern, readings = rng.bytes(32), rng.integers(-7000, -4000, (1, 16)).astype("<i2")
    client.ask(Command.WRITE_PATTERN, states=pattern)
    reply = client.ask(Command.DECIDE, id=model_id(image_hash(image.encode())), x=readings.tobytes())
    ranking = Ranking.of(image.network.scores(image.network.feature_table.levels(readings))[0], 1)
    assert Ranking(*reply.values()) == ranking
    assert latched_patterns(writes()) == [bytes(32), pattern, image.pattern(ranking.guesses[0])]


def test_an_upload_erases_only_the_spare_sector_and_notices_dead_flash(stm32, image):
    client, writes = stm32
    command, fields = client.upload_steps(image.encode())[0]
    assert client.ask(command, **fields)["rsn"] == "flash failed"
    key, status, control, lock, erase_sector_5 = 0x04, 0x0C, 0x10, 1 << 31, 0x22A
    assert [(offset, value) for device, offset, value in writes() if device == "Flash Int"] == [
        (control, lock),
        (key, 0x45670123),
        (key, 0xCDEF89AB),
        (status, 0x1F2),
        (control, erase_sector_5),
        (control, erase_sector_5 | 1 << 16),
        (control, lock),
    ]
    assert client.running()["hash"] == image_hash(image.encode())


def test_the_panels_lines_switch_at_the_highest_speed(stm32):
    speeds = [(device[-1], value) for device, offset, value in stm32[1]() if "GPIO" in device and offset == 8]
    fast = {f"{port}{pin}" for port, value in speeds for pin in range(16) if value >> 2 * pin & 3 == 3}
    assert fast == {SHIFT, LATCH, *DATA}
