import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import warm_start

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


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

    def run(*arguments, status=0, input="", **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with warm_start.start(
            *arguments, **{"cwd": tmp_path, "encoding": "utf-8"} | pipes | options
        ) as process:
            try:
                stdout, stderr = process.communicate(input, timeout=500)
            finally:
                process.kill()
        assert process.returncode == status, stderr
        assert "Traceback" not in stderr
        return subprocess.CompletedProcess(arguments, status, stdout, stderr)

    return run


@pytest.fixture(scope="module")
def warm_workers():
    """Runs in this process get their workers as spawned ones do, by pickling, but with the imports done."""
    with pytest.MonkeyPatch.context() as patch:
        if warm_start.CAN_FORK:
            warm_start.warm_up()
            patch.setenv("RISFLEET_START_METHOD", "forkserver")
        yield


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk through every imported library.
