"""An upload at emulated 115200 baud against the most that SMP's framing allows, and the commands' times."""

import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from risfleet.hil.smp_board import SmpBoard
from risfleet.models.card import ModelCard
from risfleet.models.conversion import convert
from risfleet.models.export import export_onnx
from risfleet.models.features import GivenFeatures
from risfleet.models.mlp import Mlp

BAUD = 115_200
FRAMING_LIMIT_BYTES_PER_S = BAUD / 10 * 93 / 127
"""A line of 127 bytes carries 93, with no headers, replies or pauses."""
RISFLEET = [sys.executable, "-m", "risfleet.fleet"]
SMPMGR = shutil.which("smpmgr", path=Path(sys.executable).parent) or shutil.which("smpmgr")


@contextmanager
def emulated(kind, folder, baud):
    link = str(folder / kind)
    command = [*RISFLEET, "board", "sim", kind, "--link", link, "--baud", str(baud)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield link
        finally:
            process.terminate()


def seconds(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    return time.perf_counter() - started


def measure(kind, folder, model, features, image):
    content = image.read_bytes()
    with emulated(kind, folder, BAUD) as port, SmpBoard(port) as board:
        started = time.perf_counter()
        board.upload(content)
        rate = len(content) / (time.perf_counter() - started)
    print(f"{kind}: upload at {rate:,.0f} B/s, {rate / FRAMING_LIMIT_BYTES_PER_S:.1%} of the framing's limit")
    flash = [*RISFLEET, "flash", model, "--calibration", features, "--port"]
    with emulated(kind, folder, BAUD) as port:
        print(f"  risfleet flash, from ONNX to confirmed: {seconds(*flash, port):.2f} s")
        if SMPMGR:
            print(f"  smpmgr image upload: {seconds(SMPMGR, '--port', port, 'image', 'upload', image):.2f} s")
    with emulated(kind, folder, 0) as port:
        print(f"  risfleet flash with no baud timing: {seconds(*flash, port):.2f} s")
        infer_s = seconds(*RISFLEET, "board", "infer", features, "--port", port)
        print(f"  board infer of 200 samples with no baud timing: {infer_s:.2f} s")


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng, network = Path(scratch), np.random.default_rng(0), Mlp((400, 64, 32, 4))
        model, features, image = folder / "model.onnx", folder / "features.npy", folder / "model.img"
        card = ModelCard(features=GivenFeatures(), pattern_names=tuple("abcd"))
        model.write_bytes(export_onnx(network, network.initial_weights(rng), card))
        np.save(features, rng.normal(size=(200, 400)))
        image.write_bytes(convert(model, features).image.encode())
        print(f"400-64-32-4, an image of {image.stat().st_size:,} bytes, at {BAUD} baud")
        has_qemu = shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-gcc")
        for kind in ("smp", "qemu") if has_qemu else ("smp",):
            measure(kind, folder, model, features, image)


if __name__ == "__main__":
    main()
