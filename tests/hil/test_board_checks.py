import json
import re
from xml.etree import ElementTree

import numpy as np
import pytest

from risfleet.boards.opensourceris import OpenSourceRis
from risfleet.firmware_sim.device import Reply
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis
from risfleet.hil.board_checks import check_board

CHECKS = ["identity", "read-back", "walking bits", "junk", "latency", "link", "restore"]


class StuckOff(EmulatedOpenSourceRis):
    """The second row's first four elements stay off."""

    def receive(self, data):
        return super().receive(re.sub(rb"(!0x\w{4})\w(?=\w{59})", rb"\g<1>0", data))


class ChokesOnJunk(EmulatedOpenSourceRis):
    dead = False

    def receive(self, data):
        self.dead |= len(data) > 200
        return Reply() if self.dead else super().receive(data)


def failures(results):
    return {result.name: result.detail for result in results if result.outcome == "failed"}


def test_a_sound_board_passes_and_gets_its_pattern_back(risfleet, emulate, patterns, tmp_path):
    emulator = emulate()
    with OpenSourceRis(emulator.port) as board:
        board.set_pattern(patterns[0])
    report = json.loads(
        risfleet("hil", "test", "--port", emulator.port, "--junit", "out.xml", "--json").stdout
    )
    assert report["passed"]
    assert np.array_equal(emulator.device.states, patterns[0])
    suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert [case.get("name") for case in suite] == CHECKS
    assert (suite.get("tests"), suite.get("failures")) == ("7", "0")


def test_a_stuck_element_is_named(risfleet, emulate, tmp_path):
    done = risfleet("hil", "test", "--port", emulate(device=StuckOff()).port, "--junit", "out.xml", status=1)
    assert "walking bits" in done.stderr
    failure = ElementTree.parse(tmp_path / "out.xml").find(".//testcase[@name='walking bits']/failure")
    assert "row 2, column 1 reads 0 when set to 1" in failure.get("message")


def test_a_missing_board_still_gives_a_report(risfleet, tmp_path):
    risfleet("hil", "test", "--port", tmp_path / "gone", "--junit", "out.xml", status=1)
    assert ElementTree.parse(tmp_path / "out.xml").getroot().get("failures") == "1"


def test_a_board_that_junk_kills(emulate):
    with OpenSourceRis(emulate(device=ChokesOnJunk()).port, patience_s=0.7) as board:
        results = check_board(board)
    assert "no recovery from an overlong line" in failures(results)["junk"]
    assert [result.outcome for result in results[4:]] == ["skipped", "skipped", "failed"]


def test_a_slow_and_lossy_link(emulate):
    class Impatient(OpenSourceRis):
        shortest_wait_s = 0.003

    with Impatient(emulate(drop=0.05).port) as board:
        assert set(failures(check_board(board, max_latency_ms=0.001))) == {"latency", "link"}


def test_the_pattern_is_put_back_after_ctrl_c(emulate, patterns):
    def interrupt(result):
        if result.name == "read-back":
            raise KeyboardInterrupt

    emulator = emulate()
    with OpenSourceRis(emulator.port) as board:
        board.set_pattern(patterns[0])
        with pytest.raises(KeyboardInterrupt):
            check_board(board, on_result=interrupt)
    assert np.array_equal(emulator.device.states, patterns[0])
