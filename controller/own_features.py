"""The user's own features of a channel, which a scenario names as `observation.features`."""

import numpy as np

from ..radio.channel import Channels
from ..radio.panel import Panel
from ..support.array_files import check_numbers
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.user_code import blamed_on, load_callable, short_reference


class OwnFeatures:
    """Calls the user's function, and checks what it returns."""

    def __init__(self, reference: str, panel: Panel) -> None:
        self._reference = reference
        self._function = load_callable(reference)
        self._panel = panel
        self._count: int | None = None

    def make(self, channels: Channels) -> Floats:
        """Features (n, F) of n channels."""
        name, rows = short_reference(self._reference), len(channels.h)
        with blamed_on(self._reference):
            # The function gets copies: the same channels go on to give each pattern's power.
            features = np.asarray(self._function(channels.h.copy(), channels.g.copy(), self._panel))
        if (
            features.ndim != 2
            or len(features) != rows
            or not features.size
            or features.dtype.kind not in "biuf"
        ):
            raise InputError(
                f"{name} must return real numbers, a row for each of {rows:,} samples, "
                f"not {features.dtype} {features.shape}"
            )
        self._count = self._count or features.shape[1]
        if features.shape[1] != self._count:
            raise InputError(f"{name} returned {self._count} features a sample, and then {features.shape[1]}")
        return check_numbers(features.astype(np.float32), f"the result of {name}")
