"""Counts and sizes, which are the same on every host."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

from risfleet.models.image import Image

bench = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "bench_firmware.py")))


def test_the_papers_network_takes_at_most_28600_instructions(build_for_qemu):
    network = bench.random_network((400, 64, 32, 4))
    assert 27_776 * 3 / 4 < bench.count_instructions(build_for_qemu(bench.HARNESS), network) <= 28_600


def test_an_image_spends_one_byte_a_weight_and_eight_an_output():
    assert len(Image(bench.random_network((400, 64, 32, 4))).encode()) - 27_776 - 8 * 100 < 128


@pytest.mark.parametrize("port", ["mps2-an386", "stm32f446"])
def test_core_and_port_fit_13_kb_of_code_and_8_kb_of_ram(tool, tmp_path, port):
    tool("arm-none-eabi-gcc")
    code, static, stack = bench.footprint(port, tmp_path)
    assert code <= 13_000
    assert static + stack <= 8000
    assert 300 < stack < 1024
