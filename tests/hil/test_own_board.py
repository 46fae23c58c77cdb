"""A board is one class: its driver, emulator and surface are found by one name."""

import json
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import warm_start

from risfleet.firmware_sim.device import BoardKind
from risfleet.fleet.bench.emulation import emulated_meter, metered_site
from risfleet.fleet.bench.hardware import open_bench, real_site, steer_bench
from risfleet.fleet.scenario_files import load_scenario
from risfleet.hil.board_checks import check_board
from risfleet.support.errors import InputError

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_board.py"
TILE = f"{EXAMPLE}:Tile"


@contextmanager
def board_sim(*arguments, boards=1):
    command = ["board", "sim", *arguments, "--tcp=0", "--meter=0"]
    with warm_start.start(*command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield [next(process.stdout).split()[1] for _ in range(boards + 1)]
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_example_serves_as_tiles_with_one_meter(tmp_path):
    def write(ports, resource):
        (tmp_path / "lab.toml").write_text(f"""
            radio = {{ frequency_hz = 5.8e9, reading_noise_db = -80, scatterers = 0 }}
            codebook = {{ azimuths = 9, azimuth_deg = [-40, 40] }}
            [[site]]
            name = "lab"
            surface = {json.dumps(TILE)}
            transmitter_azimuth_deg = -25
            meter = {{ resource = "{resource}", query = "READ?" }}
            board.tiles = [
                {{ port = "{ports[0]}", rotation_deg = 90 }},
                {{ port = "{ports[1]}", column = 2, rotation_deg = 270, mirrored = true }},
            ]
        """)
        return tmp_path / "lab.toml"

    with board_sim(TILE, "--scenario", write("ab", "unknown"), boards=2) as (*ports, resource):
        site = real_site(load_scenario(write(ports, resource)))
        assert (site.panel.rows, site.panel.columns) == (8, 8)
        with open_bench(site) as bench:
            assert {result.outcome for result in check_board(bench.surface.boards[0])} == {"passed"}
            assert steer_bench(site, bench).pattern == site.codebook.names[4]  # The receiver is at 0°.


@pytest.mark.parametrize(("name", "shape"), [(TILE, None), (f"{EXAMPLE}:EmulatedTile", (4, 8, 2))])
def test_without_a_scenario_it_takes_the_place_of_the_benchs_board(name, shape):
    kind = BoardKind(name)
    site = metered_site(kind, shape=shape)
    with kind.emulated() as device:
        meter = emulated_meter(device, site)
        device.receive(b"SET %s\n" % bytes(site.codebook.patterns[77] + ord("0")))
        assert meter.noise_free_dbm() == meter.noise_free_dbm(site.codebook.patterns[77])


def test_what_a_board_lacks_is_named():
    with ExitStack() as stack:
        with pytest.raises(InputError, match="takes no --slot-kb"):
            stack.enter_context(BoardKind(TILE).emulated(slot_kb=4))
        with pytest.raises(InputError, match="has no emulator"):
            BoardKind("risfleet.hil.smp_board:SmpBoard")
    with pytest.raises(InputError, match="smp names no surface"):
        load_scenario("bench", {"site.bench.surface": "smp"})
    with pytest.raises(InputError, match="did you mean 'opensourceris'"):
        load_scenario("bench", {"site.bench.surface": "opensourcris"})
