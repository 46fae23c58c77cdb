"""The best continuous phases for one selection: L-BFGS, as the noise is lowered step by step."""

import math
from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats
from .compiled import Compiled, inner, inner_or
from .model import Mask
from .objective import SCRATCH_ROWS, SHORTFALL, Link, Smoothing, combine, exact_latency, smooth_cost

_MEMORY = 12
_STEPS_A_STAGE = 150
_FINE_STAGES = 12
_PADDING_SCALE = 0.02
"""Padding is 1 + this·y², which makes the cost about as curved in y as in a phase."""
_SECRECY_AIM = 2e-4
"""Nats a hertz to spare. Multipliers approach a constraint from outside, so they aim past it."""


class _Workspace(NamedTuple):
    cos: Floats
    sin: Floats
    field: Floats
    snr: Floats
    padding: Floats
    slopes: Floats
    scratch: Floats
    vectors: Floats
    moves: Floats
    changes: Floats
    scalars: Floats


@inner
def _cost(
    link: Link, x: Mask, smoothing: Smoothing, work: _Workspace, point: Floats, gradient: Floats
) -> float:
    """The smooth cost at `point`, which is M phases and K values of y. Fills `gradient`."""
    devices = len(x)
    elements = len(point) - devices
    for m in range(elements):
        work.cos[m], work.sin[m] = math.cos(point[m]), math.sin(point[m])
        gradient[m] = 0.0
    for k in range(devices):
        work.padding[k] = 1 + _PADDING_SCALE * point[elements + k] ** 2
    combine(link, work.cos, work.sin, work.field, work.snr)
    cost = smooth_cost(link, x, work.snr, work.padding, smoothing, work.scratch, work.slopes)

    # d|H|²/dθ_m = 2·Im(H · conj(path_m · exp(jθ_m)))
    for row in range(2 * devices):
        if work.slopes[row] != 0:
            real, imag = 2 * work.slopes[row] * work.field[0, row], 2 * work.slopes[row] * work.field[1, row]
            for m in range(elements):
                along = imag * link.real[row, m] - real * link.imag[row, m]
                across = imag * link.imag[row, m] + real * link.real[row, m]
                gradient[m] += along * work.cos[m] - across * work.sin[m]
    for k in range(devices):
        by_padding = work.slopes[2 * devices + k] / work.padding[k]
        gradient[elements + k] = by_padding * 2 * _PADDING_SCALE * point[elements + k]
    return cost


@inner
def _descend(
    link: Link, x: Mask, smoothing: Smoothing, work: _Workspace, point: Floats, tolerance: float, stored: int
) -> tuple[float, int, int]:
    """Move `point` downhill until steps gain less than `tolerance`; return the cost, evaluations, stored."""
    gradient, direction, trial, trial_gradient = (
        work.vectors[0],
        work.vectors[1],
        work.vectors[2],
        work.vectors[3],
    )
    cost = _cost(link, x, smoothing, work, point, gradient)
    evaluations, small_gains = 1, 0
    while evaluations < _STEPS_A_STAGE and small_gains < 3:
        descent_direction(gradient, work.moves, work.changes, work.scalars, stored, direction)
        slope = dot(gradient, direction)
        if not slope < 0:
            break
        step = min(1.0, math.sqrt(len(point) / dot(direction, direction)))
        for _ in range(20):
            for index in range(len(point)):
                trial[index] = point[index] + step * direction[index]
            trial_cost = _cost(link, x, smoothing, work, trial, trial_gradient)
            evaluations += 1
            if trial_cost <= cost + 1e-4 * step * slope:
                break
            step *= max(0.1, -slope * step / (2 * (trial_cost - cost - slope * step)))
        else:
            _cost(link, x, smoothing, work, point, gradient)
            break
        curvature = step * (dot(trial_gradient, direction) - slope)
        if curvature > 0:
            slot = stored % _MEMORY
            for index in range(len(point)):
                work.moves[slot, index] = step * direction[index]
                work.changes[slot, index] = trial_gradient[index] - gradient[index]
            work.scalars[0, slot] = curvature
            stored += 1
        else:
            stored = 0
        add_multiple(point, step, direction)
        for index in range(len(point)):
            gradient[index] = trial_gradient[index]
        small_gains = small_gains + 1 if cost - trial_cost < tolerance else 0
        cost = trial_cost
    return cost, evaluations, stored


@Compiled
def optimise_phases(
    link: Link, x: Mask, start: Floats, noise: float, to_beat_s: float
) -> tuple[float, Floats, int]:
    """The latency, the phases and the number of evaluations, from the phases `start` and a raised `noise`.

    The latency is infinite if no secure plan is found. The search ends early once it is clear that it
    will not come in under `to_beat_s`.
    """
    devices, elements = len(x), len(start)
    size = elements + devices
    work = _Workspace(
        np.zeros(elements + 1),
        np.zeros(elements + 1),
        np.zeros((2, 2 * devices)),
        np.zeros(2 * devices),
        np.zeros(devices),
        np.zeros(3 * devices),
        np.zeros((SCRATCH_ROWS, devices)),
        np.zeros((4, size)),
        np.zeros((_MEMORY, size)),
        np.zeros((_MEMORY, size)),
        np.zeros((2, _MEMORY)),
    )
    work.cos[elements] = 1
    point, best, multipliers = np.zeros(size), np.zeros(elements), np.zeros(devices)
    add_multiple(point[:elements], 1.0, start)
    best_s, evaluations, stored, fine_stages = math.inf, 0, 0, 0
    blur, stiffness, last_shortfall = 0.2, 1.0, math.inf
    while fine_stages < _FINE_STAGES:
        tolerance = 1e-4 if noise > 1 else 1e-5 if fine_stages == 0 else 1e-6
        smoothing = Smoothing(noise, blur, stiffness, multipliers)
        cost, used, stored = _descend(link, x, smoothing, work, point, tolerance, stored)
        evaluations += used

        shortfall = slack = 0.0
        for k in range(devices):
            if x[k]:
                missing = work.scratch[SHORTFALL, k]
                cost -= multipliers[k] ** 2 / (2 * stiffness)
                multipliers[k] = max(multipliers[k] + stiffness * (missing + _SECRECY_AIM), 0.0)
                shortfall = max(shortfall, missing)
                slack += multipliers[k] * abs(missing + _SECRECY_AIM)
                # y = 0 is a stationary point, so padding that would pay needs a nudge.
                if work.slopes[2 * devices + k] < 0 and abs(point[elements + k]) < 1:
                    point[elements + k] = 1.0
        latency_s = exact_latency(link, x, work.snr, work.scratch)
        if latency_s < best_s or best_s == math.inf:
            best_s = latency_s
            for m in range(elements):
                best[m] = point[m]

        if noise == 1:
            fine_stages += 1
            blurred = (link.strict or link.equal_shares) and blur > 0.002
            if not blurred and fine_stages > 1 and slack < 2e-4 and math.log(latency_s) < cost + 5e-4:
                break
            if cost > math.log(to_beat_s) + 0.02 + (2 * blur if link.equal_shares else 0):
                break
            if shortfall > last_shortfall / 4 and shortfall > 0:
                stiffness *= 4
            last_shortfall = shortfall
        noise, blur = max(noise / 10, 1.0), max(blur / 3, 0.001)
    return best_s, best, evaluations


@inner_or(lambda first, second: first.dot(second))
def dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total


@inner_or(lambda target, factor, vector: np.add(target, factor * vector, out=target))
def add_multiple(target: Floats, factor: float, vector: Floats) -> None:
    for index in range(len(target)):
        target[index] += factor * vector[index]


@inner
def descent_direction(
    gradient: Floats, moves: Floats, changes: Floats, scalars: Floats, stored: int, direction: Floats
) -> None:
    """Fill `direction` by the two-loop recursion (Nocedal and Wright, algorithm 7.4).

    `moves` and `changes` are rings that hold the latest of the `stored` steps and changes of gradient.
    Row 0 of `scalars` holds each pair's dot product; row 1 is scratch.
    """
    memory = len(moves)
    kept = min(stored, memory)
    for index in range(len(gradient)):
        direction[index] = -gradient[index]
    for age in range(kept):
        slot = (stored - 1 - age) % memory
        scalars[1, slot] = dot(moves[slot], direction) / scalars[0, slot]
        add_multiple(direction, -scalars[1, slot], changes[slot])
    newest = (stored - 1) % memory
    # With nothing stored, the first step has length 1.
    scale = (
        scalars[0, newest] / dot(changes[newest], changes[newest])
        if kept
        else dot(gradient, gradient) ** -0.5
    )
    add_multiple(direction, scale - 1, direction)
    for age in range(kept - 1, -1, -1):
        slot = (stored - 1 - age) % memory
        add_multiple(
            direction, scalars[1, slot] - dot(changes[slot], direction) / scalars[0, slot], moves[slot]
        )
