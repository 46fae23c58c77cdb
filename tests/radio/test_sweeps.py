import numpy as np
import pytest

from risfleet.radio.sweeps import read_sweeps
from risfleet.support.errors import InputError

HEADER = "azimuth,pattern,power_dbm\n"
ROWS = "-1.5,1,-60.5\n-1.5,2,-61.25\n-1.5,10,-50\n2,1,-62\n2,2,-63.5\n2,10,-40\n"
CLEAN = HEADER + ROWS
POWER_DBM = [[-60.5, -61.25, -50], [-62, -63.5, -40]]
COLUMNS = ["position", "pattern", "power_dbm"]


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (path := tmp_path / "table.csv").write_bytes(
            content if isinstance(content, bytes) else content.encode()
        )
        return read_sweeps(path, **options)

    return read


def each_line(change):
    return "".join(change(line) + "\n" for line in CLEAN.splitlines())


SAVED = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "ansi": CLEAN.replace("azimuth", "Azimuth (°)").encode("cp1252"),
    "european": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": each_line(
        lambda line: ",".join(f'"{c.replace(".", ",")}"' for c in line.split(","))
    ),
    "spaces": CLEAN.replace(",", "  "),
    "typographic minus": CLEAN.replace("-", "−"),
    "title": "sep=,\nRoom 4, March 2\n\n" + CLEAN,
    "empty rows": CLEAN.replace("2,1,", ",,\n  \n2,1,") + ",,\n",
    "words": "Rx Angle [deg],Beam ID,Received Power (dBm)\n" + ROWS,
    "reversed columns": each_line(lambda line: ",".join(line.split(",")[::-1])),
    "reversed rows": HEADER + "\n".join(ROWS.splitlines()[::-1]),
    "trailing separator": each_line(lambda line: line + ","),
    "a row of units": HEADER + "deg,,[dBm]\n" + ROWS,
    "two files joined": CLEAN.replace("2,1,", HEADER + "2,1,"),
    "respelt numbers": CLEAN.replace("2,2,", "2.0,2.00,"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, content):
    sweeps = read(content)
    assert (sweeps.patterns, sweeps.notes) == (["1", "2", "10"], [])
    np.testing.assert_allclose(sweeps.power_dbm, POWER_DBM)


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (ROWS, {"columns": COLUMNS}),
        ("Monday\na,b,c\n" + ROWS, {"columns": COLUMNS}),
        ("angle,1,2,10\n-1.5,-60.5,-61.25,-50\n2,-62,-63.5,-40\n", {"layout": "pattern_columns"}),
        (",-1.5,2\n1,-60.5,-62\n2,-61.25,-63.5\n10,-50,-40\nTotal,-171,-165\n", {"layout": "pattern_rows"}),
        ("az,el,1,2,10\n-1.5,0,-60.5,-61.25,-50\n2,0,-62,-63.5,-40\n", {"layout": "pattern_columns"}),
        ("Title\n,θ=2,θ=-1.5\n1,-62,-60.5\n10,-40,-50\n2,-63.5,-61.25\n", {"layout": "pattern_rows"}),
    ],
)
def test_every_layout_gives_the_same_sweeps(read, content, options):
    np.testing.assert_allclose(read(content, **options).power_dbm, POWER_DBM)


def test_repeats_are_averaged_in_linear_power(read):
    sweeps = read(CLEAN + "2,10,-50\n")
    assert sweeps.power_dbm[1, 2] == pytest.approx(10 * np.log10((1e-4 + 1e-5) / 2))
    assert sweeps.notes == ["averaged in 1 repeated reading"]


@pytest.mark.parametrize("tail", ["3,1,-70\n", "3,1,-70\n3,2,-70\n3,10,\n", "3,1,-70\n3,2", "3,1,-70\n3"])
def test_an_incomplete_sweep_is_dropped_aloud(read, tail):
    sweeps = read(CLEAN + tail)
    np.testing.assert_allclose(sweeps.power_dbm, POWER_DBM)
    assert sweeps.notes[0] == "dropped 1 incomplete sweep of 3"


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("-1.5,2,n/a", "line 3: 'n/a' is not a power"),
        ("-1.5,2,inf", "line 3: 'inf' is not a power"),
        ("-1.5,2,9.9e37", "line 3: '9.9e37' is not a power"),
        ("#REF!,2,-61", "line 3: position '#REF!' is not a number"),
        (",2,-61", "line 3: a position or pattern is empty"),
        ("-1.5,2,-61,25", "line 3: 4 cells where 3"),
        ("-1.5,2,-61\n-1.5,two,-61", "line 4: pattern 'two' is read at only 1 of 2"),
    ],
)
def test_a_bad_cell_is_an_error_with_file_and_line(read, row, message):
    with pytest.raises(InputError, match=f"table.csv, {message}"):
        read(CLEAN.replace("-1.5,2,-61.25", row))


@pytest.mark.parametrize("row", ["7,1,n/a,", ",1,-50,", "7,1,-50,,5", "7,three,-50,"])
def test_the_line_is_right_far_down_and_after_empty_rows_and_cells_of_several_lines(read, row):
    sweeps = [f'{place},1,-50,\n\n{place},2,-51,"moved\r\nthe cable"\n' for place in range(400)]
    with pytest.raises(InputError, match="line 1202: "):
        read("".join(["x,beam,dBm,note\n", *sweeps[:300], row + "\n", *sweeps[300:]]))


def test_a_total_with_empty_cells_is_left_out_aloud(read):
    sweeps = read(CLEAN + "Total,,-337.25\n")
    np.testing.assert_allclose(sweeps.power_dbm, POWER_DBM)
    assert sweeps.notes == ["left out the total"]


def test_a_bad_first_row_is_not_taken_for_a_title(read):
    with pytest.raises(InputError, match="line 1: 'oops'"):
        read(ROWS.replace("-60.5", "oops"), columns=COLUMNS)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no readings"),
        (ROWS, "set `columns`"),
        (b"PK\x03\x04\x00\x00", "not a text file"),
        (CLEAN.replace("power_dbm", "power (mW)"), "must be in dBm"),
        (HEADER + "deg,,mW\n" + ROWS, "must be in dBm"),
        ("x,beam,power,freq\n0,1,-50,5.5e9\n0,1,-50,5.6e9\n", "line 3: a second frequency"),
        ("x,beam,power,freq\n0,1,-50,5 GHz\n0,1,-50,6 GHz\n", "line 3: a second frequency, '6 GHz'"),
        ("x,beam,rssi,rsrp\n0,1,-40,-50\n", "could each be the power"),
        ("x,beam,power\n0,1,1e-6\n0,2,3e-6\n", "linear"),
    ],
)
def test_an_unusable_table_is_refused_with_its_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_places_follow_the_finest_coordinate(read):
    rows = "".join(f"{el},{az},{beam},-50\n" for el in (0, 9) for az in (0, 1, 2) for beam in (1, 2))
    assert read("elevation,azimuth,beam,dBm\n" + rows).places.tolist() == [0, 0, 1, 1, 2, 2]


def test_the_published_measurements_have_their_stated_sizes(shared_data):
    columns = ["position", "position", "pattern", "ignore", "power_dbm"]
    for name, count in {"lab_1m": 707, "chamber_1m": 400, "chamber_2m": 583}.items():
        assert read_sweeps(shared_data / "measured" / f"{name}.csv", columns=columns).power_dbm.shape == (
            count,
            27,
        )
    assert read_sweeps(shared_data / "measured" / "wide_table.csv", "pattern_rows").power_dbm.shape == (
        61,
        1891,
    )
