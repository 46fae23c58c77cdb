"""The best phases of a few bits for one selection: a tabu search over the elements' states.

Rounding continuous phases is only a start, since it spoils both the jammers' null and the secrecy.
"""

import math

import numpy as np

from ..support.arrays import Floats, Indices
from .compiled import Compiled, inner
from .model import Mask
from .objective import SCRATCH_ROWS, SHORTFALL, Link, Smoothing, combine, exact_latency, smooth_cost

_GOLDEN_RATIO = (1 + 5**0.5) / 2


@inner
def _turn(link: Link, m: int, real: float, imag: float, field: Floats, snr: Floats) -> None:
    """Update `field` and `snr` for a change of `real + j·imag` in element m's reflection."""
    for row in range(len(snr)):
        field[0, row] += link.real[row, m] * real - link.imag[row, m] * imag
        field[1, row] += link.real[row, m] * imag + link.imag[row, m] * real
        snr[row] = field[0, row] ** 2 + field[1, row] ** 2


@inner
def _predict(link: Link, field: Floats, slopes: Floats, terms: Floats) -> None:
    """Fill `terms` (3, M), such that a change δ in reflection m adds `(Re δ, Im δ, |δ|²)·terms[:, m]`.

    That holds for a cost that is linear in `snr`, with the given `slopes`.
    """
    elements = terms.shape[1]
    for m in range(elements):
        terms[0, m] = terms[1, m] = terms[2, m] = 0.0
    for row in range(field.shape[1]):
        slope = slopes[row]
        if slope != 0:
            real, imag = 2 * slope * field[0, row], 2 * slope * field[1, row]
            for m in range(elements):
                terms[0, m] += real * link.real[row, m] + imag * link.imag[row, m]
                terms[1, m] += imag * link.real[row, m] - real * link.imag[row, m]
                terms[2, m] += slope * (link.real[row, m] ** 2 + link.imag[row, m] ** 2)


@Compiled
def optimise_states(link: Link, x: Mask, start: Indices, levels: int, moves: int) -> tuple[float, Indices]:
    """The least latency met in `moves` moves from the states `start`, and the states that give it.

    State s is the phase `2π·s/levels`. Each move makes the change that looks best, even if it is for the
    worse, and that element then rests for a few moves. The latency is infinite if no plan was secure.
    """
    devices, elements = len(x), len(start)
    states, best, free_at = np.zeros(elements, np.int64), np.zeros(elements, np.int64), np.zeros(elements)
    level_cos, level_sin = np.zeros(levels), np.zeros(levels)
    cos, sin = np.zeros(elements + 1), np.zeros(elements + 1)
    field, snr, terms = np.zeros((2, 2 * devices)), np.zeros(2 * devices), np.zeros((3, elements))
    scratch, slopes = np.zeros((SCRATCH_ROWS, devices)), np.zeros(3 * devices)
    multipliers, padding = np.zeros(devices), np.ones(devices)
    smoothing = Smoothing(1.0, 0.02, 1.0, multipliers)
    longest_rest = min(8, elements // 2)
    for level in range(levels):
        angle = 2 * math.pi * level / levels
        level_cos[level], level_sin[level] = math.cos(angle), math.sin(angle)
    for m in range(elements):
        states[m] = best[m] = start[m]
        cos[m], sin[m] = level_cos[start[m]], level_sin[start[m]]
    cos[elements] = 1
    combine(link, cos, sin, field, snr)

    best_s = exact_latency(link, x, snr, scratch)
    for move in range(moves):
        smooth_cost(link, x, snr, padding, smoothing, scratch, slopes)
        for k in range(devices):
            if x[k]:
                multipliers[k] = max(multipliers[k] + 0.2 * scratch[SHORTFALL, k], 0.0)
        _predict(link, field, slopes, terms)
        least, chosen, chosen_level = math.inf, -1, 0
        for m in range(elements):
            if free_at[m] <= move:
                for level in range(levels):
                    real, imag = level_cos[level] - cos[m], level_sin[level] - sin[m]
                    change = real * terms[0, m] + imag * terms[1, m] + (real**2 + imag**2) * terms[2, m]
                    if change < least and level != states[m]:
                        least, chosen, chosen_level = change, m, level
        if chosen < 0:
            continue
        real, imag = level_cos[chosen_level], level_sin[chosen_level]
        _turn(link, chosen, real - cos[chosen], imag - sin[chosen], field, snr)
        states[chosen], cos[chosen], sin[chosen] = chosen_level, real, imag
        # A rest that varies keeps the search from going round in circles.
        free_at[chosen] = move + 2 + (move * _GOLDEN_RATIO) % 1 * longest_rest
        latency_s = exact_latency(link, x, snr, scratch)
        if latency_s < best_s:
            best_s = latency_s
            for m in range(elements):
                best[m] = states[m]
    return best_s, best
