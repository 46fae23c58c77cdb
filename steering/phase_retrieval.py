"""What each element adds to the field at a receiver that stands still, from power readings alone.

A reading's amplitude is |c₀ + Σ c_q·s_q| plus noise, where s_q is the reflection of element q's state less
the mean of all states. So c₀ holds all that no pattern changes, and a stuck element has c_q = 0.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..radio.panel import Panel, phasor
from ..radio.response import Response, swings
from ..support.arrays import Complexes, Floats, States
from .plane_waves import plane_wave, wavefronts

_ITERATIONS = 150
_COMMON_DIRECTIONS = 8
_OUTLIER_DEVIATIONS = 4.0
_READINGS_FOR_A_START = 512


@dataclass(frozen=True, eq=False)
class Readings:
    """N readings through known patterns."""

    panel: Panel
    swings: Complexes
    """(N, Q): s_q of each."""
    amplitudes: Floats
    """(N,), in √mW."""

    @classmethod
    def of(cls, panel: Panel, patterns: States, power_dbm: Floats) -> Self:
        return cls(panel, swings(panel).astype(np.complex64)[patterns], 10 ** (power_dbm / 20))

    def fields(self, response: Response) -> Complexes:
        return self.swings @ response.elements.astype(np.complex64) + np.complex128(response.constant)

    def errors(self, response: Response, noise: float = 0.0) -> Floats:
        """Read less predicted. `noise`, the deviation of an amplitude, also raises weak readings."""
        return np.asarray(self.amplitudes - np.hypot(np.abs(self.fields(response)), noise))


def wave_start(readings: Readings) -> Response:
    """The one wave across the surface that best explains the powers. It assumes no direction."""
    from scipy.fft import fft2

    panel, power = readings.panel, readings.amplitudes[:_READINGS_FOR_A_START] ** 2
    excess = np.minimum(power / power.mean(), 5).astype(np.float32)
    excess -= excess.mean()
    shape, padded = (panel.rows, panel.columns), (2 * panel.rows, 2 * panel.columns)
    grids = readings.swings[: len(excess)].conj().reshape(-1, *shape)
    best_score, best = -np.inf, np.ones(shape, complex)
    for front in wavefronts(panel, 1.5):
        fields = fft2(grids * front.conj(), padded).reshape(len(grids), -1)
        fields /= np.sqrt(np.mean(np.abs(fields[:16]) ** 2))
        # The first term is the wave's own power, and the second its beat with c₀.
        scores = np.maximum(excess @ np.abs(fields) ** 2, 0) ** 2 + 2 * np.abs(excess @ fields) ** 2
        if scores.max() > best_score:
            best_score, best = scores.max(), front * plane_wave(shape, padded, int(scores.argmax()))
    return _scaled(readings, best.ravel())


def spectral_start(readings: Readings) -> Response:
    """Wirtinger flow's start, which needs more readings but also suits elements with any phases at all."""
    power = readings.amplitudes**2 / np.mean(readings.amplitudes**2)
    weights = (power - 1) / (power + 1)  # Or a few strong readings would decide.
    weighted = readings.swings.conj().T @ (weights[:, None].astype(np.float32) * readings.swings)
    two_states = len(readings.panel.states) == 2
    vectors = np.linalg.eigh(weighted.real if two_states else weighted)[1]
    # With two states the matrix is real, and the real and imaginary parts are two of its eigenvectors.
    return _scaled(readings, vectors[:, -1] + 1j * vectors[:, -2] * two_states)


def _scaled(readings: Readings, shape: Complexes) -> Response:
    """The multiple of `shape` (Q,), and the c₀, that fit the powers best. That fit is linear."""
    fields, power = readings.swings @ shape, readings.amplitudes**2
    size = np.sqrt(np.mean(np.abs(fields) ** 2)) + 1e-30
    fields = fields / size
    terms = np.c_[np.abs(fields) ** 2, 2 * fields.real, 2 * fields.imag, np.ones(len(power))]
    own, real, imaginary, _ = np.linalg.lstsq(terms, power)[0]
    beat = complex(real, imaginary)
    gain = np.sqrt(max(own, abs(beat) ** 2 / power.mean(), 1e-3 * power.var() ** 0.5, 1e-60))
    return Response(beat / gain, shape * gain / size)


def refined(readings: Readings, start: Response, noise: float, pull: Floats | float) -> Response:
    """Least squares on the amplitudes, by L-BFGS. A burst of interference counts for little.

    `pull` holds each element near `start` as that many readings would, for when there are too few.
    """
    from scipy.optimize import minimize

    matrix, count = readings.swings, len(readings.amplitudes)
    swing = float(np.sqrt(np.mean(np.abs(swings(readings.panel)) ** 2)))
    # Amplitudes are far from 1, and the optimiser's tolerances are absolute.
    unit = float(np.sqrt(np.mean(readings.amplitudes**2)))
    step = unit / (swing * np.sqrt(count))
    amplitudes, floor = readings.amplitudes / unit, (noise / unit) ** 2 + 1e-12
    limit = _OUTLIER_DEVIATIONS * max(robust_deviation(readings.errors(start, noise)), noise) / unit + 1e-9
    first = np.r_[start.constant / swing, start.elements] / step
    pulls = np.r_[0, np.broadcast_to(pull, len(start.elements))] / count

    def loss(vector: Floats) -> tuple[float, Floats]:
        values = vector.view(complex)
        fields = (matrix @ values[1:].astype(np.complex64) + swing * values[0]) * (step / unit)
        predicted = np.sqrt(np.abs(fields) ** 2 + floor)
        errors = (predicted - amplitudes) / limit
        slopes = 2 * limit * errors / (1 + errors**2) * fields / predicted * (step / unit)
        gradient = np.r_[swing * slopes.sum(), (slopes.conj().astype(np.complex64) @ matrix).conj()]
        moved = values - first
        total = limit**2 * np.log1p(errors**2).sum() + pulls @ np.abs(moved) ** 2
        return count * total, count * (gradient + 2 * pulls * moved).view(float)

    options = {"maxiter": _ITERATIONS, "ftol": 1e-6}
    found = minimize(loss, first.view(float), jac=True, method="L-BFGS-B", options=options)  # type: ignore[call-overload]
    values = found.x.view(complex) * step
    return Response(complex(values[0] * swing), values[1:])


def robust_deviation(errors: Floats) -> float:
    """The standard deviation of `errors` round 0, without the few that lie far out."""
    typical = 1.4826 * np.median(np.abs(errors))
    return float(np.sqrt(np.mean(errors[np.abs(errors) <= _OUTLIER_DEVIATIONS * typical] ** 2)))


@dataclass(frozen=True, eq=False)
class Estimate:
    """Each c_q as the readings alone give it, and how well."""

    measured: Response
    scatter: float
    """The deviation of an amplitude about the fit, allowing for what the fit itself has absorbed."""
    variance: Floats
    """(Q,): of each c_q."""
    pseudo_variance: Complexes
    """(Q,): the mean of its error's square, which is 0 if all directions are known equally well."""

    def variance_along(self, directions: Complexes) -> Floats:
        return np.asarray(self.variance + (self.pseudo_variance * phasor(-2 * np.angle(directions))).real) / 2


def estimate(readings: Readings, guess: Response, noise: float, pull: Floats | float = 1.0) -> Estimate:
    """Fit with a `pull` towards `guess`, and then take that pull out again, as in debiased ridge regression.

    So a good guess for the other elements keeps their errors out of each one, and its own guess has no say.
    A reading sees only the part of c_q·s_q that is in phase with the whole field, and the variances follow
    from that: a strong direct path, which pins that phase, leaves one direction poorly known.
    """
    fit, count = refined(readings, guess, noise, pull), len(readings.amplitudes)
    fields, errors = readings.fields(fit), readings.errors(fit, noise)
    turns = (fields.conj() / np.hypot(np.abs(fields), noise)).astype(np.complex64)
    deviation = robust_deviation(errors) + 1e-3 * noise
    turns[np.abs(errors) > _OUTLIER_DEVIATIONS * deviation] = 0
    even = (np.abs(turns) ** 2 @ np.abs(readings.swings) ** 2).astype(float) + 1e-30
    uneven = 0.999 * (turns**2 @ readings.swings**2).astype(complex).conj()
    weight = even / np.mean(np.abs(swings(readings.panel)) ** 2) / 2
    kept = (
        1 - 2 * np.sum(weight / (weight + pull)) / count
    )  # The share of the noise that is left in `errors`.
    scale = 2 / (even**2 - np.abs(uneven) ** 2) / kept
    slopes = ((errors * turns).astype(np.complex64) @ readings.swings).conj()
    correction, leaned_on = scale * (even * slopes - uneven * slopes.conj()), _common_directions(readings)
    measured = Response(fit.constant, fit.elements + correction - leaned_on @ (correction @ leaned_on.conj()))
    variance = 2 * scale * deviation**2 / kept
    return Estimate(measured, deviation / kept**0.5, variance * even, -variance * uneven)


def _common_directions(readings: Readings) -> Complexes:
    """(Q, k): orthonormal sums of elements that many patterns share, so that the pull hardly moves them."""
    matrix = readings.swings
    basis = matrix[np.linspace(len(matrix) // 4, len(matrix) - 1, _COMMON_DIRECTIONS).astype(int)].conj().T
    for _ in range(4):
        basis, sizes, _ = np.linalg.svd(((matrix @ basis).conj().T @ matrix).conj().T, full_matrices=False)
    typical = len(matrix) * np.mean(np.abs(swings(readings.panel)) ** 2)
    return np.asarray(basis[:, sizes > 3 * typical])
