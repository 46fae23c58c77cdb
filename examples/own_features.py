"""Eight features for a surface of any size: how the phase turns from one element to the next.

risfleet run --set observation.features=examples/own_features.py:phase_steps
"""

import numpy as np

from risfleet.radio.panel import Panel
from risfleet.support.arrays import Complexes, Floats


def phase_steps(h: Complexes, g: Complexes, panel: Panel) -> Floats:
    """Features (n, 8) of channels (n, Q), or with the axes of subcarriers and antennas between."""
    steps = []
    for channel in (h, g):
        grid = channel.reshape(len(channel), -1, panel.rows, panel.columns)
        steps.append(np.angle((grid[..., 1:] * grid[..., :-1].conj()).sum(axis=(1, 2, 3))))
        steps.append(np.angle((grid[:, :, 1:] * grid[:, :, :-1].conj()).sum(axis=(1, 2, 3))))
    return np.vstack([np.cos(steps), np.sin(steps)]).T
