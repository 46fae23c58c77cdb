"""The commands, in processes of their own."""

import json
import subprocess
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import warm_start

from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.qemu_board import QemuBoard, mps2_options
from risfleet.hil.smp_protocol import Command
from risfleet.models.runtime import open_session
from risfleet.support.errors import HardwareError, InputError

from ..fleet.live_fleet import has_ended, wait_until


@contextmanager
def board_sim(kind, folder):
    """Ends in SIGKILL, as a power cut."""
    command = "board", "sim", kind, "--link", "ris", "--flash", "a,b.bin"
    with warm_start.start(*command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline().startswith("ready ")
            yield psutil.Process(process.pid).children()
        finally:
            process.kill()


@pytest.mark.parametrize("kind", ["smp", "qemu"])
def test_flash_then_power_cut_then_infer_and_hil_test(risfleet, tool, site_model, tmp_path, kind):
    if kind == "qemu":
        tool("qemu-system-arm")
        tool("arm-none-eabi-gcc")
    path, card = site_model()
    features = card.features.make(np.random.default_rng(0).uniform(-80, -40, (100, 8)))
    np.save(tmp_path / "features.npy", features)
    with board_sim(kind, tmp_path) as children:
        assert (
            "holds no model" in risfleet("board", "infer", "features.npy", "--port", "ris", status=1).stderr
        )
        report = json.loads(risfleet("flash", path, "--port", "ris", "--json").stdout)
    assert report["agreement"] > 0.98
    assert [board["confirmed"] for board in report["boards"]] == [True]
    wait_until(lambda: all(map(has_ended, children)))

    with board_sim(kind, tmp_path):
        printed = risfleet(
            "board", "infer", "features.npy", "--port", "ris", "--driver", "smp", "--json"
        ).stdout
        risfleet("hil", "test", "--port", "ris", "--driver", "smp", "--max-latency-ms", "5000")
    wanted = open_session(path).run(None, {"features": features})[0].argmax(axis=1)
    assert np.mean(json.loads(printed)["choices"] == wanted) >= 0.97


def test_the_image_and_its_reference_can_be_saved_without_a_board(risfleet, site_model, tmp_path):
    path = site_model()[0]
    printed = risfleet("flash", path, "--save-image", "model.img", "--save-reference", "exact.onnx").stdout
    assert (tmp_path / "model.img").read_bytes()[-32:].hex() in printed
    assert open_session(tmp_path / "exact.onnx").get_inputs()[0].name == "readings_cdbm"
    assert "files of their own" in risfleet("flash", path, "--save-reference", path, status=2).stderr


def test_a_missing_toolchain_is_named(risfleet):
    assert (
        "gcc-arm-none-eabi" in risfleet("board", "firmware", "stm32f446", status=1, env={"PATH": ""}).stderr
    )


def test_a_flash_file_is_never_another_file_nor_shared(tmp_path):
    (thesis := tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(InputError, match="left alone"):
        FlashFile(thesis)
    assert thesis.read_text() == "years of work"
    with FlashFile(tmp_path / "flash.bin"), pytest.raises(HardwareError, match="another emulator"):
        FlashFile(tmp_path / "flash.bin")


def test_no_byte_on_the_line_is_a_command_to_qemu(client_type, closing, mps2_firmware):
    client = client_type(closing(QemuBoard(mps2_firmware, mps2_options(closing(FlashFile())))))
    client.device.receive(b"".join(bytes([byte]) + b"x" for byte in range(256)) + b"\n")
    assert client.ask(Command.ECHO, d="still here") == {"r": "still here"}
