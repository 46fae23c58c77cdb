"""The manual's commands run, its links lead somewhere, and its references are complete."""

import importlib
import os
import re
import shlex
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer

from risfleet.cli.main import app
from risfleet.controller.settings import EvaluationSettings, SiteSettings
from risfleet.models.training import FineTuning
from risfleet.ps.settings import FaultSettings, TrainingSettings
from risfleet.radio.motion_settings import MotionSettings
from risfleet.radio.room_settings import RoomSettings
from risfleet.radio.settings import CodebookSettings, ImpairmentSettings, RadioSettings, SurfaceSettings
from risfleet.steering.settings import ObservationSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / name).read_text(encoding="utf-8")


def blocks(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text(name), re.MULTILINE | re.DOTALL)


def with_free_ports(content, ports):
    return re.sub(r"\b502[456]\b", lambda match: str(ports[match[0]]), content)


@pytest.mark.skipif(sys.platform == "win32", reason="the pages use a POSIX shell")
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_pages_commands_run(page, tmp_path):
    with ExitStack() as holders:
        servers = {
            port: holders.enter_context(socket.create_server(("127.0.0.1", 0)))
            for port in ("5024", "5025", "5026")
        }
        ports = {port: server.getsockname()[1] for port, server in servers.items()}
    script = with_free_ports("".join(blocks(page, "sh")).replace("\\\n", ""), ports)
    commands = [
        line.partition(" #")[0].strip() for line in script.splitlines() if line.startswith("risfleet ")
    ]
    assert commands
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
    with ExitStack() as emulators:
        for command in commands:
            if command.endswith("&"):
                words = shlex.split(command.removesuffix("&"))
                emulator = emulators.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, **options))
                emulators.callback(emulator.kill)
                assert any(line.startswith("ready") for line in emulator.stdout)
            else:
                done = subprocess.run(command, shell=True, capture_output=True, timeout=900, **options)
                assert done.returncode == 0, f"{command}\n{done.stderr}"
            for scenario in tmp_path.glob("*.toml"):
                scenario.write_text(with_free_ports(scenario.read_text(), ports))


def test_the_python_page_runs_and_names_what_exists(tmp_path):
    (tmp_path / "example.py").write_text(blocks("docs/python.md", "python")[0])
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, capture_output=True, timeout=100)
    assert float(done.stdout.split()[0]) > 0.85
    names = re.findall(r"`((?:fleet|ps|models|controller|radio)\.[\w.]+)\.(\w+)[`(]", text("docs/python.md"))
    assert len(names) > 10
    assert [
        name for module, name in names if not hasattr(importlib.import_module(f"risfleet.{module}"), name)
    ] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text(encoding="utf-8")
    ):
        file = page.parent / target if target else page
        assert file.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in text("README.md")] == []


def test_every_command_is_in_the_reference():
    def names(command, words):
        subcommands = getattr(command, "commands", None)
        return (
            [n for word, sub in subcommands.items() for n in names(sub, [*words, word])]
            if subcommands
            else [words]
        )

    commands = map(" ".join, names(typer.main.get_command(app), []))
    assert [command for command in commands if f"`{command}`" not in text("docs/commands.md")] == []


def test_every_scenario_key_is_in_the_reference():
    tables = (
        SiteSettings,
        SurfaceSettings,
        ImpairmentSettings,
        RadioSettings,
        CodebookSettings,
        FaultSettings,
    )
    tables += (ObservationSettings, TrainingSettings, FineTuning, EvaluationSettings)
    tables += (RoomSettings, MotionSettings)
    pages = text("docs/scenarios.md") + text("docs/deployment.md")
    assert [
        key for table in tables for key in table.model_fields if not re.search(rf"[`.]{key}\b", pages)
    ] == []
