"""A probe, as surfaces, messages and model files all know it."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, model_validator

from .settings import Settings

MAX_BEAMS = 128


class Probe(Settings):
    """A pattern that is read before the classifier runs: a sum of codebook beams, each with a phase.

    Every site makes its own pattern from it. A probe of one beam is that codebook pattern itself.
    """

    beams: tuple[NonNegativeInt, ...] = Field(min_length=1, max_length=MAX_BEAMS)
    phases_deg: tuple[Annotated[int, Field(ge=0, lt=360)], ...]

    @model_validator(mode="after")
    def _check_lengths(self) -> Self:
        if len(self.beams) != len(self.phases_deg):
            raise ValueError("a probe needs one phase for each beam")
        return self

    @classmethod
    def single(cls, pattern: int) -> Self:
        """The probe that is the codebook pattern of this index."""
        return cls(beams=(pattern,), phases_deg=(0,))

    @property
    def pattern(self) -> int | None:
        """The codebook pattern that this probe is, if it is one."""
        return self.beams[0] if len(self.beams) == 1 else None
