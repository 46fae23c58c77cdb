"""Imports keep to the table in docs/architecture.md."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ROWS = re.findall(
    r"^\| `(\w+)/` \|.*\|(.*)\|$", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE
)


@pytest.mark.parametrize(("folder", "allowed"), [row for row in ROWS if row[0] != "fleet"])
def test_a_folder_imports_only_what_it_may(folder, allowed):
    imported = {
        (node.module or node.names[0].name).partition(".")[0]
        for path in (ROOT / folder).glob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.level == 2
    }
    assert imported <= {"support", *re.findall(r"`(\w+)`", allowed)}


def test_the_table_has_every_folder():
    assert {folder for folder, _ in ROWS} == {path.parent.name for path in ROOT.glob("*/__init__.py")}


def test_the_command_line_loads_nothing_heavy():
    script = "import sys, risfleet.fleet.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pydantic", "zmq", "torch", "onnxruntime", "serial"} & set(loaded.split())
