"""A model's metadata: what a controller or a board needs, beside the weights, to use it."""

import base64
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from ..support.arrays import States
from ..support.errors import InputError
from ..support.settings import Settings, describe_problems
from .features import AdaptiveFeatures, Features, ReadingFeatures
from .mounting import Mounting

METADATA_KEY = "risfleet"


@lru_cache(maxsize=4)
def _decoded(text: str) -> bytes:
    """Every decision asks for the patterns, which on a large surface take longer to decode than to use."""
    return base64.b64decode(text)


class SitePatterns(Settings):
    """One surface's patterns: the codebook's, then one for each probe."""

    rows: int = Field(ge=1)
    columns: int = Field(ge=1)
    state_count: int = Field(ge=2, le=256)
    states_base64: str
    """One byte for each element, row by row, pattern after pattern."""
    mounting: tuple[Mounting, ...] | None = None

    @classmethod
    def of(cls, rows: int, columns: int, state_count: int, patterns: States) -> Self:
        """From states (C + P, Q)."""
        text = base64.b64encode(patterns.tobytes()).decode()
        return cls(rows=rows, columns=columns, state_count=state_count, states_base64=text)

    @property
    def states(self) -> States:
        """(C + P, Q)"""
        return np.frombuffer(_decoded(self.states_base64), np.uint8).reshape(-1, self.rows * self.columns)

    @model_validator(mode="after")
    def _check_states(self) -> Self:
        if self.states.max(initial=0) >= self.state_count:
            raise ValueError(f"a pattern uses a state past the surface's {self.state_count}")
        return self


class ActivationRanges(Settings):
    """The least and greatest value on training data of each feature, then of each hidden unit."""

    low: tuple[float, ...]
    high: tuple[float, ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.low) != len(self.high):
            raise ValueError("low and high differ in length")
        return self

    @classmethod
    def spanning(cls, ranges: Sequence[Self]) -> Self:
        """The least ranges that hold all of `ranges`."""
        low, high = np.min([r.low for r in ranges], axis=0), np.max([r.high for r in ranges], axis=0)
        return cls(low=low.tolist(), high=high.tolist())


class ModelCard(Settings):
    """Stored as JSON under the ONNX metadata key `risfleet`."""

    format: Literal[1] = 1
    features: Features
    pattern_names: tuple[str, ...]
    """One for each pattern of the codebook."""
    directions_deg: tuple[tuple[float, float], ...] | None = None
    """The azimuth and elevation of each pattern, where the codebook is a grid of beams."""
    ranges: ActivationRanges | None = None
    site: str | None = None
    patterns: SitePatterns | None = None

    @model_validator(mode="after")
    def _check_counts(self) -> Self:
        classes = len(self.pattern_names)
        probes = self.features.probes if isinstance(self.features, ReadingFeatures) else ()
        if isinstance(self.features, AdaptiveFeatures) and self.features.pattern_count != classes:
            raise ValueError(f"its features are for {self.features.pattern_count} patterns, not {classes}")
        if any(max(probe.beams) >= classes for probe in probes):
            raise ValueError(f"a probe uses a beam past the codebook's {classes}")
        if self.patterns and len(self.patterns.states) != classes + len(probes):
            raise ValueError(f"expected {classes + len(probes)} patterns, for the codebook and the probes")
        return self

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], source: str) -> Self | None:
        """The card among an ONNX file's metadata, or None if another program made the file."""
        if METADATA_KEY not in metadata:
            return None
        try:
            return cls.model_validate_json(metadata[METADATA_KEY])
        except ValidationError as error:
            problems = describe_problems(error)
            raise InputError(
                f"{source}: its metadata is damaged or from a newer risfleet: {problems}"
            ) from error

    @property
    def metadata(self) -> dict[str, str]:
        """The card as an ONNX file holds it."""
        return {METADATA_KEY: self.model_dump_json(exclude_none=True)}

    @property
    def codebook(self) -> States | None:
        """(C, Q), in a site's model."""
        return self.patterns.states[: len(self.pattern_names)] if self.patterns else None

    @property
    def probe_patterns(self) -> States | None:
        """(P, Q), in a site's model."""
        return self.patterns.states[len(self.pattern_names) :] if self.patterns else None
