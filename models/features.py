"""What the classifier sees: the channel itself, or a few power readings."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from ..support.arrays import Complexes, Floats
from ..support.errors import InputError
from ..support.probe import Probe
from ..support.settings import Settings


class _Features(Settings):
    """What the parameter server needs to know of any features."""

    @property
    def input_count(self) -> int | None:
        """The network's inputs, unless that follows from the sites' data."""
        return None

    @property
    def extra_pattern_count(self) -> int:
        """How many patterns a site's model holds beside its codebook."""
        return 0

    def misfit(self, recorded: Sequence[Probe] | None) -> str | None:
        """Why a site whose table has the `recorded` probes cannot make these features, if it cannot."""
        return None


class ChannelFeatures(_Features):
    """Re h, Im h, Re g and Im g, with each vector scaled to a mean square of 1 a part."""

    kind: Literal["channel"] = "channel"
    align_phase: bool
    """Turn h and g so that `reference_element` has phase 0. A common phase changes no pattern's gain."""
    function: str | None = Field(default=None, max_length=256)
    """The name of the user's function that makes the features instead. It is a label, and is never loaded."""

    def make(self, h: Complexes, g: Complexes, reference_element: int) -> Floats:
        """Features (n, 4Q) of channels (n, Q)."""
        if self.function:
            raise InputError(
                f"this model's features come from your own function {self.function!r}; call that"
            )
        parts = []
        for channel in (h, g):
            unit = channel / np.abs(channel).max(axis=1, keepdims=True)  # Squares of tiny gains underflow.
            scale = np.sqrt(2 / np.mean(unit.real**2 + unit.imag**2, axis=1))
            if self.align_phase:
                scale = scale * np.exp(-1j * np.angle(unit[:, reference_element]))
            unit *= scale[:, None]
            parts += [unit.real, unit.imag]
        return np.concatenate(parts, axis=1, dtype=np.float32)


class ProbeFeatures(_Features):
    """One feature for each probe, from how far its reading lies below the strongest probe's."""

    kind: Literal["probes"] = "probes"
    probes: tuple[Probe, ...] = Field(min_length=1)
    checks: int = Field(ge=0)
    """How many of the classifier's best guesses are read before one is kept."""
    floor_db: float = Field(gt=0, le=100)
    scale: float = Field(gt=0)
    offset: float

    @property
    def input_count(self) -> int:
        return len(self.probes)

    @property
    def extra_pattern_count(self) -> int:
        return len(self.probes)

    def misfit(self, recorded: Sequence[Probe] | None) -> str | None:
        for number, probe in enumerate(self.probes, start=1):
            if recorded is not None and probe.pattern is None and probe not in recorded:
                return f"its table lacks the fleet's probe {number}; record it with the fleet's probes"
        return None

    def of_drop(self, drop_db: Floats) -> Floats:
        """scale·(amplitude − offset), where the strongest probe has amplitude 1. A board tabulates this."""
        amplitude = 10 ** (np.minimum(drop_db, self.floor_db) / -20)
        return np.asarray(self.scale * (amplitude - self.offset), np.float32)

    def make(self, readings_dbm: Floats) -> Floats:
        """Features (n, P) of probe readings (n, P). A gain common to all readings cancels."""
        return self.of_drop(readings_dbm.max(axis=1, keepdims=True) - readings_dbm)


class GivenFeatures(_Features):
    """The user's own features, used as they are."""

    kind: Literal["features"] = "features"


type Features = Annotated[ChannelFeatures | ProbeFeatures | GivenFeatures, Field(discriminator="kind")]
