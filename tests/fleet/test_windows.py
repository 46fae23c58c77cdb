"""What Windows refuses, played on any system."""

import sys
from pathlib import Path

import pytest

from risfleet.fleet.process_pool import pool_size
from risfleet.support import files
from risfleet.support.errors import RisfleetError


@pytest.mark.parametrize(("platform", "size"), [("win32", 61), ("linux", 128)])
def test_a_pool_stays_within_the_systems_limit(monkeypatch, platform, size):
    monkeypatch.setattr(sys, "platform", platform)
    assert pool_size(128, 500) == size


def test_replacing_a_file_waits_for_its_reader_but_not_for_ever(tmp_path, monkeypatch):
    replace, refusals = Path.replace, [True] * 3

    def held_open(draft, path):
        if refusals and refusals.pop():
            raise PermissionError(13, "Access is denied")
        return replace(draft, path)

    monkeypatch.setattr(Path, "replace", held_open)
    monkeypatch.setattr(files, "_REPLACE_WAITS_S", (0,) * 8)
    files.write_atomically(path := tmp_path / "model.onnx", b"first")
    refusals += [True] * 100
    with pytest.raises(RisfleetError, match="Access is denied"):
        files.write_atomically(path, b"second")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"first"]
