import numpy as np
import pytest

from risfleet.fleet.scenario_files import load_scenario
from risfleet.radio.beam_cuts import Arc, Cut, simulated_cut
from risfleet.radio.cut_tables import MeasuredBeam, beams_csv, read_beams
from risfleet.support.errors import InputError


def test_a_uniform_aperture_has_the_figures_of_the_textbook():
    surface = {"rows": 4, "columns": 32, "pitch_wavelengths": 0.5, "bits": 1}
    changes = {"site.two-bit.surface": surface, "radio.transmitter_elevation_deg": 0}
    drawing = load_scenario("bench", changes).site_named("two-bit").drawing
    fine = simulated_cut(drawing, np.zeros(128, np.uint8), Arc(0, 3), (-60.3, 60))
    for cut, slack in ((fine, 1), (Cut(fine.angles_deg[::10], fine.power_dbm[::10]), 3)):
        figures = cut.figures()
        assert figures.direction_deg == pytest.approx(-20, abs=0.02 * slack)
        assert figures.width_deg == pytest.approx(
            np.degrees(0.886 / 16 / np.cos(np.radians(20))), abs=0.03 * slack
        )
        assert figures.side_lobe_db == pytest.approx(-13.24, abs=0.1 * slack)


def test_a_cut_that_ends_inside_the_beam_gives_no_width_and_no_side_lobe():
    figures = Cut(np.arange(6.0), -0.2 * np.arange(6.0) ** 2).figures()
    assert (figures.direction_deg, figures.width_deg, figures.side_lobe_db) == (0, None, None)
    assert Cut(np.arange(6.0), np.zeros(6)).figures().width_deg is None


def test_a_saved_table_opens_with_each_frequency_apart(tmp_path):
    angles_deg = np.arange(-10.0, 11, 2.5)
    beams = [
        MeasuredBeam("steer -5", hz, Cut(angles_deg, -40 - abs(angles_deg - hz / 1e9))) for hz in (5e9, 5.5e9)
    ]
    (path := tmp_path / "pattern.csv").write_bytes(beams_csv(beams))
    for read, saved in zip(read_beams(path, "long", None, [], None, []), beams, strict=True):
        assert (read.pattern, read.frequency_hz) == (saved.pattern, saved.frequency_hz)
        np.testing.assert_allclose(read.cut.power_dbm, saved.cut.power_dbm)
    with pytest.raises(InputError, match="did you mean 'steer -5'"):
        read_beams(path, "long", None, ["steer 5"], None, [])


def test_a_wide_table_with_labelled_angles_opens(shared_data):
    path = shared_data / "measured/wide_table.csv"
    (beam,) = read_beams(path, "pattern_rows", None, ["30° ; 0°"], None, [])
    row = next(line for line in path.read_text("utf-8").splitlines() if line.startswith("30° ; 0°,"))
    assert beam.cut.angles_deg.tolist() == list(range(-90, 91, 3))
    np.testing.assert_allclose(beam.cut.power_dbm, np.array(row.split(",")[1:], float))
