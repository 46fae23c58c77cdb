"""What the classifier sees: the channel itself, or a few power readings."""

import math
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, model_validator

from ..support.arrays import Complexes, Floats, Indices
from ..support.errors import InputError
from ..support.probe import Probe
from ..support.settings import Settings

MAX_READINGS = 128
"""Of one search, all of which a board keeps in its RAM."""
_POWER_STEPS = 8


class _Features(Settings):
    """What the parameter server needs to know of any features."""

    kind: str

    @property
    def observation(self) -> str:
        """The `observation.kind` of the sites that can make them."""
        return self.kind

    def output_count(self, pattern_count: int) -> int:
        """The network's scores, for a codebook of `pattern_count`."""
        return pattern_count

    @property
    def input_count(self) -> int | None:
        """The network's inputs, unless that follows from the sites' data."""
        return None

    def listed_count(self, output_count: int) -> int:
        """How many patterns a site's model holds, its codebook's and its probes'."""
        return output_count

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
        """Features (n, 4Q) of channels (n, Q), or of the strongest mode of channels (n, K, M, Q)."""
        if self.function:
            raise InputError(
                f"this model's features come from your own function {self.function!r}; call that"
            )
        parts = []
        for channel in map(_strongest_mode, (h, g)):
            unit = channel / np.abs(channel).max(axis=1, keepdims=True)  # Squares of tiny gains underflow.
            scale = np.sqrt(2 / np.mean(unit.real**2 + unit.imag**2, axis=1))
            if self.align_phase:
                scale = scale * np.exp(-1j * np.angle(unit[:, reference_element]))
            unit *= scale[:, None]
            parts += [unit.real, unit.imag]
        return np.concatenate(parts, axis=1, dtype=np.float32)


def _strongest_mode(channel: Complexes) -> Complexes:
    """(n, Q): what the rows of antennas and subcarriers most share, by power iteration from the strongest."""
    if channel.ndim == 2:
        return channel
    rows = channel.reshape(len(channel), -1, channel.shape[-1])
    rows = rows / np.abs(rows).max(axis=(1, 2), keepdims=True)
    mode = rows[np.arange(len(rows)), np.linalg.norm(rows, axis=2).argmax(axis=1)]
    for _ in range(_POWER_STEPS):
        mode = np.vecmat(np.matvec(rows, mode.conj()), rows)
        mode /= np.linalg.norm(mode, axis=1, keepdims=True)
    return np.asarray(mode)


class _FromReadings(_Features):
    probes: tuple[Probe, ...]

    @property
    def observation(self) -> str:
        return "probes"

    def misfit(self, recorded: Sequence[Probe] | None) -> str | None:
        for number, probe in enumerate(self.probes, start=1):
            if recorded is not None and probe.pattern is None and probe not in recorded:
                return f"its table lacks the fleet's probe {number}; record it with the fleet's probes"
        return None

    def of_drop(self: ReadingFeatures, drop_db: Floats) -> Floats:  # type: ignore[misc]
        """scale·(amplitude − offset), where the strongest has amplitude 1. A board tabulates this."""
        amplitude = 10 ** (np.minimum(drop_db, self.floor_db) / -20)
        return np.asarray(self.scale * (amplitude - self.offset), np.float32)

    def make(self: ReadingFeatures, readings_dbm: Floats) -> Floats:  # type: ignore[misc]
        """Features (n, P) of probe readings (n, P). A gain common to all readings cancels."""
        return self.of_drop(readings_dbm.max(axis=1, keepdims=True, initial=-np.inf) - readings_dbm)


class ProbeFeatures(_FromReadings):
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

    def listed_count(self, output_count: int) -> int:
        return output_count + len(self.probes)


class AdaptiveFeatures(_FromReadings):
    """What has been read so far, for a network that is asked again after each reading.

    Inputs and scores both have a place for each row of the site's list, its C patterns and then its P probes,
    and one more. exp(score − last score) is the dB that reading that row is expected to gain.
    """

    kind: Literal["adaptive"] = "adaptive"
    pattern_count: int = Field(ge=2)
    opening: tuple[NonNegativeInt, ...] = Field(min_length=1)
    """The rows that are read before the network is first asked."""
    max_readings: int = Field(le=MAX_READINGS)
    reading_cost_db: float = Field(gt=0)
    """The search stops when no reading is expected to gain more than this."""
    floor_db: float = Field(gt=0, le=100)
    scale: float = Field(gt=0)
    offset: float

    @model_validator(mode="after")
    def _check_rows(self) -> Self:
        listed = self.input_count - 1
        if len(set(self.opening)) < len(self.opening) or max(self.opening) >= listed:
            raise ValueError(f"the opening must be different rows of the {listed} patterns and probes")
        if not len(self.opening) < self.max_readings <= listed:
            raise ValueError(f"max_readings must be from {len(self.opening) + 1} to {listed}")
        return self

    @property
    def input_count(self) -> int:
        return self.pattern_count + len(self.probes) + 1

    def output_count(self, pattern_count: int) -> int:
        return self.input_count

    def listed_count(self, output_count: int) -> int:
        return output_count - 1

    @property
    def stop_bias(self) -> float:
        """Added to the last score, it makes the highest score the one to follow."""
        return math.log(self.reading_cost_db)

    def inputs(self, rows: Indices, readings_dbm: Floats) -> Floats:
        """(n, C + P + 1) from the `rows` (n, k) that have been read; a negative one stands for none."""
        return spread_readings(rows, readings_dbm, self.pattern_count, self.input_count, self.of_drop)


def spread_readings(
    rows: Indices,
    readings: Floats,
    pattern_count: int,
    input_count: int,
    of_drop: Callable[[Floats], Floats | Indices],
) -> Floats:
    """An adaptive network's inputs, for the floats of a host or the integers of a board.

    What is unread has 0. A probe has its drop below the strongest probe. A pattern has twice its drop below
    the strongest reading, since small steps between beams matter. The last input joins the two scales: it
    has the strongest probe's drop below the strongest reading, which with no probe is endless.
    """
    is_read, is_probe, nothing = rows >= 0, rows >= pattern_count, np.float32(-1e6)
    strongest = np.where(is_read, readings, nothing).max(axis=1, keepdims=True)
    strongest_probe = np.where(is_probe, readings, nothing).max(axis=1, keepdims=True)
    drops = np.where(is_probe, strongest_probe - readings, 2 * (strongest - readings) * is_read)
    inputs = np.zeros((len(rows), input_count), np.float32)
    inputs[np.arange(len(rows))[:, None], np.where(is_read, rows, -1)] = of_drop(drops)
    inputs[:, -1:] = of_drop(strongest - strongest_probe)
    return inputs


ReadingFeatures = ProbeFeatures | AdaptiveFeatures
"""Those of a model that steers by power readings. It also serves `isinstance`."""


class GivenFeatures(_Features):
    """The user's own features, used as they are."""

    kind: Literal["features"] = "features"


type Features = Annotated[
    ChannelFeatures | ProbeFeatures | AdaptiveFeatures | GivenFeatures, Field(discriminator="kind")
]
