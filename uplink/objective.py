"""What the solver minimises: the latency under the best split of the bandwidth, exact and smoothed.

Both depend on the phases only through `snr` (2K,), each device's signal-to-noise ratio at the base station
and then at the eavesdropper. Rates here are in nats for each hertz.
"""

import math
from typing import NamedTuple

import numpy as np

from ..support.arrays import Floats
from ..support.errors import InputError
from .channels import Channels
from .compiled import Compiled, inner
from .model import Mask, Problem

# Keeps a plan on the right side of the model's check, which sums in another order.
_SECRECY_MARGIN = 1 + 1e-6
_LARGEST_AMPLITUDE = 1e15


class Link(NamedTuple):
    """A problem and its channels, in the form that compiled code takes."""

    real: Floats
    """(2K, M + 1): the path by way of each element, then the direct one, in units of the noise."""
    imag: Floats
    upload: Floats
    """(K,) seconds that the upload would take on the whole band at 1 nat a hertz."""
    secrecy: Floats
    """(K,) the secrecy rate that is needed, in nats for each hertz of the whole band."""
    compute_s: Floats
    margin: Floats
    """(2K,) added to a jammer's `snr` at the base station, and to a participant's at the eavesdropper."""
    strict: bool
    equal_shares: bool


def make_link(problem: Problem, channels: Channels, equal_shares: bool) -> Link:
    """With `equal_shares`, the band is split evenly and not for the least latency."""
    reflected, direct = channels.paths()
    paths = np.concatenate([reflected, direct[..., None]], axis=2) * problem.amplitude_scale[..., None]
    paths = paths.reshape(2 * problem.devices, -1)
    if not np.abs(paths).max() < _LARGEST_AMPLITUDE:
        raise InputError(
            "a path is over 300 dB above the noise; check the units of channels, power and noise"
        )
    nats_per_hz = math.log(2) / problem.bandwidth_hz
    # The power of a complex Gaussian error passes −ln(p) times its mean with a chance of p.
    tail = -math.log(problem.errors.leak_risk / problem.least_participants) if problem.errors else 0.0
    return Link(
        real=np.ascontiguousarray(paths.real),
        imag=np.ascontiguousarray(paths.imag),
        upload=problem.model_bits * nats_per_hz,
        secrecy=problem.min_secrecy_bps * nats_per_hz * _SECRECY_MARGIN,
        compute_s=problem.compute_s,
        margin=(problem.error_snr(channels) * [[1], [tail]]).ravel(),
        strict=problem.strict,
        equal_shares=equal_shares,
    )


# Rows of the scratch array (SCRATCH_ROWS, K) that the functions below fill in.
RATE, SECRECY, SENT, AIR_S, FLOOR, SHARE, SHORTFALL, SCRATCH_ROWS = range(8)


@inner
def combine(link: Link, cos: Floats, sin: Floats, field: Floats, snr: Floats) -> None:
    """Fill `field` (2, 2K) and `snr`, given the M phases' cosines and sines followed by 1 and 0."""
    for row in range(len(snr)):
        real = imag = 0.0
        for m in range(len(cos)):
            real += link.real[row, m] * cos[m] - link.imag[row, m] * sin[m]
            imag += link.real[row, m] * sin[m] + link.imag[row, m] * cos[m]
        field[0, row], field[1, row] = real, imag
        snr[row] = real * real + imag * imag


@inner
def _rates(link: Link, x: Mask, snr: Floats, noise: float, scratch: Floats) -> tuple[float, float, int]:
    """Fill RATE and SECRECY; return both receivers' jamming plus noise, and the number of participants."""
    devices = len(x)
    at_station = at_eavesdropper = noise
    participants = devices
    for k in range(devices):
        if not x[k]:
            at_station += snr[k] + link.margin[k]
            at_eavesdropper += snr[devices + k]
            participants -= 1
    for k in range(devices):
        if x[k]:
            scratch[RATE, k] = math.log(1 + snr[k] / at_station)
            overheard = snr[devices + k] + link.margin[devices + k]
            scratch[SECRECY, k] = scratch[RATE, k] - math.log(1 + overheard / at_eavesdropper)
    return at_station, at_eavesdropper, participants


@inner
def _split(link: Link, x: Mask, scratch: Floats) -> tuple[float, float]:
    """The latency T at which the shares `max(AIR_S/(T − compute_s), FLOOR)` sum to 1, and −d(sum)/dT.

    Fills SHARE. The sum's reciprocal is concave in T, so Newton's method climbs to it from below.
    """
    latency_s = slope = 0.0
    for k in range(len(x)):
        if x[k]:
            latency_s = max(latency_s, link.compute_s[k] + scratch[AIR_S, k])
    for _ in range(60):
        total = slope = 0.0
        for k in range(len(x)):
            if x[k]:
                window_s = max(latency_s - link.compute_s[k], scratch[AIR_S, k])
                share = scratch[AIR_S, k] / window_s
                slope += share / window_s if share > scratch[FLOOR, k] else 0.0
                scratch[SHARE, k] = max(share, scratch[FLOOR, k])
                total += scratch[SHARE, k]
        if total < 1 + 1e-10:
            break
        latency_s += (total - 1) * total / slope
    return latency_s, slope


@inner
def exact_latency(link: Link, x: Mask, snr: Floats, scratch: Floats) -> float:
    """The least latency of a secure plan, or infinity if there is none. Fills SHARE with its shares."""
    participants = _rates(link, x, snr, 1.0, scratch)[2]
    floors = slowest_s = 0.0
    for k in range(len(x)):
        if x[k]:
            sent = scratch[SECRECY if link.strict else RATE, k]
            if sent <= 0 or (link.secrecy[k] > 0 and scratch[SECRECY, k] <= 0):
                return math.inf
            scratch[AIR_S, k] = link.upload[k] / sent
            scratch[FLOOR, k] = link.secrecy[k] / scratch[SECRECY, k] if link.secrecy[k] > 0 else 0.0
            scratch[SHARE, k] = 1 / participants
            if link.equal_shares and scratch[FLOOR, k] > 1 / participants:
                return math.inf
            floors += scratch[FLOOR, k]
            slowest_s = max(slowest_s, link.compute_s[k] + scratch[AIR_S, k] * participants)
    if link.equal_shares:
        return slowest_s
    return _split(link, x, scratch)[0] if floors < 1 else math.inf


class Smoothing(NamedTuple):
    """How the smooth cost departs from the logarithm of the exact latency."""

    noise: float
    """A multiple of the true noise. It widens the narrow valley in which a jammer is cancelled."""
    blur: float
    """The width over which the corners of max() are rounded."""
    stiffness: float
    """The augmented Lagrangian's penalty on a shortfall in secrecy."""
    multipliers: Floats
    """(K,) its multipliers."""


@inner
def smooth_cost(
    link: Link, x: Mask, snr: Floats, padding: Floats, smoothing: Smoothing, scratch: Floats, slopes: Floats
) -> float:
    """Log latency plus a penalty for too little secrecy. Fills SHORTFALL, and `slopes` (3K,).

    `padding` (K,), 1 or more, widens a device's share beyond what its upload needs, to raise its secrecy
    rate. `slopes` is the cost's gradient with respect to `snr`, and then to log `padding`.
    """
    devices = len(x)
    at_station, at_eavesdropper, participants = _rates(link, x, snr, smoothing.noise, scratch)
    for k in range(devices):
        if x[k]:
            secrecy = scratch[SECRECY, k]
            positive = (secrecy + math.sqrt(secrecy**2 + smoothing.blur**2)) / 2
            scratch[SENT, k] = (positive if link.strict else scratch[RATE, k]) + 1e-14
            scratch[AIR_S, k] = padding[k] * link.upload[k] / scratch[SENT, k]
            scratch[FLOOR, k] = 0.0
    by_air = slopes[2 * devices :]
    if link.equal_shares:
        cost = _soft_slowest(link, x, participants, smoothing.blur, scratch, by_air)
    else:
        latency_s, steepness = _split(link, x, scratch)
        cost = math.log(latency_s)

    # The penalty falls as a share grows, and a share is AIR_S / (T − compute_s).
    by_latency = 0.0 if link.equal_shares else 1 / latency_s
    for k in range(devices):
        if x[k]:
            needed = link.secrecy[k] / scratch[SHARE, k]
            # In strict mode a device without secrecy takes the whole band; a logarithm tames the rest.
            shortfall = math.log(needed / scratch[SENT, k]) if link.strict else needed - scratch[SECRECY, k]
            scratch[SHORTFALL, k] = shortfall if needed > 0 else -1.0
            push = max(smoothing.multipliers[k] + smoothing.stiffness * scratch[SHORTFALL, k], 0.0)
            cost += push**2 / (2 * smoothing.stiffness)
            slopes[devices + k] = push
            if not link.equal_shares:
                by_air[k] = -push if link.strict else -push * needed
                by_latency -= by_air[k] * scratch[SHARE, k] / scratch[AIR_S, k]

    by_station = by_eavesdropper = 0.0
    for k in range(devices):
        if x[k]:
            if not link.equal_shares:
                by_air[k] += by_latency * scratch[SHARE, k] / steepness
            by_rate, by_secrecy = 0.0, -slopes[devices + k]
            if link.strict:
                by_secrecy = (by_secrecy - by_air[k]) / math.sqrt(
                    scratch[SECRECY, k] ** 2 + smoothing.blur**2
                )
            else:
                by_rate = -by_air[k] / scratch[SENT, k]
            slopes[k] = (by_rate + by_secrecy) / (at_station + snr[k])
            overheard = snr[devices + k] + link.margin[devices + k]
            slopes[devices + k] = -by_secrecy / (at_eavesdropper + overheard)
            by_station -= slopes[k] * snr[k] / at_station
            by_eavesdropper -= slopes[devices + k] * overheard / at_eavesdropper
    for k in range(devices):
        if not x[k]:
            slopes[k], slopes[devices + k], by_air[k] = by_station, by_eavesdropper, 0.0
    return cost


@inner
def _soft_slowest(
    link: Link, x: Mask, participants: int, blur: float, scratch: Floats, by_air: Floats
) -> float:
    """A soft maximum of log latency under equal shares. Fills `by_air`, its gradient by log AIR_S."""
    slowest_s = total = 0.0
    for k in range(len(x)):
        if x[k]:
            scratch[SHARE, k] = 1 / participants
            slowest_s = max(slowest_s, link.compute_s[k] + participants * scratch[AIR_S, k])
    for k in range(len(x)):
        if x[k]:
            latency_s = link.compute_s[k] + participants * scratch[AIR_S, k]
            weight = (latency_s / slowest_s) ** (1 / blur)
            by_air[k] = weight * participants * scratch[AIR_S, k] / latency_s
            total += weight
    for k in range(len(x)):
        by_air[k] /= total
    return math.log(slowest_s) + blur * math.log(total)


@Compiled
def best_splits(link: Link, selections: Mask, weakest: Floats, strongest: Floats) -> tuple[Floats, Floats]:
    """For each selection (n, K), the latency (n,) and shares (n, K) if every `snr` were at its best.

    That bounds the latency from below, and is exact where `weakest` and `strongest` (2K,) are equal.
    """
    count, devices = selections.shape
    latency_s, shares = np.zeros(count), np.zeros((count, devices))
    snr, scratch = np.zeros(2 * devices), np.zeros((SCRATCH_ROWS, devices))
    for index in range(count):
        x = selections[index]
        for row in range(2 * devices):
            snr[row] = strongest[row] if x[row % devices] == (row < devices) else weakest[row]
        latency_s[index] = exact_latency(link, x, snr, scratch)
        for k in range(devices):
            shares[index, k] = scratch[SHARE, k] if x[k] else 0.0
    return latency_s, shares
