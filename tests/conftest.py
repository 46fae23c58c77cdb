import gc
import os
import shutil
import sys
from contextlib import closing
from pathlib import Path

import pytest
import warm_start
from browser import Browser

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SLOW_TO_START = ("torch", "browser")
"""Fixtures."""


@pytest.fixture(scope="session")
def shared_data():
    """Third-party data that may not be copied into the project, and so lies beside it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED_DATA


@pytest.fixture(scope="session")
def tool():
    """Finds a program by any of its names. Without it the test skips, or fails if that is required."""

    def find(*names):
        found = (
            shutil.which(name, path=where) for name in names for where in (Path(sys.executable).parent, None)
        )
        path = next(filter(None, found), None)
        if path is None:
            stop = pytest.fail if os.environ.get("RISFLEET_REQUIRE_TOOLCHAIN") == "1" else pytest.skip
            stop(f"{names[0]} is not installed")
        return path

    return find


@pytest.fixture
def risfleet(tmp_path):
    """Runs the command in a scratch folder, checks its exit status, and returns the finished process."""

    def run(*arguments, status=0, **options):
        done = warm_start.run(*arguments, **{"cwd": tmp_path} | options)
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def torch():
    """Ask for it where a test needs it. An import at the top of a file would cost every worker seconds."""
    module = pytest.importorskip("torch")
    gc.freeze()
    return module


@pytest.fixture(scope="module")
def warm_workers():
    """Runs in this process get their workers as spawned ones do, by pickling, but with the imports done."""
    with pytest.MonkeyPatch.context() as patch:
        if warm_start.CAN_FORK:
            warm_start.warm_up()
            patch.setenv("RISFLEET_START_METHOD", "forkserver")
        yield


@pytest.fixture(scope="session")
def chromium(tool, tmp_path_factory):
    if sys.platform == "win32":
        pytest.skip("the browser is driven through POSIX pipes")
    program = tool("chromium", "chromium-browser", "google-chrome")
    with closing(Browser(program, tmp_path_factory.mktemp("profile"))) as started:
        yield started


@pytest.fixture
def browser(chromium):
    yield chromium
    chromium.call("Page.navigate", url="about:blank")  # A live page would go on drawing and asking.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes all the tests that share something slow to start, and otherwise a file's."""
    for item in items:
        shared = [name for name in SLOW_TO_START if name in item.fixturenames]
        if item.path.parent.name == "firmware":  # They share their builds.
            shared.append("firmware")
        item.add_marker(pytest.mark.xdist_group([*shared, f"{item.path.parent.name}/{item.path.stem}"][0]))


def pytest_configure():
    gc.set_threshold(100_000)  # Imports make millions of objects that stay.


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk through every imported library.
