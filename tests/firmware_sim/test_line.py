import pytest

from risfleet.firmware_sim.faults import Faults
from risfleet.firmware_sim.line import Line
from risfleet.firmware_sim.opensourceris import BOOT_S, EmulatedOpenSourceRis
from risfleet.support.errors import InputError

SET = b"!0x" + b"F" * 64 + b"\n"


def test_bytes_take_ten_bits_each():
    device = EmulatedOpenSourceRis()
    line = Line(device, baud=115_200)
    line.from_host(SET, now=0.0)
    assert (line.advance(0.0059), device.states.any()) == (b"", False)
    assert (line.advance(0.0062), device.states.all()) == (b"", True)
    assert line.next_event == pytest.approx(0.00625)
    assert line.advance(0.00626) == b"#OK\n"


def test_a_reset_is_silent_until_the_banner():
    line = Line(EmulatedOpenSourceRis())
    line.from_host(b"!Reset\n?Vext\n", now=0.0)
    assert line.advance(BOOT_S - 0.01) == b""
    assert line.advance(BOOT_S).endswith(b"#READY!\n#09.14 V\n")


def test_late_lines_keep_their_order():
    line = Line(EmulatedOpenSourceRis(), faults=Faults(late=0.5))
    line.from_host(b"?Vext\n?SerialNo\n" * 20, now=0.0)
    early = line.advance(0.29)
    assert early + line.advance(1.0) == b"#09.14 V\n#SerNo:   0\n" * 20 != early


@pytest.mark.parametrize("fault", ["drop", "cut", "garble", "reset", "unplug"])
def test_faults_spoil_replies_and_follow_the_seed(fault):
    def replies(seed):
        line = Line(EmulatedOpenSourceRis(), faults=Faults(**{fault: 0.1, "seed": seed}))
        heard = []
        for second in range(0, 1000, 5):
            line.from_host(b"?Vext\n", second)
            heard.append(line.advance(second + 4))
        return heard

    assert replies(1) == replies(1) != replies(2)
    assert 100 < replies(1).count(b"#09.14 V\n") < 195


def test_fault_options():
    assert Faults.from_options(["drop=0.01, late=0.5", "seed=3"]) == Faults(drop=0.01, late=0.5, seed=3)
    for option, message in [
        ("drop", "NAME=VALUE"),
        ("dorp=1", "did you mean 'drop'"),
        ("drop=2", "less than"),
    ]:
        with pytest.raises(InputError, match=message):
            Faults.from_options([option])
