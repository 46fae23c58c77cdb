"""The user's own channel model, which a scenario names as `radio.channel`."""

from collections.abc import Callable

import numpy as np

from ..support.array_files import check_numbers
from ..support.arrays import Complexes, Floats
from ..support.errors import InputError
from ..support.user_code import blamed_on, load_callable, short_reference
from .channel import Channels
from .panel import Panel
from .settings import RadioSettings


def own_channel(
    reference: str,
) -> Callable[[RadioSettings, Panel, float, Floats, np.random.Generator], Channels]:
    """The user's function, which is called like `draw_channels`, with its results checked."""
    draw, name = load_callable(reference), short_reference(reference)

    def checked(values: Complexes, part: str, *shape: int) -> Complexes:
        if np.shape(values) != shape:
            raise InputError(f"{name} must give {part} the shape {shape}, not {np.shape(values)}")
        return check_numbers(np.asarray(values, np.complex64), f"{name}: {part}")

    def draw_checked(
        radio: RadioSettings, panel: Panel, azimuth_deg: float, receivers: Floats, rng: np.random.Generator
    ) -> Channels:
        with blamed_on(reference):
            drawn, count = draw(radio, panel, azimuth_deg, receivers, rng), len(receivers)
            if not isinstance(drawn, Channels):
                raise InputError(f"{name} must return risfleet.radio.channel.Channels(h, g)")
            return Channels(
                checked(drawn.h, "h", count, panel.elements),
                checked(drawn.g, "g", count, panel.elements),
                None if drawn.direct is None else checked(drawn.direct, "direct", count),
            )

    return draw_checked
