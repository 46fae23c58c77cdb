"""How the field at one receiver depends on the pattern, and the pattern that makes it strongest."""

from dataclasses import dataclass

import numpy as np

from ..support.arrays import Complexes, Floats, States
from .panel import Panel, phasor

_PHASES_TRIED = 180


def swings(panel: Panel) -> Complexes:
    """Each state's reflection less the mean of all: the part that switching changes."""
    return np.asarray(panel.states - panel.states.mean())


@dataclass(frozen=True, eq=False)
class Response:
    """The field is c₀ + Σ c_q·s_q, in √mW, with s_q the swing of element q's state.

    Power readings give it only up to one common phase.
    """

    constant: complex
    """c₀: the direct path, and whatever else no pattern changes."""
    elements: Complexes
    """c_q, (Q,)"""

    def fields(self, panel: Panel, patterns: States) -> Complexes:
        return np.asarray(swings(panel)[patterns] @ self.elements + self.constant)

    def conjugate(self, panel: Panel) -> Response:
        """With two states this gives the very same powers, so no reading tells the two apart."""
        swing = swings(panel)[0]
        return Response(self.constant.conjugate() * complex(swing / swing.conjugate()), self.elements.conj())

    def aligned(self, panel: Panel, phases_rad: Floats) -> States:
        """For each of `phases_rad` (n,), the pattern whose field reaches furthest in that phase: (n, Q)."""
        turned = np.multiply.outer(phasor(-phases_rad), self.elements).astype(np.complex64)
        best, reach = np.zeros(turned.shape, np.uint8), np.full(turned.shape, -np.inf, np.float32)
        for state, swing in enumerate(swings(panel).astype(np.complex64)):
            further = (offered := (turned * swing).real) > reach
            best[further], reach = state, np.maximum(offered, reach)
        return best

    def best_pattern(self, panel: Panel) -> States:
        """The strongest of all patterns. It is the aligned one for its own phase, so phases are searched."""
        candidates = self.aligned(panel, np.linspace(0, 2 * np.pi, _PHASES_TRIED, endpoint=False))
        return np.asarray(candidates[np.abs(self.fields(panel, candidates)).argmax()])
