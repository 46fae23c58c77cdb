import warm_start

from risfleet.firmware_sim.emulator import Emulator
from risfleet.firmware_sim.opensourceris import EmulatedOpenSourceRis

USERS_TEST = """
def test_all_on(ris_board):
    ris_board.set_pattern([1] * 256)
    assert ris_board.read_pattern().all()
    print("serial number", ris_board.info.serial_number)
"""


def run_users_test(folder, *options):
    (folder / "test_mine.py").write_text(USERS_TEST)
    return warm_start.run("-s", "test_mine.py", *options, module="pytest", cwd=folder)


def test_emulated_by_default(tmp_path):
    done = run_users_test(tmp_path)
    assert done.returncode == 0, done.stdout


def test_a_named_board_is_used_and_gets_its_pattern_back(tmp_path):
    with Emulator(EmulatedOpenSourceRis(serial_number=42)) as emulator:
        done = run_users_test(tmp_path, f"--ris-port={emulator.port}")
    assert done.returncode == 0, done.stdout
    assert "serial number 42" in done.stdout
    assert not emulator.device.states.any()
