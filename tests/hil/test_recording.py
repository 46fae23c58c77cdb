import numpy as np
import pytest

from risfleet.controller.collecting import Route
from risfleet.hil.bench_check import BenchRefused
from risfleet.hil.positioners import read_positions
from risfleet.hil.recording import Recording, Watcher
from risfleet.radio.pattern_files import PatternFile, read_patterns
from risfleet.radio.sweeps import read_sweeps
from risfleet.support.errors import InputError
from risfleet.support.probe import Probe

STATES = np.tril(np.ones((8, 8), np.uint8))[[3, 0, 7, 1, 5, 2]]
PATTERNS = PatternFile(
    dict(zip(["0", "1", "2", "3", "4", "probe-1"], STATES, strict=True)),
    {"probe-1": Probe(beams=(0, 1), phases_deg=(0, 90))},
)
POSITIONS = [(10.0, 0.5), (20.0, 0.5), (30.0, -1.0)]


class Bench(Watcher):
    """Its level in dBm is the number of elements on, less the receiver's first coordinate."""

    def __init__(self, drift_db=lambda readings: 0.0):
        self.place, self.visited, self.sweeps, self.retaken = 0.0, [], [], []
        self._drift_db, self._readings = drift_db, 0

    def move(self, *position):
        self.place, self._readings = position[0], 0
        self.visited.append(position)

    def set_pattern(self, states):
        self._on = int(states.sum())

    def read_dbm(self):
        self._readings += 1
        return self._on - self.place + (self._drift_db(self._readings) if self.visited else 0)

    def starting(self, estimate):
        self.estimate = estimate

    def retaking(self, sweep):
        self.retaken.append(sweep.number)

    def saved(self, sweep):
        self.sweeps.append(sweep)


def record(table, bench=None, positions=POSITIONS, patterns=PATTERNS, **route):
    bench = bench or Bench()
    Recording(table, patterns, 2, Route(positions, positioner=bench.move, **route)).record(
        bench, bench, bench
    )
    return bench


@pytest.fixture
def table(tmp_path):
    return tmp_path / "sweeps.csv"


def test_the_table_and_its_patterns_read_back(table):
    bench = record(table)
    sweeps = read_sweeps(table)
    assert sweeps.patterns == list(PATTERNS.patterns)
    assert sweeps.power_dbm == pytest.approx(STATES.sum(axis=1) - np.array([[10.0], [20.0], [30.0]]))
    saved = read_patterns(table.with_name("sweeps.patterns.json"))
    assert (saved.probes, saved.codebook.tolist()) == (PATTERNS.probes, STATES[:5].tolist())
    assert (bench.estimate.remaining_sweeps, bench.estimate.readings_a_sweep) == (3, 7)


def test_a_crash_at_any_byte_loses_no_finished_sweep(table):
    record(table)
    whole = table.read_bytes()
    starts = [whole.index(b"\n%d," % number) + 1 for number in (1, 2, 3)]
    for length in range(starts[1] - 40, len(whole) + 1, 3):
        table.write_bytes(whole[:length])
        finished = sum(length >= end - 1 for end in [*starts[1:], len(whole)])
        assert record(table).visited == POSITIONS[finished:]
        assert table.read_bytes().rstrip() == whole.rstrip()


def without_sweep(number, table):
    return b"".join(line for line in table.read_bytes().splitlines(True) if line[:2] != b"%d," % number)


@pytest.mark.parametrize(
    "save",
    [
        lambda content: content,
        lambda content: content.rstrip(),
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
        lambda content: content.replace(b"\n3,", b"\n\n3,", 1) + b"\n\n",
    ],
    ids=["plain", "no last line ending", "BOM and CRLF", "empty lines"],
)
def test_a_sweep_whose_rows_were_deleted_in_an_editor_is_taken_again(table, save):
    record(table)
    before = read_sweeps(table).power_dbm
    table.write_bytes(save(without_sweep(2, table)))
    assert record(table).visited == [POSITIONS[1]]
    assert np.array_equal(read_sweeps(table).power_dbm, before)
    assert record(table).visited == []


def test_rows_may_be_deleted_during_a_recording(table):
    bench = Bench()
    bench.saved = lambda sweep: sweep.number == 2 and table.write_bytes(without_sweep(1, table))
    record(table, bench)
    assert record(table).visited == [POSITIONS[0]]
    assert len(read_sweeps(table).power_dbm) == 3


def test_a_sweep_that_lacks_a_row_is_named(table):
    record(table)
    lines = table.read_bytes().splitlines(True)
    table.write_bytes(b"".join(lines[:9] + lines[10:]))
    with pytest.raises(InputError, match="line 9: this sweep does not hold each pattern once"):
        record(table)


def test_without_positions_the_total_counts_and_the_positioner_gets_an_index(table):
    assert record(table, positions=(), sweeps=2).visited == [(0,), (1,)]
    assert record(table, positions=(), sweeps=3).visited == [(2,)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"patterns": PatternFile(dict(zip("abcdef", STATES, strict=True)))}, "other patterns"),
        ({"positions": POSITIONS[::-1]}, "sweep 1 was taken at"),
        ({"positions": [(1.0,)]}, "other --positions"),
    ],
)
def test_unlike_recordings_are_never_mixed(table, change, message):
    record(table, sweeps=2)
    before = {path: path.read_bytes() for path in table.parent.iterdir()}
    with pytest.raises(InputError, match=message):
        record(table, **change)
    assert {path: path.read_bytes() for path in table.parent.iterdir()} == before


def test_someone_elses_table_is_left_alone(table):
    table.write_text("position,pattern,power_dbm\n0,1,-50\n")
    with pytest.raises(InputError, match="cannot be added to"):
        record(table)
    assert table.read_text() == "position,pattern,power_dbm\n0,1,-50\n"


def test_a_refused_bench_writes_nothing(table):
    bench = Bench()
    bench.read_dbm = lambda: -50.0
    with pytest.raises(BenchRefused):
        record(table, bench)
    assert not list(table.parent.iterdir())


def test_a_sweep_that_drifts_is_taken_again(table):
    still_swaying = record(table, Bench(lambda readings: 3.0 * (readings < 4)), sweeps=1)
    assert (still_swaying.retaken, still_swaying.sweeps[0].drifted) == ([1], False)
    assert read_sweeps(table).power_dbm[0] == pytest.approx(STATES.sum(axis=1) - 10.0)


def test_drift_that_stays_is_flagged_in_the_table(table):
    (sweep,) = record(table, Bench(lambda readings: -0.5 * min(readings, 14)), sweeps=1).sweeps
    assert sweep.drifted
    assert table.read_text().splitlines()[-1].endswith(",-2.50")


@pytest.mark.parametrize(
    "text",
    [
        "Room,2\nazimuth,height\n10,0.5\n20,0.5\n30,-1",
        "10,0.5,by the door\n20,0.5\n30,-1",
        "Route\r\nazimuth;height\r\n\r\n10;0,5\r\n20;0,5\r\n30;-1\r\n",
    ],
)
def test_positions_as_people_save_them(tmp_path, text):
    (path := tmp_path / "route.csv").write_text(text)
    assert read_positions(path) == POSITIONS


@pytest.mark.parametrize("text", ["1,2\n3", "1,2\n3,x", "1,2\n\nend", "azimuth", "x,y\n1O,2\n3,4"])
def test_bad_positions(tmp_path, text):
    (path := tmp_path / "route.csv").write_text(text)
    with pytest.raises(InputError, match=r"line [23]|no positions"):
        read_positions(path)
