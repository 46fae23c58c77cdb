"""The simulated OpenSourceRIS surface against sweeps of a real one on a turntable. -s shows figures."""

import numpy as np
from scipy.signal import find_peaks

from risfleet.boards.opensourceris import opensourceris_panel
from risfleet.radio.pattern_files import read_patterns

ALL_ON = 2
# Stripes two and four columns wide. Those one column wide have lobes in view only from 2 m.
STRIPES = {1: (15, 16, 17, 18), 2: (9, 10, 15, 16, 17, 18)}
ANTENNA_OFFSET_M = 1.0
SPECULAR_HALF_WIDTH_DEG = 7


def lobes_deg(turn_deg, power, widest_deg):
    """The strongest peak on each side of the specular one. The same rule serves both curves."""
    peaks = find_peaks(power)[0]
    sides = (
        peaks[(side * turn_deg[peaks] > SPECULAR_HALF_WIDTH_DEG) & (side * turn_deg[peaks] < widest_deg)]
        for side in (-1, 1)
    )
    return np.array([turn_deg[found[power[found].argmax()]] for found in sides])


def lobe_errors_deg(folder, room, distance_m):
    lines = (folder / f"{room}_{distance_m}m.csv").read_text().split()[:-1]  # The last may be cut off.
    azimuth_deg, elevation_deg, pattern, frequency_hz, power_dbm = np.loadtxt(lines, delimiter=";").T
    all_on = (elevation_deg == 0) & (pattern == ALL_ON)
    turn_deg = azimuth_deg - azimuth_deg[all_on][power_dbm[all_on].argmax()]

    panel, states = opensourceris_panel(frequency_hz[0]), read_patterns(folder / "patterns.json").patterns
    antenna_deg = np.degrees(np.arctan2(ANTENNA_OFFSET_M, distance_m))
    range_m, widest_deg = np.hypot(ANTENNA_OFFSET_M, distance_m), 90 - antenna_deg
    turns_deg = np.arange(-widest_deg, widest_deg, 0.1)
    incoming = panel.incoming(antenna_deg + turns_deg, 0, range_m)
    channel = incoming * panel.outgoing(antenna_deg - turns_deg, 0, range_m).conj()
    for stripes in STRIPES[distance_m]:
        rows = (elevation_deg == 0) & (pattern == stripes)
        simulated = lobes_deg(turns_deg, np.abs(channel @ panel.states[states[str(stripes)]]), widest_deg)
        yield from np.abs(simulated - lobes_deg(turn_deg[rows], power_dbm[rows], widest_deg))


def test_striped_patterns_have_their_lobes_where_a_real_board_has(shared_data):
    errors_deg = [
        error
        for room in ("lab", "chamber")
        for distance_m in (1, 2)
        for error in lobe_errors_deg(shared_data / "measured", room, distance_m)
    ]
    median, ninetieth, worst = np.percentile(errors_deg, [50, 90, 100])
    print(f"{len(errors_deg)} lobes: median {median:.2f}°, 90% within {ninetieth:.1f}°, worst {worst:.1f}°")
    assert median <= 2
