import numpy as np
import pytest

from risfleet.hil.bench import Bench
from risfleet.hil.meters import PowerMeter
from risfleet.hil.settings import BoardSettings
from risfleet.hil.surface import BoardSurface
from risfleet.support.errors import HardwareError, InputError


@pytest.mark.parametrize(
    ("rotation_deg", "mirrored", "row", "column"),
    [(0, False, 0, 1), (90, False, 1, 15), (180, False, 15, 14), (270, False, 14, 0), (0, True, 0, 14)],
)
def test_where_the_second_element_is_seen(emulate, rotation_deg, mirrored, row, column):
    emulator, seen = emulate(), np.zeros((16, 16), np.uint8)
    seen[row, column] = 1
    with BoardSurface(
        BoardSettings(port=emulator.port, rotation_deg=rotation_deg, mirrored=mirrored)
    ) as surface:
        surface.set_pattern(seen)
        assert np.flatnonzero(emulator.device.states).tolist() == [1]
        assert np.array_equal(surface.read_pattern(), seen.ravel())


def test_tiles_each_get_their_part(emulate, patterns):
    emulators = {(row, column): emulate() for column in (2, 1) for row in (1, 2)}
    tiles = [
        {"port": emulator.port, "row": row, "column": column, "rotation_deg": 180 * (row - 1)}
        for (row, column), emulator in emulators.items()
    ]
    seen = patterns[:4].reshape(32, 32)
    with BoardSurface(BoardSettings(tiles=tiles)) as surface:
        surface.set_pattern(seen)
        assert np.array_equal(emulators[1, 2].device.states, seen[:16, 16:].ravel())
        assert np.array_equal(emulators[2, 1].device.states, seen[16:, :16].ravel()[::-1])
        emulators[2, 2].reset()
        assert not surface.confirm_pattern()
        assert np.array_equal(surface.read_pattern(), seen.ravel())


def test_a_missing_tile_frees_the_others(emulate, tmp_path):
    port = emulate().port
    with pytest.raises(HardwareError, match="no such port"):
        BoardSurface(BoardSettings(tiles=[{"port": port}, {"port": str(tmp_path / "gone"), "column": 2}]))
    BoardSurface(BoardSettings(port=port)).close()


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({}, "either `port`"),
        ({"tiles": [{"port": "a"}, {"port": "b"}]}, "grid once"),
        ({"tiles": [{"port": "a"}, {"port": "b", "row": 2, "column": 2}]}, "grid once"),
        ({"tiles": [{"port": "a"}, {"port": "a", "row": 2}]}, "same `port`"),
        ({"tiles": [{"port": "a"}, {"port": "b", "row": 2, "rotation_deg": 90}]}, "quarter turn"),
        ({"port": "a", "rotation_deg": 45}, "90"),
        ({"port": "a", "mirror": True}, "did you mean 'mirrored'"),
    ],
)
def test_bad_settings(values, message):
    with pytest.raises(InputError, match=message):
        BoardSettings.parse(values, "board")


def test_a_reading_spoilt_by_a_reset_or_a_garbled_command_is_taken_again(emulate, patterns):
    emulator, calls = emulate(garble=0.05), iter(range(1000))

    def elements_on():
        if next(calls) % 20 == 3:
            emulator.reset()
        return -float(emulator.device.states @ np.arange(256)) / 256

    with BoardSurface(BoardSettings(port=emulator.port)) as surface:
        bench = Bench(surface, PowerMeter(elements_on))
        for pattern in patterns[:60]:
            bench.set_pattern(pattern)
            assert bench.read_dbm() == pytest.approx(-float(pattern @ np.arange(256)) / 256)
    assert next(calls) >= 60 + 3
