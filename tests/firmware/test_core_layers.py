"""The C core's files use each other in no circle."""

import re
from graphlib import TopologicalSorter

from risfleet.firmware.build import CORE


def test_no_calls_run_in_a_circle():
    texts = {path.name: path.read_text("utf-8") for path in CORE.glob("*.c")}
    definition = re.compile(r"^(?!static)\w[\w *]*?\b(rf_\w+)[(;]", re.MULTILINE)
    homes = {name: file for file, text in texts.items() for name in definition.findall(text)}
    uses = {
        file: {homes[name] for name in re.findall(r"rf_\w+", text) if name in homes} - {file}
        for file, text in texts.items()
    }
    assert {"cbor.c", "server.c"} <= uses["serial.c"]
    assert list(TopologicalSorter(uses).static_order())[-1] == "serial.c"
