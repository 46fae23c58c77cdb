"""Imports keep to the table in docs/architecture.md, and run in no circle."""

import ast
import re
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).parents[1]
ROWS = re.findall(r"^\| (`\w+/`.*?) \|", (ROOT / "docs/architecture.md").read_text("utf-8"), re.MULTILINE)
LEVEL = {folder: level for level, row in enumerate(ROWS) for folder in re.findall(r"`(\w+)/`", row)}


def module_name(path):
    return ".".join(("risfleet", *path.relative_to(ROOT).with_suffix("").parts)).replace(".api.", ".")


FILES = {module_name(path): path for folder in LEVEL for path in (ROOT / folder).rglob("*.py")}


def imports_of(module):
    """Also those inside functions, and those for types alone."""
    for node in ast.walk(ast.parse(FILES[module].read_bytes())):
        if isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.rpartition(".")[0])
            yield from FILES.keys() & {base, *(f"{base}.{alias.name}" for alias in node.names)}


IMPORTS = {module: set(imports_of(module)) for module in FILES if module != "risfleet.__main__"}


def folder_of(module):
    return FILES[module].relative_to(ROOT).parts[0]


def test_a_folder_imports_only_from_the_rows_below_it():
    pairs = [(module, other) for module, others in IMPORTS.items() for other in others]
    assert len(pairs) > 500
    assert [
        (module, other)
        for module, other in pairs
        if folder_of(module) != folder_of(other) and LEVEL[folder_of(other)] <= LEVEL[folder_of(module)]
    ] == []


def test_no_imports_run_in_a_circle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS)


def imported_by(folder):
    return {other for module, others in IMPORTS.items() if folder_of(module) == folder for other in others}


def test_a_controller_knows_nothing_of_the_servers_side():
    imported = {other.rpartition(".")[2] for other in imported_by("controller") if folder_of(other) == "ps"}
    protocol = {"messages", "wire", "settings", "access", "client", "pieces", "site_marks", "compression"}
    assert imported == protocol | {"catalogue", "local_round"}


def test_the_server_knows_no_radio():
    assert set(map(folder_of, imported_by("ps"))) == {"ps", "models", "support"}


def test_the_table_has_every_folder():
    assert set(LEVEL) == {path.parent.name for path in ROOT.glob("*/__init__.py")}


def test_the_package_and_the_command_line_load_nothing_heavy():
    script = "import sys, risfleet, risfleet.cli.main; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"numpy", "pydantic", "zmq", "torch", "onnxruntime", "serial", "matplotlib"} & set(
        loaded.split()
    )
