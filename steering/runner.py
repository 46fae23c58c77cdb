"""Drives any strategy against recorded sweeps, a simulation or a bench, and counts its readings."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..radio.channel import Channels, band_rate_bit_per_s, noisy_power_dbm
from ..radio.emulation import SimulatedLink
from ..support.arrays import Complexes, Floats, Indices, States
from ..support.errors import InputError
from .strategy import NOTHING, Patterns, Reading, Request, SiteKnowledge, Strategy

READING_S = 0.033
"""The time of a recorded or simulated reading: a pattern over a serial line, and a measurement."""
MAX_READINGS = 1_000_000


class Receivers(Protocol):
    """A batch of receivers behind one surface."""

    @property
    def count(self) -> int: ...

    def read(self, patterns: Patterns) -> Reading:
        """Read rows (n, k), column by column."""


@dataclass(frozen=True, eq=False)
class Steered:
    """What a strategy chose for a batch."""

    choice: Patterns
    """With rows (n,)."""
    readings: Indices
    """(n,): how many each receiver took."""


def run_strategy(
    strategy: Strategy,
    receivers: Receivers,
    watch: Callable[[Patterns, Reading], None] | None = None,
    max_readings: float = MAX_READINGS,
) -> Steered:
    """`watch` sees each request, with rows (n, k), and its reading. It ends a tracker by raising."""
    readings, asked = np.zeros(receivers.count, np.intp), 0
    with closing(checked_steps(strategy, receivers.count)) as steps:
        try:
            patterns = next(steps)
            while True:
                if (asked := asked + max(patterns.rows.shape[1], 1)) > max_readings:
                    raise InputError(f"a strategy must choose within {max_readings:,.0f} readings")
                reading = receivers.read(patterns)
                readings += np.count_nonzero(patterns.rows != NOTHING, axis=1)
                if watch:
                    watch(patterns, reading)
                patterns = steps.send(reading)
        except StopIteration as end:
            return Steered(end.value, readings)


def checked_steps(strategy: Strategy, count: int) -> Generator[Patterns, Reading, Patterns]:
    """The strategy's requests with rows (n, k), and then its choice with rows (n,). Bad ones are refused."""
    site, steps = strategy.site, strategy.run(count)
    try:
        request = next(steps)
        while True:
            patterns = checked_request(request, site, count)
            reading = yield Patterns(patterns.rows.reshape(count, -1), patterns.states)
            request = steps.send(Reading(reading.power_dbm.reshape(patterns.rows.shape), reading.time_s))
    except StopIteration as end:
        choice = checked_request(end.value, site, count)
    finally:
        steps.close()
    last = site.pattern_count if choice.states is None else len(choice.states)
    if choice.rows.ndim != 1 or choice.rows.min() < 0 or choice.rows.max() >= last:
        raise InputError("a strategy must return one pattern for each receiver, of the codebook or its own")
    return choice


def checked_request(request: Request, site: SiteKnowledge, count: int) -> Patterns:
    rows, states = (request.rows, request.states) if isinstance(request, Patterns) else (request, None)
    rows = np.full(count, rows) if np.ndim(rows) == 0 else np.asarray(rows)
    if rows.dtype.kind not in "iu" or rows.ndim > 2 or len(rows) != count:
        raise InputError(
            f"a strategy must give pattern indices for {count} receivers, as (n,) or (n, k), "
            f"not {rows.dtype} {rows.shape}; give states as Patterns.of(states)"
        )
    if states is not None:
        elements = site.shape[0] * site.shape[1] if site.shape else states.shape[-1]
        if states.shape[1:] != (elements,) or states.max() >= site.state_count:
            raise InputError(f"a strategy's patterns must be {elements} states below {site.state_count}")
        _check_rows(rows, len(states))
    elif site.patterns is not None:
        _check_rows(rows, len(site.patterns))
    return Patterns(rows, states)


def _check_rows(rows: Indices, listed: int) -> None:
    if rows.size and not (rows.min() >= NOTHING and rows.max() < listed):
        raise InputError(f"a strategy asked for a pattern outside the {listed} that there are")


class RecordedSweeps:
    """Looks readings up in sweeps (n, C) and their probes' readings (n, P). Read again, they are the same."""

    def __init__(self, sweeps_dbm: Floats, probes_dbm: Floats | None = None) -> None:
        self.count = len(sweeps_dbm)
        self._sweeps_dbm = sweeps_dbm
        self._probes_dbm = sweeps_dbm[:, :0] if probes_dbm is None else probes_dbm
        self._time_s = 0.0

    def read(self, patterns: Patterns) -> Reading:
        if patterns.states is not None:
            raise InputError("recorded sweeps hold only their own patterns; see `site.any_pattern`")
        rows, first_probe = patterns.rows, self._sweeps_dbm.shape[1]
        _check_rows(rows, first_probe + self._probes_dbm.shape[1])
        receivers, is_probe = np.arange(self.count)[:, None], rows >= first_probe
        power_dbm = self._sweeps_dbm[receivers, np.where(is_probe, 0, rows)]
        if is_probe.any():
            probes_dbm = self._probes_dbm[receivers, np.where(is_probe, rows - first_probe, 0)]
            power_dbm = np.where(is_probe, probes_dbm, power_dbm)
        self._time_s += rows.shape[1] * READING_S
        return Reading(np.where(rows == NOTHING, np.nan, power_dbm), self._time_s)


class SimulatedReceivers:
    """Reads any pattern through `channels`, with the flaws of `link` and new noise each time.

    `listed` (C + P, Q) is the site's list. Noise is scaled to `reference_amplitude`, by default the link's.
    """

    def __init__(
        self,
        link: SimulatedLink,
        channels: Channels,
        listed: States,
        rng: np.random.Generator,
        reference_amplitude: float | None = None,
    ) -> None:
        self.count = len(channels.g)
        self._link, self._channels, self._listed, self._rng = link, channels, listed, rng
        self._reference = reference_amplitude or link.reference_amplitude
        self._time_s = 0.0

    def fields(self, patterns: Patterns) -> Complexes:
        """The true field (n, k) through rows (n, k). Only tests may look at it."""
        states = self._listed if patterns.states is None else patterns.states
        used, rows = np.unique(patterns.rows, return_inverse=True)
        reflection = self._link.reflection(states[used]).astype(np.complex64)
        if len(used) <= 8 * rows.shape[1]:  # Then one matrix product is quicker than a product for each.
            return np.take_along_axis(self._channels.fields(reflection), rows, 1)
        return np.stack([self._channels.own_fields(reflection[column]) for column in rows.T], axis=1)

    def band_rates_bit_per_s(self, choice: Patterns) -> Floats | None:
        """The true rate (n,) through rows (n,), if there are several subcarriers."""
        if self._channels.subcarriers == 1:
            return None
        states = self._listed if choice.states is None else choice.states
        reflection = self._link.reflection(states[choice.rows]).astype(np.complex64)
        return band_rate_bit_per_s(self._link.radio, self._channels, lambda one: one.own_fields(reflection))

    def read(self, patterns: Patterns) -> Reading:
        power_dbm = noisy_power_dbm(self._link.radio, self.fields(patterns), self._reference, self._rng)
        self._time_s += patterns.rows.shape[1] * READING_S
        return Reading(np.where(patterns.rows == NOTHING, np.nan, power_dbm), self._time_s)
