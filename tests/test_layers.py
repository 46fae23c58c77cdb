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


def imports_from_outside(folder):
    """Each as its parts, such as ["ps", "messages", "Train"]."""
    return [
        f"{node.module or ''}.{alias.name}".lstrip(".").split(".")
        for path in (ROOT / folder).glob("*.py")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.level == 2
        for alias in node.names
    ]


@pytest.mark.parametrize(("folder", "allowed"), [row for row in ROWS if row[0] != "fleet"])
def test_a_folder_imports_only_what_it_may(folder, allowed):
    imported = {parts[0] for parts in imports_from_outside(folder)}
    assert imported <= {"support", *re.findall(r"`(\w+)`", allowed)}


def test_a_controller_knows_nothing_of_the_servers_side():
    imported = {parts[1] for parts in imports_from_outside("controller") if parts[0] == "ps"}
    assert imported == {"messages", "wire", "settings", "access", "client"}


def test_the_table_has_every_folder():
    assert {folder for folder, _ in ROWS} == {path.parent.name for path in ROOT.glob("*/__init__.py")}


def test_the_command_line_loads_nothing_heavy():
    script = "import sys, risfleet.fleet.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pydantic", "zmq", "torch", "onnxruntime", "serial"} & set(loaded.split())
