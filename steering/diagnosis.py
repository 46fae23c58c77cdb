"""Measures every element of a surface from power readings, with the receiver still."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..radio.panel import Panel
from ..radio.response import Response, swings
from ..support.arrays import Floats, Indices, States
from ..support.errors import InputError
from ..support.seeding import random_stream
from .bench_problems import Problem, carries_over, find_problem
from .element_health import ElementHealth, judge_elements
from .phase_retrieval import Readings, estimate, refined, robust_deviation, spectral_start, wave_start
from .strategy import NOTHING, Patterns, Reading, SiteKnowledge, Steps, Strategy

type OneReceiver[Result] = Generator[States, Floats, Result]
"""Yields patterns (k, Q), and is sent their powers (k,) in dBm."""

MAX_STATES = 50_000_000
"""Readings times elements, which is what the fit holds in memory."""
_AMPLE_SEPARATION = 12.0
_FIRST_ROUNDS = (0.16, 0.25, 0.5)
"""Where they end, as shares of the readings. The first is random, and each other leans on the last fit."""
_LATER_ROUNDS = 8
_PAIRS = 48
_MOST_LEAN = 0.5


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """What one receiver's readings say of the surface. With a `problem`, the elements were not judged."""

    panel: Panel
    measured: Response
    variance: float
    """Of a measured c_q, on average."""
    health: ElementHealth
    readings: int
    noise: float
    """The deviation of an amplitude, in √mW, when a pattern is read again at once."""
    scatter: float
    """Its deviation about the fit, which also holds whatever changed meanwhile."""
    problem: Problem | None

    @property
    def dead(self) -> list[int]:
        return [] if self.problem else np.flatnonzero(self.health.dead).tolist()

    @property
    def response(self) -> Response:
        """The measured one, less the noise that the elements' likeness reveals."""
        health = self.health
        return Response(
            self.measured.constant, health.expected * health.likely_gains * (1.001 - health.chances)
        )


def least_readings(panel: Panel) -> int:
    """Each element has two unknowns, and telling noise from signal takes as many readings again."""
    return max(4 * panel.elements, 512)


class Diagnose(Strategy):
    """Measures each element with at most `readings`, and chooses the best of all patterns that there are.

    Afterwards `results` holds each receiver's `Diagnosis`. `groups` are elements that may fail together.
    """

    def __init__(
        self, site: SiteKnowledge, readings: int | None = None, groups: Mapping[str, Indices] | None = None
    ) -> None:
        super().__init__(site)
        if site.drawing is None or not site.any_pattern:
            raise InputError("measuring each element needs the site's `surface`, on a bench or simulated")
        self.panel = panel = site.drawing.panel
        self.readings = 2 * least_readings(panel) if readings is None else readings
        self.results: list[Diagnosis] = []
        self._groups = groups or {}
        if self.readings < least_readings(panel):
            raise InputError(f"{panel.elements:,} elements need at least {least_readings(panel):,} readings")
        if self.readings * panel.elements > MAX_STATES:
            raise InputError(
                f"{self.readings:,} readings of {panel.elements:,} elements are over the limit of "
                f"{MAX_STATES:,} for their product; take fewer and raise the meter's `averages`, "
                "or measure a large surface board by board"
            )
        if np.abs(swings(panel)).max() < 1e-6:
            raise InputError("the surface's states all reflect alike, so no reading can tell them apart")

    def run(self, receivers: int) -> Steps:
        self.results = yield from side_by_side([self.measure() for _ in range(receivers)])
        return Patterns.of(np.array([each.response.best_pattern(self.panel) for each in self.results]))

    def measure(self) -> OneReceiver[Diagnosis]:
        panel, rng = self.panel, random_stream(0, "diagnosis")
        shares = np.r_[_FIRST_ROUNDS, np.linspace(_FIRST_ROUNDS[-1], 1, _LATER_ROUNDS + 1)[1:]]
        ends = np.maximum(shares * self.readings, 0.32 * least_readings(panel)).round().astype(int)
        first, *later = np.unique(ends).tolist()
        repeats = np.ones(first - _PAIRS, int)
        repeats[np.linspace(0, len(repeats) - 1, _PAIRS).astype(int)] = 2
        patterns = _random_patterns(panel, len(repeats), rng).repeat(repeats, axis=0)
        power_dbm = yield patterns
        readings, forecasts = Readings.of(panel, patterns, power_dbm), np.empty(0)
        noise = _noise(readings.amplitudes[repeats.cumsum()[repeats == 2, None] - [2, 1]])
        response, found = wave_start(readings), None
        for end in later:
            if found is None:
                response = refined(readings, response, noise, _loose_pull(panel, response, noise))
            phases_rad = _telling_phases(found, end - len(patterns), rng)
            leaning = leaning_patterns(panel, response, noise, phases_rad, rng)
            patterns, power_dbm = np.vstack([patterns, leaning]), np.r_[power_dbm, (yield leaning)]
            readings = Readings.of(panel, patterns, power_dbm)
            forecasts = np.r_[forecasts, np.abs(response.fields(panel, leaning))]
            if end >= least_readings(panel):
                if found is None or found.problem:
                    found = self._judged(
                        readings, _free_fit(readings, response, noise), 1.0, noise, forecasts
                    )
                found = self._judged(readings, *_prior(found), noise, forecasts)
                response = found.response
                if found.health.typical_separation > _AMPLE_SEPARATION and not found.problem:
                    break
        assert found
        if found.problem and carries_over(readings, found.measured):
            return replace(found, problem="carry-over")
        return found

    def _judged(
        self, readings: Readings, guess: Response, pull: Floats | float, noise: float, forecasts: Floats
    ) -> Diagnosis:
        fit = estimate(readings, guess, noise, pull)
        health = judge_elements(self.panel, fit, self._groups)
        problem = find_problem(readings, fit, health.typical_separation, noise, forecasts)
        variance, count = float(fit.variance.mean()), len(readings.amplitudes)
        return Diagnosis(self.panel, fit.measured, variance, health, count, noise, fit.scatter, problem)


def _noise(pairs: Floats) -> float:
    """The deviation of an amplitude, from those (n, 2) of patterns that were read twice running."""
    least = 3e-4 * float(pairs.mean())  # A meter shows 0.01 dB, so a quiet one repeats itself exactly.
    return max(robust_deviation(np.diff(pairs)) / 2**0.5, least)


def _loose_pull(panel: Panel, response: Response, noise: float) -> float:
    """As if each element were known to half of its size."""
    size = np.mean(np.abs(response.elements) ** 2) * np.mean(np.abs(swings(panel)) ** 2)
    return float(np.clip(8 * noise**2 / size, 20, 400))


def _free_fit(readings: Readings, start: Response, noise: float) -> Response:
    """A fit that owes nothing to the elements' likeness. If it is poor, another start gets a try."""

    def misfit(fit: Response) -> float:
        return float(np.abs(readings.errors(fit, noise)).mean())

    fit = refined(readings, refined(readings, start, noise, 1.0), noise, 1.0)
    if misfit(fit) < noise:
        return fit
    return min(fit, refined(readings, spectral_start(readings), noise, 1.0), key=misfit)


def _prior(found: Diagnosis) -> tuple[Response, Floats]:
    """What each element is taken to be while the others are measured, and the readings that this is worth."""
    health, swing = found.health, np.mean(np.abs(swings(found.panel)) ** 2)
    alive = 1 - health.chances
    variance = np.abs(health.expected) ** 2 * (alive * (health.spread + health.chances) + 0.003)
    pull = 2 * found.scatter**2 / (swing * variance)
    return Response(found.measured.constant, alive * health.expected), pull


def _telling_phases(found: Diagnosis | None, count: int, rng: np.random.Generator) -> Floats:
    """Phases for the next fields: with two states, those of the elements that are most in doubt."""
    if found is None or found.problem or len(found.panel.states) > 2:
        return rng.uniform(0, 2 * np.pi, count)
    health = found.health
    doubts = np.exp(-np.abs(health.evidence + np.log(max(health.dead.mean(), 1e-3))) / 2)
    axis_rad = np.angle(doubts @ (health.expected * swings(found.panel)[0]) ** 2) / 2
    return np.asarray(axis_rad + np.pi * rng.integers(2, size=count) + rng.normal(0, 0.15, count))


def _random_patterns(panel: Panel, count: int, rng: np.random.Generator) -> States:
    return rng.integers(len(panel.states), size=(count, panel.elements), dtype=np.uint8)


def leaning_patterns(
    panel: Panel, response: Response, noise: float, phases_rad: Floats, rng: np.random.Generator
) -> States:
    """Random patterns (n, Q), in each of which a share of the elements is aligned at one of `phases_rad`.

    That lifts readings out of the noise and gives them a known phase, against which the random elements are
    measured. Leaning further would leave fewer of them random.
    """
    aligned = response.aligned(panel, phases_rad)
    full = float(np.abs(response.fields(panel, aligned[:16]) - response.constant).mean()) + 1e-30
    wanted = max(8 * noise, 3 * full / np.sqrt(panel.elements), 1.5 * abs(response.constant))
    leans = rng.random(aligned.shape, np.float32) < min(wanted / full, _MOST_LEAN)
    return np.where(leans, aligned, _random_patterns(panel, len(aligned), rng))


def side_by_side[Result](
    searches: Sequence[OneReceiver[Result]],
) -> Generator[Patterns, Reading, list[Result]]:
    """Runs a search for each receiver of a batch. Those that have finished read nothing."""
    asked, results = dict(enumerate(map(next, searches))), {}
    while asked:
        rows, first = np.full((len(searches), max(map(len, asked.values()))), NOTHING), 0
        for receiver, patterns in asked.items():
            rows[receiver, : len(patterns)] = first + np.arange(len(patterns))
            first += len(patterns)
        reading = yield Patterns(rows, np.vstack(list(asked.values())))
        for receiver, patterns in list(asked.items()):
            try:
                asked[receiver] = searches[receiver].send(reading.power_dbm[receiver, : len(patterns)])
            except StopIteration as end:
                results[receiver] = end.value
                del asked[receiver]
    return [results[receiver] for receiver in range(len(searches))]
