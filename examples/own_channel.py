"""The built-in channel, with an echo from a side wall on the way to the receiver.

risfleet run --set radio.channel=examples/own_channel.py:with_echo
"""

import numpy as np

from risfleet.radio.band import delayed, over_band, subcarriers
from risfleet.radio.channel import Channels, draw_channels
from risfleet.radio.panel import Panel
from risfleet.radio.settings import RadioSettings
from risfleet.support.arrays import Floats

ECHO_DB = -6.0
DETOUR_M = 2.0


def with_echo(
    radio: RadioSettings,
    panel: Panel,
    transmitter_azimuth_deg: float,
    receivers: Floats,
    rng: np.random.Generator,
) -> Channels:
    """`receivers` (n, 3) are azimuths and elevations in degrees, and distances in metres."""
    plain = draw_channels(radio, panel, transmitter_azimuth_deg, receivers, rng)
    azimuth_deg, elevation_deg, distance_m = receivers.T[..., None]
    turns = np.exp(2j * np.pi * rng.random((len(receivers), 1, 1)))
    echoes = []
    for tone in subcarriers(radio, panel):
        echo = turns * tone.outgoing(40 - azimuth_deg, elevation_deg)
        echoes.append(delayed(echo, panel, tone, -(distance_m[..., None] + DETOUR_M)))  # conj(g) travels.
    return Channels(plain.h, plain.g + over_band(radio, echoes) * np.abs(plain.g) * 10 ** (ECHO_DB / 20))
