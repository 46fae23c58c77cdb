"""Which elements are dead, and how the others differ from their neighbours, by each one's measured c_q."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..radio.panel import Panel, phasor
from ..support.arrays import Complexes, Floats, Indices
from .phase_retrieval import Estimate
from .plane_waves import smooth_field

_PASSES = 5
_SHARP_EDGE = 0.6
_LEAST_SEPARATION = 2.3
"""An element in a deeper null is never called dead by itself."""
_DISTRUSTED_CHANCE = 0.7
_LEAST_DEAD_SHARE = 1e-4
"""The chance that an element is dead on a board that shows no other fault."""
_MOST_DEAD_SHARE = 0.2
_GROUP_LOG_ODDS = 9.0
_LEAST_SPREAD = 0.05
"""Of a sound element's amplitude. Without it, a very quiet bench would take any flaw for a death."""
_CLEAR_SEPARATION = 3.0
_SUSPECT_EVIDENCE = 4.0
_LEAST_CHANCE = 0.18
"""Of being dead, for an element to be called so. A miss costs more than a second look."""
_PHASES = 72
_ODD_SHARE = 0.01
"""Of working elements, whose phase may be anything: one that is wired the wrong way round is not dead."""


@dataclass(frozen=True, eq=False)
class ElementHealth:
    """Arrays are (Q,), row by row as seen from the front."""

    chances: Floats
    """Of being dead."""
    evidence: Floats
    """The log of how much likelier the readings are if the element is dead than if it works."""
    separation: Floats
    """How many standard deviations lie between a dead and a working element in this place."""
    gains: Complexes
    """As measured, against what the other elements predict for this place."""
    likely_gains: Complexes
    """The same, drawn towards 1 as far as noise explains the differences."""
    expected: Complexes
    """What a flawless element would add in this place."""
    spread: Floats
    """The variance of a working element's true gain."""
    failed_groups: dict[str, Indices]

    @property
    def dead(self) -> NDArray[np.bool_]:
        return self.chances > _LEAST_CHANCE

    @property
    def typical_separation(self) -> float:
        return float(np.median(self.separation[~self.dead])) if not self.dead.all() else 0.0

    @property
    def unclear(self) -> NDArray[np.bool_]:
        """Elements that look weak but not surely dead, or get too little signal, as in a null of the room."""
        return ((self.separation < _CLEAR_SEPARATION) | (self.evidence > _SUSPECT_EVIDENCE)) & ~self.dead


def judge_elements(panel: Panel, estimate: Estimate, groups: Mapping[str, Indices]) -> ElementHealth:
    """`groups` are elements that tend to fail together, by name."""
    measured, noise = estimate.measured.elements, estimate.variance
    sizes, along_own = np.abs(measured), estimate.variance_along(measured)
    dead = _silent_areas(panel, sizes**2, noise, groups)
    for _ in range(_PASSES):
        field = smooth_field(panel, measured, ~dead)
        # The waves average the elements' phase errors away, and with them a part of their size.
        flaws = max(field.misfit - float(noise.mean()), 0.0)
        size = np.sqrt(np.abs(field.expected) ** 2 + flaws)
        phase_flaws = max(flaws - 2 * _excess(sizes - size, along_own, ~dead), 0.0)
        size = np.sqrt(np.abs(field.expected) ** 2 + phase_flaws) + 1e-30
        expected = size * phasor(np.angle(field.expected))
        gains, doubt = measured / expected, field.variance / size**2 / 2
        along = along_own / size**2
        across = noise / size**2 - along
        # Echoes that the waves have missed do not fade in a null, so this spread is not a share of the size.
        size_spread = _excess(sizes - size, (along + doubt) * size**2, ~dead) / size**2
        phase_spread = _excess(np.angle(gains), across + doubt, ~dead)
        unknown = doubt + np.maximum(size_spread, _LEAST_SPREAD**2)
        variance, pseudo_variance = noise / size**2, estimate.pseudo_variance / expected**2
        evidence = _log_normal(gains, variance, pseudo_variance) - _log_alive(
            gains, variance + 2 * unknown, pseudo_variance, np.maximum(phase_spread - size_spread, 0)
        )
        deviation = np.sqrt(estimate.variance_along(expected)) / size
        separation = 2 / (deviation + np.sqrt(deviation**2 + unknown))
        before, (chances, failed_groups) = dead, _verdicts(evidence, separation > _LEAST_SEPARATION, groups)
        dead = chances > _DISTRUSTED_CHANCE
        if np.array_equal(dead, before) or dead.all():
            break
    likely_sizes = 1 + (np.abs(gains) - 1) * size_spread / (size_spread + along + doubt)
    likely = likely_sizes * phasor(np.angle(gains) * phase_spread / (phase_spread + across + doubt))
    spread = size_spread + phase_spread + 2 * doubt
    return ElementHealth(chances, evidence, separation, gains, likely, expected, spread, failed_groups)


def _silent_areas(
    panel: Panel, powers: Floats, noise: Floats, groups: Mapping[str, Indices]
) -> NDArray[np.bool_]:
    """Groups that hold little but noise. If they were trusted, half a dead board would pass for a shadow."""
    from scipy.ndimage import binary_dilation, label

    signal, silent = powers - noise, np.zeros(panel.elements, bool)
    typical = np.quantile([float(signal[each].mean()) for each in groups.values()] or [0.0], 0.9)
    for members in groups.values():
        by_chance = 3 * noise[members].mean() / len(members) ** 0.5
        silent[members] |= signal[members].mean() < min(0.02 * typical + by_chance, typical / 4)
    areas, count = label(silent.reshape(panel.rows, panel.columns))
    elsewhere = signal[~silent].mean() if not silent.all() else np.inf
    for area in (areas == number for number in range(1, count + 1)):
        edge = (binary_dilation(area) & ~area).ravel()
        # A null of the room has soft edges.
        silent[area.ravel()] = edge.any() and signal[edge].mean() > _SHARP_EDGE * elsewhere
    return silent


def _excess(errors: Floats, explained: Floats, among: NDArray[np.bool_]) -> float:
    """The variance of `errors` beyond that which is `explained` for each. The better known count for more."""
    scale = explained + np.median(errors**2)
    return max(float(np.average(errors**2 - explained, weights=among * (scale.min() / scale) ** 2)), 0.0)


def _log_normal(errors: Complexes, variance: Floats, pseudo_variance: Complexes) -> Floats:
    """The log density of a complex normal distribution, up to a constant."""
    determinant = variance**2 - np.abs(pseudo_variance) ** 2
    squares = variance * np.abs(errors) ** 2 - (pseudo_variance.conj() * errors**2).real
    return np.asarray(-squares / determinant - np.log(determinant) / 2)


def _log_alive(
    gains: Complexes, variance: Floats, pseudo_variance: Complexes, phase_spread: Floats
) -> Floats:
    """A working element lies on the unit circle, near 1 if its phase is true, and noise is added to that."""
    turns_rad = np.linspace(-np.pi, np.pi, _PHASES, endpoint=False)[:, None]
    weights = np.exp(-(turns_rad**2) / (2 * phase_spread + (np.pi / _PHASES) ** 2)) + _ODD_SHARE / _PHASES
    logs = _log_normal(gains - phasor(turns_rad), variance, pseudo_variance)
    return np.asarray(np.logaddexp.reduce(logs + np.log(weights / weights.sum(axis=0))))


def _verdicts(
    evidence: Floats, lit: NDArray[np.bool_], groups: Mapping[str, Indices]
) -> tuple[Floats, dict[str, Indices]]:
    """Each one's chance of being dead, which grows with the number of others, and the groups that died."""
    from scipy.special import expit, logit

    def alone(among: NDArray[np.bool_]) -> tuple[Floats, Floats]:
        """Each element's share of dead among the others, and its own chance of being dead."""
        shares = np.full(len(evidence), _LEAST_DEAD_SHARE)
        for _ in range(20):
            chances = expit(evidence + logit(shares)) * among
            others = (chances.sum() - chances) / max(among.sum(), 1)
            shares = np.clip(others, _LEAST_DEAD_SHARE, _MOST_DEAD_SHARE)
        return shares, chances

    in_groups, failed = np.zeros(len(evidence), bool), {}
    shares, _ = alone(lit & ~in_groups)
    together = evidence - np.logaddexp(evidence + np.log(shares), np.log1p(-shares))
    for name, members in sorted(groups.items(), key=lambda group: -len(group[1])):
        new = members[~in_groups[members]]
        if len(new) > len(members) / 2 and together[new].sum() > min(_GROUP_LOG_ODDS, 1.2 * len(new)):
            in_groups[members] = True
            failed[name] = members
    return in_groups + alone(lit & ~in_groups)[1], failed
