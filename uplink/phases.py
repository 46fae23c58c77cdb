"""Phases of a few bits: state s of 2^bits is the phase 2π·s / 2^bits."""

import numpy as np

from ..support.arrays import Floats, Indices


def nearest_states(theta: Floats, bits: int) -> Indices:
    states: Indices = np.round(theta * 2**bits / (2 * np.pi)).astype(np.int64) % 2**bits
    return states


def phases_of(states: Indices, bits: int) -> Floats:
    theta: Floats = 2 * np.pi * states / 2**bits
    return theta


def rounded(theta: Floats, bits: int) -> Floats:
    """The nearest phases that `bits` bits allow; 0 bits stands for continuous phases."""
    return phases_of(nearest_states(theta, bits), bits) if bits else theta
