import subprocess
import sys

import pandas as pd
import pytest

from risfleet.live.log import ReadingLog, model_name
from risfleet.support.errors import InputError


def test_pandas_opens_it_with_the_right_types(tmp_path):
    with ReadingLog(path := tmp_path / "a.csv") as log:
        log.write(0.033, 7, -41.234, model_name(b"x"), "tracking", 0.25)
        log.write(0.066, None, -50.0, model_name(None), "searching")
    table = pd.read_csv(path, parse_dates=["utc"])
    assert table.power_dbm.tolist() == [-41.23, -50.0]
    assert table.model.tolist() == ["m-2d711642", "none"]
    assert table.pattern.isna().tolist() == table.loss_db.isna().tolist() == [False, True]
    assert abs(table.utc[0] - pd.Timestamp.now("UTC")) < pd.Timedelta("10min")
    assert [each.name for each in tmp_path.iterdir()] == ["a.csv"]


def test_it_keeps_the_newest_lines_within_its_limit(tmp_path):
    with ReadingLog(path := tmp_path / "a.csv", limit_mb=0.01) as log:
        for step in range(1000):
            log.write(step, 1, -40, "none", "tracking")
    assert 5000 < sum(each.stat().st_size for each in tmp_path.iterdir()) <= 10_000
    times_s = pd.concat(map(pd.read_csv, (f"{path}.old", path))).time_s.tolist()
    assert times_s == list(range(1000 - len(times_s), 1000))


def test_a_killed_writer_loses_no_line_and_a_torn_one_is_dropped(tmp_path):
    script = (
        "import os, pathlib; from risfleet.live.log import ReadingLog\n"
        "log = ReadingLog(pathlib.Path('a.csv'))\n"
        "for step in range(5): log.write(step, 1, -40, 'none', 'tracking')\n"
        "os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path, timeout=60).returncode == 9
    with (path := tmp_path / "a.csv").open("ab") as file:
        file.write(b"2027-01-01T00:00:00,5.0,1,-4")
    with ReadingLog(path) as log:
        log.write(6, 1, -40, "none", "tracking")
    assert pd.read_csv(path).time_s.tolist() == [0, 1, 2, 3, 4, 6]


def test_it_refuses_another_file_and_a_second_writer(tmp_path):
    (sweeps := tmp_path / "sweeps.csv").write_text("position,pattern,power_dbm\n1,1,-40")
    with pytest.raises(InputError, match="not a log"):
        ReadingLog(sweeps)
    assert sweeps.read_text() == "position,pattern,power_dbm\n1,1,-40"
    with ReadingLog(tmp_path / "a.csv"), pytest.raises(InputError, match="another program"):
        ReadingLog(tmp_path / "a.csv")


def test_a_disk_that_fails_does_not_stop_the_caller(tmp_path):
    (tmp_path / "a.csv.old").mkdir()
    with ReadingLog(tmp_path / "a.csv", limit_mb=0.001) as log:
        for step in range(50):
            log.write(step, 1, -40, "none", "tracking")
    assert "cannot log" in log.problem
    assert len(pd.read_csv(log.path)) > 3
