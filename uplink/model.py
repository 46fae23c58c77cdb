"""The rate, secrecy, latency and convergence model, by which every planner's plans are judged.

Equation numbers are those of Wu, Gao, Lu, Han, Sun and Ni, "Accuracy and Security-Guaranteed Participant
Selection and Beamforming Design for RIS-Assisted Federated Learning".
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from ..support.arrays import Floats, Indices
from ..support.errors import InputError
from .channels import Channels, seeded_draws
from .estimation import ChannelErrors
from .settings import Convergence, UplinkSettings

Mask = NDArray[np.bool_]
Constraint = Literal["bandwidth", "convergence", "secrecy", "required", "latency"]

_ROUNDING = 1e-12
_DRAWS_FOR_MEANS = 100


def least_participants(bound: Convergence, devices: int) -> int:
    """(17c) as a head count: `n ≥ K / (1 + (ε − C0)/(2δ))`, with `C0 = 2μ(F0 − F*)/(Ω + 1)`."""
    floor = 2 * bound.smoothness * bound.initial_gap / (bound.rounds + 1)
    if bound.epsilon < floor * (1 - _ROUNDING):
        raise InputError(
            f"convergence.epsilon = {bound.epsilon:g} cannot be met even if every device takes part; "
            f"raise it to at least {floor:g}, or raise convergence.rounds"
        )
    count = devices / (1 + max(bound.epsilon - floor, 0) / (2 * bound.gradient_bound))
    return max(1, math.ceil(count * (1 - _ROUNDING)))


@dataclass(frozen=True)
class Problem:
    """Problem (17), apart from the channels. Arrays have one entry for each device."""

    bandwidth_hz: float
    noise_w: Floats
    """At the base station and at the eavesdropper."""
    power_w: Floats
    compute_s: Floats
    model_bits: Floats
    min_secrecy_bps: Floats
    least_participants: int
    required: Mask
    """The devices that must take part."""
    strict: bool
    """Whether participants upload at their secrecy rate, so that the whole upload is protected."""
    errors: ChannelErrors | None = None
    """If given, the channels are estimates, and plans keep a margin for these errors."""

    @classmethod
    def from_settings(
        cls,
        settings: UplinkSettings,
        devices: int | None = None,
        *,
        strict: bool | None = None,
        required: Iterable[int] = (),
        draws: Sequence[Channels] = (),
    ) -> Self:
        """The problem for `devices` devices (default: the layout's). `required` counts them from 0.

        It is as strict as `settings.schedule`. With `strict=False` it is the paper's, whose uploads leak.
        Estimation errors are relative to the links' mean powers in `draws`, by default in the layout.
        """
        count = devices or len(settings.layout.devices_m)

        def each(key: str) -> Floats:
            values = getattr(settings, key)
            if len(values) not in (1, count):
                raise InputError(f"{key} has {len(values)} values for {count} devices; give 1 or {count}")
            return np.full(count, values, float)

        indices = list(required)
        if unknown := [index for index in indices if not 0 <= index < count]:
            raise InputError(f"there is no device {unknown[0]}; devices are numbered 0 to {count - 1}")
        return cls(
            bandwidth_hz=settings.bandwidth_hz,
            noise_w=np.array([settings.base_station_noise_w, settings.eavesdropper_noise_w]),
            power_w=each("power_w"),
            compute_s=each("cycles_per_sample") * each("samples") / each("cpu_hz"),
            model_bits=each("model_bits"),
            min_secrecy_bps=each("min_secrecy_bps"),
            least_participants=least_participants(settings.convergence, count),
            required=np.isin(np.arange(count), indices),
            strict=settings.schedule.strict if strict is None else strict,
            errors=channel_errors(settings, draws) if settings.estimation.margin else None,
        )

    def among(self, devices: list[int]) -> Self:
        """The problem when only some of the devices are there. As many as before must take part."""
        names = ("power_w", "compute_s", "model_bits", "min_secrecy_bps", "required")
        errors = self.errors and self.errors.among(devices)
        return replace(self, errors=errors, **{name: getattr(self, name)[devices] for name in names})

    @property
    def devices(self) -> int:
        return len(self.power_w)

    @property
    def most_jammers(self) -> int:
        """How many devices may sit out, by the convergence bound and `required`."""
        return self.devices - max(self.least_participants, int(self.required.sum()))

    @property
    def amplitude_scale(self) -> Floats:
        """(2, K): turns a channel into an amplitude whose square is the signal-to-noise ratio."""
        return np.sqrt(self.power_w / self.noise_w[:, None])

    def snr(self, channels: Channels, theta: Floats) -> Floats:
        """(2, K): `P_k|H_k|²/σ²` at the base station and at the eavesdropper."""
        return np.abs(self.amplitude_scale * channels.combined(theta)) ** 2

    def error_snr(self, channels: Channels) -> Floats:
        """(2, K): the mean power that the errors of these estimates add to `snr`."""
        if self.errors is None:
            return np.zeros((2, self.devices))
        return self.amplitude_scale**2 * self.errors.variances(channels)


def channel_errors(settings: UplinkSettings, draws: Sequence[Channels] = ()) -> ChannelErrors | None:
    """The errors of `settings.estimation` on links like those of `draws`, or else of the layout."""
    if settings.estimation.is_exact:
        return None
    return ChannelErrors.of(settings.estimation, draws or seeded_draws(settings.layout, _DRAWS_FOR_MEANS))


@dataclass(frozen=True)
class Plan:
    """What happens in one round."""

    x: Mask
    """(K,) who uploads; the others jam."""
    b: Floats
    """(K,) shares of the bandwidth."""
    theta: Floats
    """(M,) the elements' phases in radians."""
    redundancy: Floats | None = None
    """(K,) the bit/s for each hertz that a strict upload gives up to blind the eavesdropper.

    None stands for just its rate, which takes exact channels.
    """


@dataclass(frozen=True)
class Outcome:
    """A plan and what the model says of it. Arrays have one entry a device, which is 0 for a jammer."""

    plan: Plan
    rate_bps: Floats
    eavesdropper_bps: Floats
    secrecy_bps: Floats
    sent_bps: Floats
    upload_s: Floats
    latency_s: float
    secret_fraction: float
    """The least share of any participant's upload that the eavesdropper cannot learn."""
    violations: dict[Constraint, str]
    """Each broken constraint, and how it is broken."""

    @property
    def feasible(self) -> bool:
        return not self.violations

    @property
    def leaked(self) -> Mask:
        """(K,) the participants whose upload the eavesdropper can read in part."""
        return self.sent_bps > self.secrecy_bps * (1 + 1e-9)


def assess(problem: Problem, channels: Channels, plan: Plan) -> Outcome:
    """Apply equations (7) to (12) to a plan, and check it against every constraint of (17).

    At either receiver the rate is `b_k·B·log2(1 + P_k|H_k|² / (Σ_jammers P_j|H_j|² + σ²))`.
    On estimates, it sets the plan's margin, and gives the figures that may be expected.
    """
    x, band_hz = plan.x, plan.x * plan.b * problem.bandwidth_hz
    snr = problem.snr(channels, plan.theta)
    if problem.errors:
        # The surface cancels a jammer at the base station only as far as its channel is known.
        snr[0, ~x] += problem.error_snr(channels)[0, ~x]
        plan = replace(plan, redundancy=safe_redundancy(problem, channels, x, plan.theta))
    sinr = snr / (1 + snr[:, ~x].sum(axis=1, keepdims=True))
    rate_bps, eavesdropper_bps = band_hz * np.log1p(sinr) / math.log(2)
    blinded_bps = eavesdropper_bps if plan.redundancy is None else band_hz * plan.redundancy
    if problem.errors:
        eavesdropper_bps = blinded_bps
    secrecy_bps = np.maximum(rate_bps - eavesdropper_bps, 0)

    sent_bps = np.maximum(rate_bps - blinded_bps, 0) if problem.strict else rate_bps
    upload_s = np.divide(problem.model_bits, sent_bps, out=np.where(x, np.inf, 0.0), where=sent_bps > 0)
    secrecy_bps = np.minimum(secrecy_bps, sent_bps)
    secret = np.divide(secrecy_bps, sent_bps, out=np.zeros(len(x)), where=sent_bps > 0)
    latency_s = float((problem.compute_s + upload_s)[x].max()) if x.any() else math.inf
    return Outcome(
        plan=plan,
        rate_bps=rate_bps,
        eavesdropper_bps=eavesdropper_bps,
        secrecy_bps=secrecy_bps,
        sent_bps=sent_bps,
        upload_s=upload_s,
        latency_s=latency_s,
        secret_fraction=float(secret[x].min()) if x.any() else 0.0,
        violations=_violations(problem, plan, secrecy_bps, upload_s),
    )


def safe_redundancy(problem: Problem, estimate: Channels, x: Mask, theta: Floats) -> Floats:
    """(K,) bit/s for each hertz that the eavesdropper exceeds, at any participant, only by `leak_risk`."""
    assert problem.errors
    fields = problem.errors.eavesdropper_fields(estimate, theta)
    snr = (problem.amplitude_scale[1] ** 2)[:, None] * (fields.real**2 + fields.imag**2)
    sinr = snr[x] / (1 + snr[~x].sum(axis=0))
    redundancy = np.zeros(len(x))
    if x.any():
        redundancy[x] = np.log2(
            1 + np.quantile(sinr, 1 - problem.errors.leak_risk / x.sum(), axis=1, method="higher")
        )
    return redundancy


def on_true_channels(problem: Problem, promised: Outcome, true: Channels) -> Outcome:
    """What becomes of a plan that was made on estimates.

    The base station measures its own links, and each upload adapts to that rate. Nobody can measure the
    eavesdropper's, so the redundancy stays as planned.
    """
    plan, band_hz = promised.plan, promised.plan.b * problem.bandwidth_hz
    redundancy = np.divide(promised.eavesdropper_bps, band_hz, out=np.zeros(len(band_hz)), where=band_hz > 0)
    return assess(replace(problem, errors=None), true, replace(plan, redundancy=redundancy))


def _violations(problem: Problem, plan: Plan, secrecy_bps: Floats, upload_s: Floats) -> dict[Constraint, str]:
    # Each test is for what must hold, so that a NaN fails it.
    broken: dict[Constraint, str] = {}
    if not (plan.b.min() >= 0 and plan.b.sum() <= 1 + _ROUNDING):
        broken["bandwidth"] = f"shares must be 0 or more and sum to at most 1, not {plan.b.sum():.6g}"
    if plan.x.sum() < problem.least_participants:
        broken["convergence"] = f"{plan.x.sum()} devices take part; ε needs {problem.least_participants}"
    for k in np.flatnonzero(plan.x & ~(secrecy_bps >= problem.min_secrecy_bps))[:1]:
        broken["secrecy"] = (
            f"device {k} has a secrecy rate of {secrecy_bps[k]:,.0f} bit/s "
            f"and needs {problem.min_secrecy_bps[k]:,.0f}"
        )
    for k in np.flatnonzero(problem.required & ~plan.x)[:1]:
        broken["required"] = f"device {k} must take part"
    if "secrecy" not in broken:
        for k in np.flatnonzero(~np.isfinite(upload_s))[:1]:
            broken["latency"] = f"device {k} has no rate at which to upload"
    return broken


def nearest_states(theta: Floats, bits: int) -> Indices:
    """For phases in radians. State s of 2^bits is the phase 2π·s / 2^bits."""
    states: Indices = np.round(theta * 2**bits / (2 * np.pi)).astype(np.int64) % 2**bits
    return states


def phases_of(states: Indices, bits: int) -> Floats:
    """In radians, from 0 to 2π."""
    theta: Floats = 2 * np.pi * states / 2**bits
    return theta


def rounded(theta: Floats, bits: int) -> Floats:
    """The nearest phases that `bits` bits allow; 0 bits stands for continuous phases."""
    return phases_of(nearest_states(theta, bits), bits) if bits else theta
