import json

import numpy as np
import pytest

from risfleet.boards.opensourceris import opensourceris_panel
from risfleet.hil.drivers import find_driver
from risfleet.hil.patterns import as_hex, named_pattern, picture
from risfleet.hil.settings import BoardSettings
from risfleet.hil.surface import BoardSurface
from risfleet.support.errors import InputError

LEFT_HALF = "0x" + "FF00" * 16


def test_set_then_info(risfleet, emulate):
    port = emulate("tcp").port
    drawn = risfleet("board", "set", LEFT_HALF.lower(), "--port", port).stdout
    assert drawn.splitlines() == ["# # # # # # # # . . . . . . . ."] * 16 + [LEFT_HALF]
    facts = json.loads(risfleet("board", "info", "--port", port, "--json").stdout)
    assert (facts["rows"], facts["supply_volts"], facts["pattern"]) == (16, 9.14, LEFT_HALF)


@pytest.mark.parametrize("rotation_deg", [0, 90])
def test_an_angle_puts_the_beam_there(risfleet, emulate, rotation_deg):
    emulator = emulate()
    options = ["--angle", "-25,10", "--transmitter", "-10", "--rotation-deg", rotation_deg]
    risfleet("board", "set", "--port", emulator.port, *options)
    # In the board's own frame, a quarter turn clockwise carries the room's right to its top.
    panel, azimuths, elevations = opensourceris_panel(5.53e9), *np.mgrid[-40:41, -40:41].reshape(2, -1)
    transmitter, wanted = ((-10, 0), (-25, 10)) if rotation_deg == 0 else ((0, -10), (-10, -25))
    lit = panel.incoming(*transmitter) * panel.states[emulator.device.states]
    # One bit gives every beam a twin that is as strong, so the peak itself may lie elsewhere.
    peak = np.abs(panel.outgoing(azimuths, elevations).conj() @ lit).max()
    assert abs(panel.outgoing(*wanted).conj() @ lit) > 0.9 * peak


def test_ways_to_name_a_pattern(emulate, tmp_path):
    (one := tmp_path / "one.txt").write_text(LEFT_HALF + "\r\n")
    entries = [{"ID": "1", "HEX": "0" * 64}, {"ID": "2", "HEX": LEFT_HALF}]
    (several := tmp_path / "several.json").write_text(json.dumps({"PATTERNS": entries}))
    with BoardSurface(BoardSettings(port=emulate().port)) as surface:
        for arguments in [(LEFT_HALF[2:],), ("!" + LEFT_HALF,), (str(one),), (str(several), "2")]:
            assert as_hex(named_pattern(surface, *arguments), 2) == LEFT_HALF
        assert named_pattern(surface, "ON").all()
        for arguments, message in [
            ((LEFT_HALF[:-1],), "63 hex digits, but this board takes 64"),
            (("0x" + "G" * 64,), "not a pattern of hex digits"),
            ((str(several),), "pick one with --id"),
            ((str(several), "3"), "no pattern '3'"),
            ((str(tmp_path / "absent.txt"),), "(?i)no such file"),
        ]:
            with pytest.raises(InputError, match=message):
                named_pattern(surface, *arguments)


def test_unknown_drivers():
    with pytest.raises(InputError, match="did you mean 'opensourceris'"):
        find_driver("opensource")
    with pytest.raises(InputError, match="subclass of"):
        find_driver("json:loads")


def test_two_bit_patterns_are_drawn_as_digits():
    assert picture(np.arange(32) % 4, 8, 4).splitlines() == ["0 1 2 3 0 1 2 3"] * 4
