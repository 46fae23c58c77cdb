"""The OpenSourceRIS surface: 16 × 16 elements of one bit, for the 5 GHz band.

The pitch and the reflections (figure 3) are from Heinrichs, Sezgin and Kronberger, "Open Source
Reconfigurable Intelligent Surface for the Frequency Range of 5 GHz WiFi", ISAP 2023, and
github.com/mheinri/OpenSourceRIS (MIT licence).
"""

from pathlib import Path

import numpy as np

from ..support.errors import InputError
from .panel import Panel, phasor

SIDE = 16
_REFLECTIONS = Path(__file__).with_name("opensourceris_reflection.csv")


def opensourceris_panel(frequency_hz: float) -> Panel:
    """The board at one frequency. State 0 is off and state 1 is on."""
    table = np.loadtxt(_REFLECTIONS, delimiter=",", skiprows=1)
    known_ghz, frequency_ghz = table[:, 0], frequency_hz / 1e9
    if not known_ghz[0] <= frequency_ghz <= known_ghz[-1]:
        raise InputError(
            f"the OpenSourceRIS surface is measured from {known_ghz[0]} to {known_ghz[-1]} GHz, "
            f"not at {frequency_ghz:g} GHz; use a frequency in that band"
        )
    measured = 10 ** (table[:, 1::2] / 20) * phasor(np.radians(table[:, 2::2]))
    states = np.array([np.interp(frequency_ghz, known_ghz, state) for state in measured.T])
    return Panel(
        SIDE, SIDE, pitch_across_m=0.020, pitch_down_m=0.013, frequency_hz=frequency_hz, states=states
    )
