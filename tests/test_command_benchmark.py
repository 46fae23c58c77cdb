"""The benchmark of commands leaves none out."""

import importlib
from pathlib import Path

from typer.main import get_command

from risfleet.cli.main import app


def names(command, *path):
    if not hasattr(command, "commands"):
        return {" ".join(path)}
    return {name for word, each in command.commands.items() for name in names(each, *path, word)}


def test_every_command_has_a_row(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    cases = importlib.import_module("command_cases").CASES
    assert {case.command for case in cases} == names(get_command(app))
