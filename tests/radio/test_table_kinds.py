"""Each kind of table that could be misread, made from one set of sweeps."""

import h5py
import numpy as np
import openpyxl
import pytest
from scipy.io import savemat

from risfleet.data import sheets
from risfleet.radio.sweeps import read_sweeps
from risfleet.support.errors import InputError

RNG = np.random.default_rng(1)
N, C = 24, 6
DBM = (-45 - 4 * np.abs(np.arange(N)[:, None] / 4 - np.arange(C)) + RNG.normal(0, 1, (N, C))).round(1)
PLACE, BEST, DAY = np.arange(N), DBM.argmax(axis=1), np.repeat(["mon", "tue", "wed"], N // 3)
BEAMS = {f"beam_{beam}": DBM[:, beam] for beam in range(C)}
ANGLES = {str(-50 + 20 * beam): DBM[:, beam] for beam in range(C)}
NAMES = dict(zip(["ash", "birch", "cedar", "elm", "fir", "oak"], DBM.T, strict=True))
WARM = (21 + RNG.normal(0, 0.2, N)).round(1)
LONG = {"position": PLACE.repeat(C), "pattern": np.tile(np.arange(C), N), "power_dbm": DBM.ravel()}
UNPLACED = {key: LONG[key] for key in ("pattern", "power_dbm")}


def text(columns, separator=",", rows=slice(None)):
    body = zip(*(np.asarray(column)[rows] for column in columns.values()), strict=True)
    return "".join(separator.join(map(str, cells)) + "\n" for cells in [columns, *body])


def turned(columns):
    return "".join(",".join(map(str, [name, *cells])) + "\n" for name, cells in columns.items())


def renamed(**names):
    return {names.get(key, key): column for key, column in LONG.items()}


def headless(table):
    return table.partition("\n")[2]


@pytest.fixture
def read(tmp_path):
    def read(content, *arguments, **options):
        (tmp_path / "t.csv").write_text(content, "utf-8")
        return read_sweeps(tmp_path / "t.csv", *arguments, **options)

    return read


def check(sweeps, expected=DBM):
    np.testing.assert_allclose(sweeps.power_dbm, expected)


STRAYS = {
    "temperature": WARM,
    "temp_1": WARM,
    "lon": (-71.06 + PLACE * 1e-5).round(5),
    "noise floor": DBM[:, 0] - 40,
    "best_power": DBM.max(axis=1),
    "mean": DBM.mean(axis=1),
    "beam": BEST,
    "y": BEST + 1,
    "klasse": BEST,
    "Zeit": 1.7e9 + PLACE,
    "nr": PLACE + 1,
    "file": [f"scan{place}.s2p" for place in PLACE],
    "Bemerkung": ["", "", "Tür offen"] * (N // 3),
    "tx_power": [10] * N,
}


@pytest.mark.parametrize("patterns", [BEAMS, ANGLES, NAMES], ids=["beams", "angles", "names"])
@pytest.mark.parametrize("stray", STRAYS)
def test_a_column_that_is_no_power_is_left_out_by_name(read, patterns, stray):
    extra, place = {stray: STRAYS[stray]}, {"position": PLACE}
    for columns in (place | patterns | extra, extra | patterns | place, patterns | extra):
        sweeps = read(text(columns), "pattern_columns")
        check(sweeps)
        assert sweeps.notes in ([f"ignored the columns {stray}"], ["took lon for the position"])
    check(read(turned(place | patterns | extra), "pattern_rows"))


@pytest.mark.parametrize("patterns", [BEAMS, ANGLES, NAMES], ids=["beams", "angles", "names"])
@pytest.mark.parametrize("name", ["Feuchte", "sensor2"])
def test_an_unknown_column_unlike_the_powers_is_asked_about(read, patterns, name):
    table = text({"position": PLACE} | patterns | {name: WARM})
    with pytest.raises(InputError, match=f'\'{name}\' runs from 20.*"{name}" = "ignore"'):
        read(table, "pattern_columns")
    check(read(table, "pattern_columns", {name: "ignore"}))


def test_an_unknown_column_like_the_powers_is_asked_about(read):
    table = text({"position": PLACE} | BEAMS | {"other": DBM[::-1, 0]})
    with pytest.raises(InputError, match="'other' runs from"):
        read(table, "pattern_columns")
    assert read(table, "pattern_columns", {"other": "power_dbm"}).patterns[-1] == "other"
    assert read(table.replace("other", "off"), "pattern_columns").patterns[-1] == "off"
    with pytest.raises(InputError, match="names 'othr'; did you mean 'other'"):
        read(table, "pattern_columns", {"othr": "ignore"})


def test_strays_are_found_among_positive_readings_too(read):
    snr_db = {name: (column + 70).round(1) for name, column in BEAMS.items()}
    check(read(text({"Winkel": PLACE} | snr_db | {"temp": WARM, "cls": BEST}), "pattern_columns"), DBM + 70)


WIDE = {
    "no header": headless(text(BEAMS)),
    "no header, a position": headless(text({"p": PLACE} | BEAMS)),
    "no header, named positions": headless(text({"p": [f"P{place}" for place in PLACE]} | BEAMS)),
    "no header, a best index": headless(text(BEAMS | {"b": BEST})),
    "only angles": text(ANGLES),
    "an empty corner": text({"": PLACE} | ANGLES),
    "a zero in the corner": text({"0": PLACE} | ANGLES),
    "columns counted by pandas": text(dict(enumerate([PLACE, *DBM.T, BEST]))),
    "a slow satellite fix": text({"lat": 52 + PLACE // 3 / 1e5, "lon": [13.4] * N} | BEAMS),
    "an index from pandas": text({"": PLACE[::-1], "position": PLACE} | BEAMS),
    "row names from R": text({"": PLACE} | BEAMS).removeprefix(","),
    "a header from NumPy": "# " + text({"position": PLACE} | BEAMS, " "),
    "two coordinates": text({"position_1": PLACE, "position_2": [-50] * N} | BEAMS),
    "a drive but no position": text({"drive": PLACE // 8} | BEAMS),
    "units in the cells": text({"x": PLACE} | {k: [f"{v} dBm" for v in c] for k, c in BEAMS.items()}),
    "a row of units": text({"x": PLACE} | BEAMS).replace("\n", "\nm" + ",dBm" * C + "\n", 1),
    "thousands with points": text({"x": [f"{100 * p:,}" for p in PLACE]} | BEAMS, ";").translate(
        {44: 46, 46: 44}
    ),
    "thousands with spaces": text({"x": [f"{100 * p:,}".replace(",", " ") for p in PLACE]} | BEAMS),
    "a restart in a row": text({"x": PLACE} | ANGLES, rows=slice(9)) + "9,-4\n" + text({"x": PLACE} | ANGLES),
    "a restart with no position": text(ANGLES, rows=slice(9)) + text(ANGLES, rows=slice(9, None)),
}


@pytest.mark.parametrize("table", WIDE.values(), ids=WIDE)
def test_wide_tables(read, table):
    check(read(table, "pattern_columns"))


LONGS = {
    "snr beside the power": text(LONG | {"snr_db": DBM.ravel() + 90}),
    "a constant power": text(renamed(power_dbm="level") | {"power": [10] * (N * C)}),
    "a noise power": text(LONG | {"noise_dbm": DBM.ravel()[::-1] - 40}),
    "a best beam": text(LONG | {"best_beam": BEST.repeat(C)}),
    "the beam's own angle": text(LONG | {"theta": LONG["pattern"] * 10}),
    "unknown words": text(renamed(position="Messpunkt", power_dbm="Pegel")),
    "a time but no position": text({"time": np.arange(N * C) / 10} | UNPLACED),
    "a counter called sequence": text(LONG | {"sequence": np.arange(N * C)}),
    "moving coordinates": text(LONG | {"lat": RNG.normal(52, 1e-5, N * C)}),
    "any order, no position": text(
        UNPLACED, rows=RNG.permuted(np.arange(N * C).reshape(N, C), axis=1).ravel()
    ),
    "a log begun late": text(UNPLACED, rows=np.r_[3:6, : N * C]),
    "a new title": "Run 1, hall\n" + text(LONG, rows=slice(40)) + "Run 2, hall\n" + text(LONG),
    "comments": text(LONG).replace("\n3,0,", "\n# cable moved, 2\n3,0,") + "End of log\n",
    "a mean for each sweep": text(LONG).replace("\n3,0,", "\n2,mean,-50\n3,0,"),
}


@pytest.mark.parametrize("table", LONGS.values(), ids=LONGS)
def test_long_tables(read, table):
    check(read(table))


def test_a_lost_reading_spoils_only_its_own_sweep(read):
    check(read(text(UNPLACED, rows=np.delete(np.arange(N * C), 5 * C))), np.delete(DBM, 5, axis=0))


TILTED = LONG | {"position": (PLACE // 2).repeat(C), "tilt": (PLACE % 2).repeat(C)}
DOUBTS = {
    "tx_power cannot be the power": text(renamed(power_dbm="value") | {"tx_power": [10] * (N * C)}),
    "none of position, steer is headed as the pattern": text(renamed(pattern="steer")),
    "beam_row and beam_col could each be": text(renamed(pattern="beam_row") | {"beam_col": LONG["pattern"]}),
    "'tilt' tells apart readings": text(TILTED),
    "'1.1' and '1.10' would be taken for one": text(LONG | {"pattern": ["1.1", "1.10", *"2345"] * N}),
    "line 9: 0 dBm is far above": text(LONG | {"power_dbm": np.where(np.arange(N * C) == 7, 0, DBM.ravel())}),
    "could mark decimals or thousands": text(
        LONG
        | {"position": [f'"{100 * p:,}"' for p in LONG["position"]], "power_dbm": DBM.ravel().astype(int)}
    ),
    'layout = "pattern_columns"': text({"position": PLACE} | BEAMS),
}


@pytest.mark.parametrize(("message", "table"), DOUBTS.items(), ids=DOUBTS)
def test_where_two_readings_remain_the_error_names_them(read, message, table):
    with pytest.raises(InputError, match=message):
        read(table)


def test_a_declared_column_settles_whether_readings_are_repeats(read):
    check(read(text(TILTED), columns={"tilt": "position"}))
    assert read(text(TILTED), columns={"tilt": "ignore"}).notes == [
        f"averaged in {N * C // 2} repeated readings"
    ]


def test_a_position_on_another_day_is_another_sweep_at_the_same_place(read):
    sweeps = read(text(LONG | {"position": (PLACE % 8).repeat(C), "day": DAY.repeat(C)}))
    check(sweeps, DBM.reshape(3, 8, C).swapaxes(0, 1).reshape(N, C))
    assert sweeps.groups.names.tolist() == ["mon", "tue", "wed"] * 8
    assert sweeps.places.tolist() == (PLACE // 3).tolist()


def test_an_ignored_drive_is_still_known(read):
    sweeps = read(
        text({"sweep": PLACE, "drive": PLACE // 8} | BEAMS), "pattern_columns", ["position", "ignore"]
    )
    assert (sweeps.groups.heading, sweeps.groups.names.tolist()) == ("drive", [*"0" * 8, *"1" * 8, *"2" * 8])


def test_files_are_joined_by_heading_in_natural_order(tmp_path):
    (folder := tmp_path / "lab [2]").mkdir()
    for place in PLACE:
        columns = dict(reversed(BEAMS.items())) if place % 2 else BEAMS
        (folder / f"at {place}.csv").write_text(text(columns, rows=[place]))
    (folder / "._at 3.csv").write_bytes(b"\0")
    check(read_sweeps(folder / "*.csv", "pattern_columns"))
    with pytest.raises(InputError, match=r"\*\.txt: no such file, and none matches"):
        read_sweeps(folder / "*.txt")


def test_a_file_may_hold_one_pattern(tmp_path):
    for name, column in BEAMS.items():
        (tmp_path / f"{name}.csv").write_text(text({"angle": PLACE, "S21 (dB)": column}))
    check(sweeps := read_sweeps(tmp_path / "beam_?.csv"))
    assert sweeps.patterns == list(BEAMS)


def test_files_that_each_count_from_zero_are_not_averaged(tmp_path):
    for name, rows in {"a": slice(16), "b": slice(16, None)}.items():
        (tmp_path / f"{name}.csv").write_text(text({"sweep": PLACE % 16} | BEAMS, rows=rows))
    sweeps = read_sweeps([tmp_path / "a.csv", tmp_path / "b.csv"], "pattern_columns")
    np.testing.assert_allclose(sweeps.power_dbm[sweeps.groups.names == "b"], DBM[16:])
    assert len(sweeps.power_dbm) == N


def test_a_workbook_s_table_is_its_one_sheet_of_numbers(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Measured in the hall", 5.5e9])
    for name in ("Monday", "Tuesday"):
        sheet = book.create_sheet(name)
        for cells in [list(LONG), *zip(*(column.tolist() for column in LONG.values()), strict=True)]:
            sheet.append(cells)
        book.save(tmp_path / f"{name}.xlsx")
    check(read_sweeps(tmp_path / "Monday.xlsx"))
    with pytest.raises(InputError, match="'Monday' and 'Tuesday' could each be"):
        read_sweeps(tmp_path / "Tuesday.xlsx")


ARRAYS = {
    "our name": ({"power_dbm": DBM}, "long"),
    "the beams' angles": ({"power_dbm": DBM, "angles": np.arange(C) * 10}, "long"),
    "any name": ({"P": DBM, "f0": 5.5e9}, "pattern_columns"),
    "turned": ({"P": DBM.T}, "pattern_rows"),
    "labelled": ({"rssi": DBM[::-1].T, "position": PLACE[::-1], "best_beam": BEST}, "long"),
    "named patterns": ({"rssi": DBM[:, ::-1], "beams": np.arange(C)[::-1]}, "long"),
    "coordinates": ({"power_dbm": DBM[::-1], "positions": np.c_[PLACE[::-1], WARM]}, "pattern_columns"),
    "a grid of positions": ({"P": DBM.reshape(4, 6, C)}, "pattern_columns"),
    "a first column of positions": ({"P": np.c_[PLACE, DBM][::-1]}, "pattern_columns"),
    "long": (LONG, "long"),
}


@pytest.mark.parametrize(("arrays", "layout"), ARRAYS.values(), ids=ARRAYS)
def test_powers_in_arrays(tmp_path, arrays, layout):
    np.savez(tmp_path / "p.npz", **arrays)
    savemat(tmp_path / "p.mat", arrays)
    savemat(tmp_path / "struct.mat", {"results": arrays})
    with h5py.File(tmp_path / "p.h5", "w") as file:
        file.create_group("run").update(arrays)
    for name in ("p.npz", "p.mat", "struct.mat", "p.h5"):
        check(read_sweeps(tmp_path / name, layout))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"P": DBM}, "P is 24 × 6; set `layout`"),
        ({"a": DBM, "b": DBM}, "a and b could each be the powers"),
        ({"h": DBM * 1j, "g": DBM * 1j}, "needs a `surface`"),
        ({"power_mw": 10 ** (DBM / 10)}, "must be in dBm"),
        ({"power_dbm": np.c_[DBM, WARM]}, "'column 7' runs from"),
    ],
)
def test_doubtful_arrays_are_refused(tmp_path, arrays, message):
    np.savez(tmp_path / "p.npz", **arrays)
    with pytest.raises(InputError, match=message):
        read_sweeps(tmp_path / "p.npz")


def test_a_large_table_reads_as_a_small_one_does(read, monkeypatch):
    def outcome(table, layout):
        try:
            sweeps = read(table, layout)
        except InputError as error:
            return str(error)
        return sweeps.patterns, sweeps.power_dbm.tolist(), sweeps.places.tolist(), sweeps.notes

    last = f"\n{N - 1},2,"
    damaged = [
        text(LONG).replace(last, f"\n\n{row}{last}") for row in ("7,1,n/a", "7,1,-5,4", ",1,-5", '"a\nb",1,2')
    ]
    tables = [(table, "long") for table in (*LONGS.values(), *DOUBTS.values(), *damaged)]
    tables += [(table, "pattern_columns") for table in WIDE.values()]
    tables += [
        (table.replace("\n", ending), layout) for table, layout in tables[::5] for ending in ("\r\n", "\r")
    ]
    small = [outcome(*each) for each in tables]
    monkeypatch.setattr(sheets, "LARGE_CHARACTERS", 0)
    for each, expected in zip(tables, small, strict=True):
        assert outcome(*each) == expected
    monkeypatch.setattr(sheets, "grid_of", None)
    check(read(text(LONG)))


def test_a_table_in_full_precision_keeps_its_names_and_days(read):
    power_dbm = np.random.default_rng(2).normal(-60, 5, (300, 40))
    beams = {f"beam_{beam}": column for beam, column in enumerate(power_dbm.T)}
    sweeps = read(text({"day": np.arange(300) % 2, "x": np.arange(300) // 2} | beams), "pattern_columns")
    check(sweeps, power_dbm)
    assert (sweeps.groups.names.tolist(), sweeps.places.max()) == (["0", "1"] * 150, 149)
