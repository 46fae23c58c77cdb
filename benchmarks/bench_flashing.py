"""Flashing and inference on both emulated boards, against the line's limit and against smpmgr."""

import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from emulated_board import BAUD, LINE_BYTES_PER_S, RISFLEET, emulated_board

from risfleet.hil.smp_board import SmpBoard
from risfleet.models.card import ModelCard
from risfleet.models.conversion import convert
from risfleet.models.export import export_onnx
from risfleet.models.features import GivenFeatures
from risfleet.models.mlp import Mlp

TIMED_SAMPLES = 30
FRAMING_LIMIT_BYTES_PER_S = LINE_BYTES_PER_S * 93 / 127
"""A line of 127 bytes carries 93, with no headers, replies or pauses."""
SMPMGR = shutil.which("smpmgr", path=Path(sys.executable).parent) or shutil.which("smpmgr")


def seconds(*command):
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, timeout=120)
    return time.perf_counter() - started


def upload_rate(port, content):
    with SmpBoard(port) as board:
        started = time.perf_counter()
        board.upload(content)
        rate = len(content) / (time.perf_counter() - started)
    return f"{rate:,.0f} B/s, {rate / FRAMING_LIMIT_BYTES_PER_S:.1%}"


def samples_per_s(port, features):
    with SmpBoard(port) as board:
        model = board.model()
        levels = model.notes.levels(np.load(features)[:TIMED_SAMPLES])
        started = time.perf_counter()
        for sample in levels:
            board.infer(model, sample)
        return len(levels) / (time.perf_counter() - started), levels[0].nbytes


def measure(kind, model, features, image):
    """One column of the table, as (row's name, cell)."""
    flash = [*RISFLEET, "flash", model, "--calibration", features, "--port"]
    with emulated_board(kind) as (port,):
        yield "Upload rate, and its share of the limit", upload_rate(port, image.read_bytes())
    with emulated_board(kind) as (port,):
        yield "`risfleet flash`, from ONNX to confirmed", f"{seconds(*flash, port):.1f} s"
        rate, sample_bytes = samples_per_s(port, features)
    if SMPMGR:
        with emulated_board(kind) as (port,):
            upload_s = seconds(SMPMGR, "--port", port, "image", "upload", image)
        yield "`smpmgr image upload` alone", f"{upload_s:.1f} s"
    share = rate * sample_bytes / FRAMING_LIMIT_BYTES_PER_S
    yield "Samples inferred a second, and their share of the limit", f"{rate:.1f}, {share:.0%}"
    with emulated_board(kind, baud=0) as (port,):
        yield "`risfleet flash`, emulator without `--baud`", f"{seconds(*flash, port):.1f} s"
        infer_s = seconds(*RISFLEET, "board", "infer", features, "--port", port)
    yield "`board infer` of 200 samples, emulator without `--baud`", f"{infer_s:.1f} s"


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, rng, network = Path(scratch), np.random.default_rng(0), Mlp((400, 64, 32, 4))
        model, features, image = folder / "model.onnx", folder / "features.npy", folder / "model.img"
        card = ModelCard(features=GivenFeatures(), pattern_names=tuple("abcd"))
        model.write_bytes(export_onnx(network, network.initial_weights(rng), card))
        np.save(features, rng.normal(size=(200, 400)))
        image.write_bytes(convert(model, features).image.encode())
        print(f"400-64-32-4, an image of {image.stat().st_size:,} bytes, at {BAUD} baud.")
        print(f"SMP's framing allows {FRAMING_LIMIT_BYTES_PER_S:,.0f} B/s.\n", flush=True)
        has_qemu = shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-gcc")
        kinds = ("smp", "qemu") if has_qemu else ("smp",)
        columns = [dict(measure(kind, model, features, image)) for kind in kinds]
    print("| |" + "".join(f" `board sim {kind}` |" for kind in kinds))
    print("| --- |" + " --- |" * len(kinds))
    for row in columns[0]:
        print(f"| {row} |" + "".join(f" {column[row]} |" for column in columns))


if __name__ == "__main__":
    main()
