"""Instructions for one decision on QEMU's Cortex-M4, and the core's size. Neither depends on the host."""

import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from risfleet.firmware.build import BUILT_IN_PORTS, build_firmware
from risfleet.firmware_sim.flash_file import FlashFile
from risfleet.firmware_sim.qemu_board import mps2_options, qemu_command
from risfleet.models.dense import RELU, Dense
from risfleet.models.image import Image
from risfleet.models.integer import IntegerNetwork, Ranking
from risfleet.models.quantise import Calibration, quantise
from risfleet.models.reference_graph import reference_scores

HARNESS = Path(__file__).with_name("count_instructions.c")
KNOWN_LOOP_INSTRUCTIONS = 1_000_000
ASSEMBLY_STACK_BYTES = 40
BUILDS = {
    "Cortex-M4": {},
    # The baseline: the same arithmetic left to the compiler, with the flags that serve it best.
    "Portable C on the M4": {"flags": ["-DRF_PORTABLE", "-O3", "-funroll-loops"]},
    "Portable C on the M0+": {"cpu": "cortex-m0plus"},
}


def random_network(sizes):
    rng = np.random.default_rng(0)
    layers = [
        Dense(rng.normal(0, (2 / inputs) ** 0.5, (inputs, outputs)), rng.normal(0, 0.1, outputs), activation)
        for inputs, outputs, activation in zip(
            sizes, sizes[1:], [RELU] * (len(sizes) - 2) + [None], strict=False
        )
    ]
    samples = rng.normal(size=(200, sizes[0]))
    return IntegerNetwork(quantise(layers, Calibration(samples, samples.min(0), samples.max(0))).layers)


def count_instructions(harness, network):
    """From features in RAM to the ranked guesses. The result is checked against the reference."""
    levels = np.random.default_rng(1).integers(-2000, 2000, (1, network.sizes[0]))
    with FlashFile() as flash:
        flash.overwrite(0, 0, Image(network).encode())
        flash.overwrite(1, 0, levels.astype("<i2").tobytes())
        options = [*mps2_options(flash), "-icount", "shift=7", "-no-reboot", "-serial", "stdio"]
        printed = subprocess.check_output(
            qemu_command(harness, options), input=b"", stderr=subprocess.PIPE, timeout=60
        )
    loop_ticks, ticks, digest = (int(word, 16) for word in printed.split())
    assert digest == Ranking.of(reference_scores(network, levels)[0], 1).digest
    return round(ticks * KNOWN_LOOP_INSTRUCTIONS / loop_ticks)


def footprint(port, folder):
    """Bytes of code, of static RAM, and of stack along the deepest chain in gcc's call graph."""
    elf = build_firmware(port, folder, flags=["-fcallgraph-info=su"])
    text, data, bss = map(int, subprocess.check_output(["arm-none-eabi-size", elf]).split()[6:9])
    graph = "".join(file.read_text() for file in folder.glob(f"{port}*.ci"))
    frames = {name: int(size) for name, size in re.findall(r'title: "(.*?)".*?(\d+) bytes \(static', graph)}
    calls = re.findall(r'sourcename: "(.*?)" targetname: "(.*?)"', graph)
    handlers = frames.keys() - {callee for _, callee in calls} - {"on_reset"}
    calls += [("__indirect_call", handler) for handler in handlers]

    def depth(function):
        deeper = (depth(callee) for caller, callee in calls if caller == function)
        return frames.get(function, 0) + max(deeper, default=0)

    return text + data, data + bss, depth("on_reset") + ASSEMBLY_STACK_BYTES


def main():
    if not (shutil.which("qemu-system-arm") and shutil.which("arm-none-eabi-gcc")):
        print("skipped: needs qemu-system-arm and gcc-arm-none-eabi", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as scratch:
        harnesses = [build_firmware(HARNESS, Path(scratch, name), **how) for name, how in BUILDS.items()]
        print(f"| Network | Weights | {' | '.join(BUILDS)} | The M4 kernel's lead |")
        print("| --- " * (len(BUILDS) + 3) + "|")
        for sizes in [(400, 64, 32, 4), (16, 128, 64, 256), (23, 33, 17, 7), (784, 128, 10)]:
            network = random_network(sizes)
            counts = [count_instructions(harness, network) for harness in harnesses]
            weights = sum(layer.weights.size for layer in network.layers)
            cells = " | ".join(f"{count:,}" for count in (weights, *counts))
            print(f"| {'-'.join(map(str, sizes))} | {cells} | {counts[1] / counts[0]:.1f}× |")
        print("\n| Core and port, bytes | Code | Static RAM | Stack, deepest call chain |")
        print("| --- | --- | --- | --- |")
        for port in BUILT_IN_PORTS:
            print(f"| `{port}` | {' | '.join(f'{size:,}' for size in footprint(port, Path(scratch)))} |")


if __name__ == "__main__":
    main()
