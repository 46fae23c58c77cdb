"""Follows the README and the tutorial as a new user would, with the wheel in dist/: `make install-test`.

Each page runs in one shell, in an empty folder outside the checkout. Only two things are changed: pip gets
the wheel in place of the clone, and the emulators get free ports.
"""

import csv
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DEADLINE_S = 1500
# A reader waits for an emulator's `ready`. This gives up when the emulator has ended.
AWAIT_READY = "until grep -qs ^ready {log}; do kill -0 $!; sleep 0.2; done"

pytestmark = pytest.mark.timeout(DEADLINE_S + 60)


def with_free_ports(page):
    with ExitStack() as held:
        for port in set(re.findall(r"\b502\d\b", page)):
            server = held.enter_context(socket.create_server(("127.0.0.1", 0)))
            page = re.sub(rf"\b{port}\b", str(server.getsockname()[1]), page)
    return page


def commands_of(page):
    """The lines of its shell blocks. A TOML block that starts with its file's name is saved."""
    for language, block in re.findall(r"^```(sh|toml)\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        if language == "toml":
            yield f"cat > {block.split()[1]} <<'END'\n{block}END"
        else:
            yield from (line.partition(" #")[0].strip() for line in block.replace("\\\n", "").splitlines())


def follow(name, folder):
    """Run the page's commands in `folder`, and return what each printed. `make` is left to .ci/run."""
    [wheel] = ROOT.glob("dist/*.whl")
    page = with_free_ports((ROOT / name).read_text(encoding="utf-8"))
    page = re.sub(r"(pip install '?)\.", lambda found: f"{found[1]}{wheel.name}", page)
    shutil.copy(wheel, folder)
    logs, script = [], ["set -e"]
    for number, command in enumerate(line for line in commands_of(page) if not line.startswith("make ")):
        logs.append((command, log := folder / f"{Path(name).stem}-{number}.log"))
        script += [f"exec > {log} 2>&1", command, AWAIT_READY.format(log=log) * command.endswith("&")]

    path = os.pathsep.join([str(Path(sys._base_executable).parent), os.environ["PATH"]])
    shell = subprocess.Popen(
        ["bash", "-c", "\n".join(script)],
        cwd=folder,
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        process_group=0,
    )
    try:
        status = shell.wait(DEADLINE_S)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = {command: log.read_text(encoding="utf-8") for command, log in logs if log.exists()}
    transcript = "".join(f"$ {command}\n{output}" for command, output in printed.items())
    assert status == 0, transcript
    assert "Traceback" not in transcript

    def output_of(words):
        [output] = (output for command, output in printed.items() if words in command)
        return output

    return output_of


def summary_in(folder):
    assert (folder / "report.html").stat().st_size
    return json.loads((folder / "summary.json").read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Both pages share one environment, which is too large to keep."""
    yield (folder := tmp_path_factory.mktemp("user"))
    shutil.rmtree(folder / ".venv", ignore_errors=True)


def test_readme(folder):
    output_of = follow("README.md", folder)

    assert not list(folder.glob(".venv/lib/*/site-packages/torch"))
    assert summary_in(folder / "runs/four-surfaces-1")["worst_accuracy"] > 0.9
    assert "http://127.0.0.1:" in output_of("risfleet live")
    sites = summary_in(folder / "runs/atrium-live-1")["sites"]
    assert [site["readings"] > 50 for site in sites] == [True] * 4


def test_ci_runs_every_make_command_of_the_readme():
    targets = set(re.findall(r"(?m)(?:^|`)(make [\w-]+)", (ROOT / "README.md").read_text(encoding="utf-8")))
    assert {"make test"} <= targets <= set((ROOT / ".ci/run").read_text(encoding="utf-8").splitlines())


def test_tutorial(folder):
    output_of = follow("docs/tutorial.md", folder)

    def steered(method):
        found = re.search(r"(\S+) dBm with .*, (\d+) readings", output_of(f"steer lab.toml {method}"))
        return float(found[1]), int(found[2])

    best_dbm, readings = steered("--search sweep")
    assert readings == 256
    for method in ("--search bayes", "--on-board"):
        power_dbm, readings = steered(method)
        assert power_dbm > best_dbm - 1.5
        assert readings <= 25
    assert summary_in(folder / "tutorial/run")["worst_loss_db"] < 0.5
    assert "matches the reference, confirmed" in output_of("risfleet flash")

    with (folder / "tutorial/track.csv").open(encoding="utf-8") as log:
        powers_dbm = sorted(float(row["power_dbm"]) for row in csv.DictReader(log))
    assert "tracking" in output_of("hil track")
    # The sweep was at 3 m, and this walker is mostly nearer.
    assert powers_dbm[len(powers_dbm) // 2] > best_dbm - 3


def test_the_python_page_with_the_tutorials_files(folder):
    page = (ROOT / "docs/python.md").read_text(encoding="utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    without_hardware = [block for block in blocks if "/dev/tty" not in block and "collect(" not in block]
    (script := folder / "tutorial/page.py").write_text("".join(without_hardware), encoding="utf-8")
    printed = subprocess.check_output([folder / ".venv/bin/python", script], cwd=script.parent, text=True)
    assert float(printed.split()[0]) > 0.85
    assert printed.count("fedavg") == 2
    assert "Decision(pattern=" in printed


def test_the_wheel_has_the_firmwares_sources(folder):
    if not (shutil.which("arm-none-eabi-gcc") or os.environ.get("RISFLEET_REQUIRE_TOOLCHAIN")):
        pytest.skip("needs arm-none-eabi-gcc")
    subprocess.run([folder / ".venv/bin/risfleet", "board", "firmware", "stm32f446"], cwd=folder, check=True)
    assert (folder / "build/stm32f446.bin").stat().st_size
