"""The ways to name a pattern for a board, and to show one."""

import dataclasses
import re
from pathlib import Path

import numpy as np

from ..data.cells import folded, label
from ..radio.codebook import steering_beams
from ..radio.panel import Panel, ideal_states
from ..radio.pattern_files import read_patterns
from ..support.arrays import States, bits_for, states_from_hex, states_to_hex
from ..support.errors import InputError, suggestion
from .surface import BoardSurface


def written_pattern(text: str, elements: int, state_count: int) -> States | None:
    """The pattern if `text` is `off`, `on` or hex digits."""
    if text.lower() in ("off", "on"):
        return np.full(elements, 0 if text.lower() == "off" else state_count - 1, np.uint8)
    if digits := re.fullmatch(r"(?:!?0x(\w*)|([0-9a-f]+))", "".join(text.lower().split())):
        given, needed = digits[1] or digits[2] or "", -(-elements * bits_for(state_count) // 4)
        if len(given) != needed:
            raise InputError(f"the pattern has {len(given)} hex digits, but this board takes {needed}")
        return states_from_hex(given, bits_for(state_count))[:elements]
    return None


def named_pattern(surface: BoardSurface, text: str, pattern_id: str | None = None) -> States:
    """The pattern in `text`: `off`, `on`, hex digits, or a file, from which `pattern_id` picks one."""
    elements = surface.rows * surface.columns
    if (states := written_pattern(text, elements, surface.state_count)) is not None:
        return states
    patterns = read_patterns(Path(text), elements, surface.state_count).patterns
    if pattern_id is None:
        if len(patterns) > 1:
            raise InputError(f"{text}: holds {len(patterns):,} patterns; pick one with --id")
        return next(iter(patterns.values()))
    name = folded(pattern_id) if folded(pattern_id) in patterns else label(pattern_id)
    if name not in patterns:
        raise InputError(f"{text}: no pattern {pattern_id!r}; {suggestion(pattern_id, patterns):.200}")
    return patterns[name]


def mounted_panel(
    surface: BoardSurface, frequency_hz: float, pitch_mm: tuple[float, float] | None = None
) -> Panel:
    """The surface's geometry: as its driver knows it, or ideal states `pitch_mm` apart across and down."""
    if pitch_mm is not None:
        across_m, down_m = pitch_mm[0] / 1e3, pitch_mm[1] / 1e3
        states = ideal_states(bits_for(surface.state_count))
        return Panel(surface.rows, surface.columns, across_m, down_m, frequency_hz, states)
    board = surface.boards[0]
    if (panel := board.panel(frequency_hz)) is None:
        raise InputError(f"the driver does not know the pitch of {board.info.name}; give --pitch-mm")
    if surface.settings.sideways:
        panel = dataclasses.replace(
            panel, pitch_across_m=panel.pitch_down_m, pitch_down_m=panel.pitch_across_m
        )
    return dataclasses.replace(panel, rows=surface.rows, columns=surface.columns)


def steered_pattern(
    panel: Panel, receiver_deg: tuple[float, float], transmitter_deg: tuple[float, float] = (0.0, 0.0)
) -> States:
    """The pattern that sends a far transmitter's wave to a far receiver. Both are (azimuth, elevation)."""
    if not all(abs(angle_deg) <= 90 for angle_deg in (*receiver_deg, *transmitter_deg)):
        raise InputError("angles are measured from broadside, so they lie between -90 and 90 degrees")
    pattern: States = panel.nearest_states(steering_beams(panel, [receiver_deg], transmitter_deg))[0]
    return pattern


def as_hex(states: States, state_count: int) -> str:
    """A pattern (Q,) as `board set` takes it."""
    return "0x" + states_to_hex(states, bits_for(state_count))


def picture(states: States, columns: int, state_count: int) -> str:
    """A pattern as text, seen from the front: `#` and `.` for one bit, otherwise each state in hex."""
    width = len(f"{state_count - 1:x}")
    symbols = [".", "#"] if state_count == 2 else [f"{state:{width}x}" for state in range(state_count)]
    return "\n".join(" ".join(symbols[state] for state in row) for row in states.reshape(-1, columns))
