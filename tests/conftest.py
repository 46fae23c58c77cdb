import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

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

    def run(*arguments, status=0, **options):
        done = subprocess.run(
            [sys.executable, "-m", "risfleet", *map(str, arguments)],
            **{"cwd": tmp_path, "capture_output": True, "encoding": "utf-8", "timeout": 500, **options},
        )
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr
        return done

    return run
