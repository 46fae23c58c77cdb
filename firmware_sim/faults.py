"""The ways in which an emulated line misbehaves."""

from collections.abc import Iterable
from typing import Annotated, Self

from pydantic import Field

from ..support.errors import InputError
from ..support.settings import Settings

Chance = Annotated[float, Field(ge=0, le=1)]


class Faults(Settings):
    """Each fault's chance for one line of text. The first four strike in both directions."""

    drop: Chance = 0.0
    """The whole line is lost."""
    cut: Chance = 0.0
    """Its end is lost."""
    garble: Chance = 0.0
    """One bit flips, which often turns a hex digit into another."""
    late: Chance = 0.0
    """It comes `late_s` late, and holds up what follows."""
    reset: Chance = 0.0
    """The board restarts instead of taking the command."""
    unplug: Chance = 0.0
    """The port vanishes for `unplug_s`, and the board restarts."""
    late_s: float = Field(default=0.3, ge=0, le=60)
    """How late a late line comes."""
    unplug_s: float = Field(default=1.0, ge=0, le=3600)
    """How long the port stays away."""
    seed: int = 0
    """Picks the random sequence."""

    @classmethod
    def from_options(cls, options: Iterable[str]) -> Self:
        """From options such as `drop=0.01` or `drop=0.01,late=0.02`."""
        return cls.parse(dict(named_values(options, "--fault", "drop=0.01")), "--fault")


def named_values(options: Iterable[str], flag: str, example: str) -> list[tuple[str, str]]:
    pairs = [pair.partition("=") for option in options for pair in option.split(",")]
    for name, equals, _ in pairs:
        if not equals:
            raise InputError(f"{flag} {name}: write it as NAME=VALUE, such as {example}")
    return [(name.strip(), value.strip()) for name, _, value in pairs]
