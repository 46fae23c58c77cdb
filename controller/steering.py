"""One decision on a surface and a meter, by any strategy or by a site's model."""

import math
from dataclasses import dataclass, field

from ..hil.readings import BenchReceiver, Meter, Surface
from ..steering.model_choice import Model, model_strategy
from ..steering.runner import run_strategy
from ..steering.strategy import NOTHING, Patterns, Reading, Strategy
from ..support.arrays import States
from ..support.errors import InputError


@dataclass(frozen=True)
class Decision:
    """The pattern that was left set, and how many readings that took."""

    pattern: int | None
    """Its index in the codebook, if it came from there."""
    power_dbm: float
    """Its last reading; NaN if it was never read."""
    readings: int
    states: States = field(compare=False, repr=False)


def choose(strategy: Strategy, surface: Surface, meter: Meter) -> Decision:
    """Find the best pattern for where the receiver now is, and leave it set."""
    receiver = BenchReceiver(surface, meter, strategy.site.patterns)
    read_dbm: dict[int, float] = {}

    def remember(patterns: Patterns, reading: Reading) -> None:
        keys = (hash(states.tobytes()) for states in receiver.states(patterns))
        read_dbm.update(zip(keys, reading.power_dbm[patterns.rows != NOTHING].tolist(), strict=True))

    steered = run_strategy(strategy, receiver, remember)
    surface.set_pattern(states := receiver.states(steered.choice)[0])
    pattern = int(steered.choice.rows[0]) if steered.choice.states is None else None
    return Decision(pattern, read_dbm.get(hash(states.tobytes()), math.nan), int(steered.readings[0]), states)


def steer(model: Model, surface: Surface, meter: Meter) -> Decision:
    """`choose` by a site's own model."""
    strategy = model_strategy(model)
    if strategy.site.patterns is None:
        raise InputError(
            "this model carries no patterns; use sites/NAME.onnx of a site with a surface or patterns"
        )
    return choose(strategy, surface, meter)
