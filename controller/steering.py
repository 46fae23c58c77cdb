"""The loop that a controller runs: read the probes, infer, read the best guesses, keep the strongest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..models.features import ProbeFeatures
from ..models.runtime import Classifier
from ..radio.interfaces import Meter, Surface
from ..support.arrays import Floats, Indices, States
from ..support.errors import InputError
from .bench_check import read_patterns_dbm


def reading_count(features: ProbeFeatures, pattern_count: int) -> int:
    """The readings of one decision: the probes, and the checks for which patterns are left."""
    read_as_probes = {probe.pattern for probe in features.probes} - {None}
    return len(features.probes) + min(features.checks, pattern_count - len(read_as_probes))


def choose(
    features: ProbeFeatures, probes_dbm: Floats, scores: Floats, read_dbm: Callable[[Indices], Floats]
) -> tuple[Indices, Floats]:
    """The pattern kept at each of n positions, and its reading (NaN if it was never read).

    `probes_dbm` (n, P) are the probes' readings and `scores` (n, C) the classifier's answer to them.
    `read_dbm` reads patterns (n, k), and is called at most once.
    """
    known = [
        (column, probe.pattern) for column, probe in enumerate(features.probes) if probe.pattern is not None
    ]
    columns, patterns = np.array(known, np.intp).reshape(-1, 2).T
    checks = reading_count(features, scores.shape[1]) - len(features.probes)
    if not features.checks:
        return scores.argmax(axis=1), np.full(len(scores), np.nan)

    read, readings_dbm = np.broadcast_to(patterns, (len(scores), len(patterns))), probes_dbm[:, columns]
    if checks:
        # A pattern that was read as a probe competes anyway, so no check is spent on it.
        left, guesses = scores.copy(), np.empty((len(scores), checks), np.intp)
        left[:, patterns] = -np.inf
        for guess in guesses.T:  # For a few checks this is several times faster than a partition.
            guess[:] = left.argmax(axis=1)
            left[np.arange(len(left)), guess] = -np.inf
        read, readings_dbm = np.hstack([read, guesses]), np.hstack([readings_dbm, read_dbm(guesses)])
    strongest = np.arange(len(scores)), readings_dbm.argmax(axis=1)
    return read[strongest], readings_dbm[strongest]


def choose_recorded(
    features: ProbeFeatures, probes_dbm: Floats, scores: Floats, sweeps_dbm: Floats
) -> Indices:
    """`choose`, with the checks looked up in recorded sweeps (n, C)."""
    return choose(features, probes_dbm, scores, lambda guesses: np.take_along_axis(sweeps_dbm, guesses, 1))[0]


@dataclass(frozen=True)
class Decision:
    pattern: int
    """Its index in the codebook."""
    power_dbm: float
    """Its reading; NaN if the model has no checks."""
    readings: int


def steer(model: Classifier, surface: Surface, meter: Meter) -> Decision:
    """Find the best pattern for where the receiver now is, and leave it set. `model` is a site's own."""
    features, codebook, probe_patterns = model.card.features, model.card.codebook, model.card.probe_patterns
    if not isinstance(features, ProbeFeatures):
        raise InputError(f'this model observes {features.kind!r}; steering needs observation.kind = "probes"')
    if codebook is None or probe_patterns is None:
        raise InputError(
            "this model carries no patterns; use sites/NAME.onnx of a site with a surface or patterns"
        )

    def read_dbm(patterns: States) -> Floats:
        return read_patterns_dbm(surface, meter, patterns)[None]

    probes_dbm = read_dbm(probe_patterns)
    scores = model.scores(features.make(probes_dbm))
    (pattern,), (power_dbm,) = choose(
        features, probes_dbm, scores, lambda guesses: read_dbm(codebook[guesses[0]])
    )
    surface.set_pattern(codebook[pattern])
    return Decision(int(pattern), float(power_dbm), reading_count(features, len(codebook)))
