"""Where the marks of a line chart go. templates/chart.svg draws them.

Every run ends with a report, and a plotting library would take a large share of its time and memory.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

# Okabe and Ito's colours, which most colour-blind readers tell apart. The dashes do that in grey print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#888888")
_DASHES = ("none", "7 2", "2 2", "8 2 2 2", "4 4")
MAX_LINES = len(_COLOURS)
_LEGEND_CHARACTERS = 48
_CHARACTER_WIDTH = 6.8


@dataclass(frozen=True)
class Line:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    error: Sequence[float] | None = None
    """Half the height of a shaded band."""


@dataclass(frozen=True)
class Axis:
    """Maps values to pixels. With `log`, `low` and `high` are powers of ten."""

    low: float
    high: float
    pixels: tuple[float, float]
    log: bool

    @classmethod
    def spanning(cls, values: Sequence[float], pixels: tuple[float, float], log: bool, pad: float) -> Axis:
        """An axis for `values`, with a share `pad` of their range free at either end."""
        scaled = np.log10([value for value in values if value > 0] or [1]) if log else np.array(values or [0])
        low, high = float(scaled.min()), float(scaled.max())
        margin = pad * (high - low) if high - low > 1e-6 * abs(high) else abs(high) / 10 or 1
        return cls(low - margin, high + margin, pixels, log)

    def place(self, value: float) -> float:
        """The pixel of `value`."""
        if self.log:
            value = math.log10(value) if value > 0 else self.low
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.pixels[0] + share * (self.pixels[1] - self.pixels[0]), 1)

    def ticks(self) -> list[tuple[float, str]]:
        """The pixel and the label of a few round values."""
        low, high = (10**self.low, 10**self.high) if self.log else (self.low, self.high)
        if self.log and high > 8 * low:
            powers = range(math.floor(self.low), math.ceil(self.high) + 1)
            values = [digit * 10.0**power for power in powers for digit in (1, 3)[: 1 + (len(powers) < 6)]]
        else:
            unit = 10 ** math.floor(math.log10((high - low) / 6))
            step = next(digit * unit for digit in (1, 2, 5, 10) if (high - low) / (digit * unit) <= 7)
            values = [index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)]
        slack = (high - low) * 1e-9
        return [(self.place(value), f"{value:g}") for value in values if low - slack <= value <= high + slack]


@dataclass(frozen=True)
class Stroke:
    """A line as it is drawn, with its entry in the legend."""

    label: str
    colour: str
    dashes: str
    points: list[tuple[float, float]]
    band: list[tuple[float, float]]
    legend_at: tuple[float, float]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    lines: Sequence[Line]
    log_x: bool = False
    log_y: bool = False

    kind: ClassVar = "chart"
    width: ClassVar = 360
    left: ClassVar = 54
    right: ClassVar = 344
    top: ClassVar = 28
    bottom: ClassVar = 198

    @cached_property
    def x_axis(self) -> Axis:
        values = [x for line in self.lines for x in line.x]
        return Axis.spanning(values, (self.left, self.right), self.log_x, 0.0)

    @cached_property
    def y_axis(self) -> Axis:
        values = [y for line in self.lines for y in (*line.y, *(y for _, y in _outline(line)))]
        return Axis.spanning(values, (self.bottom, self.top), self.log_y, 0.04)

    @cached_property
    def strokes(self) -> list[Stroke]:
        strokes, place_x, place_y = [], self.x_axis.place, self.y_axis.place
        left, baseline = 8.0, self.bottom + 52.0
        for index, line in enumerate(self.lines):
            label = line.label[:_LEGEND_CHARACTERS] + "…" * (len(line.label) > _LEGEND_CHARACTERS)
            entry_width = 36 + _CHARACTER_WIDTH * len(label)
            if index and left + entry_width > self.width:
                left, baseline = 8.0, baseline + 16
            points = [(place_x(x), place_y(y)) for x, y in zip(line.x, line.y, strict=True)]
            band = [(place_x(x), place_y(y)) for x, y in _outline(line)]
            colour, dashes = _COLOURS[index % len(_COLOURS)], _DASHES[index % len(_DASHES)]
            strokes.append(Stroke(label, colour, dashes, points, band, (round(left), baseline)))
            left += entry_width
        return strokes

    @property
    def height(self) -> float:
        return (self.strokes[-1].legend_at[1] if self.strokes else self.bottom + 34) + 10


def _outline(line: Line) -> list[tuple[float, float]]:
    """Along the top of the line's band, and back along its bottom."""
    if line.error is None:
        return []
    points = list(zip(line.x, line.y, line.error, strict=True))
    return [(x, y + error) for x, y, error in points] + [(x, y - error) for x, y, error in reversed(points)]
