"""A site's patterns as pictures: one pattern's states, and a few beams against the receiver's azimuth."""

from itertools import groupby

import numpy as np

from ..models.card import ModelCard
from ..radio.codebook import Drawing
from ..support.arrays import States
from .charts import Chart, Line
from .pages import Figure, Pattern

_BEAMS_SHOWN = 4
_AZIMUTHS_DEG = np.linspace(-80, 80, 321)
_FLOOR_DB = -30.0


def beam_figures(site: Drawing | None, card: ModelCard) -> list[Figure]:
    """The figures of the patterns in the site's model, as far as its surface is known."""
    if card.patterns is None or card.codebook is None:
        return []
    shown, elevation_deg = _spread_beams(site, card)
    names = [f"pattern {card.pattern_names[index]}" for index in shown]
    if card.directions_deg:
        names = [f"{name}, {card.directions_deg[i][0]:.0f}°" for name, i in zip(names, shown, strict=True)]
    rows, columns, state_count = card.patterns.rows, card.patterns.columns, card.patterns.state_count
    grid = card.codebook[shown[0]].reshape(rows, columns)
    title = f"States of {names[0]} (0 is lightest)"
    figures: list[Figure] = [Pattern(title, rows, columns, _fills(grid, state_count))]

    # A controller on another host may have described another surface than the server's scenario does.
    if site and (site.panel.elements, len(site.panel.states)) == (grid.size, state_count):
        gains_db = _gains_db(site, card.codebook[shown], elevation_deg)
        lines = [Line(name, _AZIMUTHS_DEG.tolist(), gain) for name, gain in zip(names, gains_db, strict=True)]
        title = f"Simulated beams at elevation {elevation_deg:.0f}°"
        figures.append(Chart(title, "Receiver azimuth, °", "dB from a perfect surface", lines))
    return figures


def _spread_beams(site: Drawing | None, card: ModelCard) -> tuple[list[int], float]:
    """A few patterns from across the codebook's row that is nearest to the receivers, and its elevation."""
    elevation_deg = sum(site.radio.receiver_elevation_deg) / 2 if site else 0.0
    row = np.arange(len(card.pattern_names))
    if card.directions_deg:
        elevations_deg = np.array(card.directions_deg)[:, 1]
        elevation_deg = float(elevations_deg[np.abs(elevations_deg - elevation_deg).argmin()])
        row = row[elevations_deg == elevation_deg]
    spread = row[np.linspace(0, len(row) - 1, _BEAMS_SHOWN).round().astype(int)]
    return sorted(set(spread.tolist())), elevation_deg


def _gains_db(site: Drawing, patterns: States, elevation_deg: float) -> list[list[float]]:
    """Each pattern's line-of-sight gain, relative to a lossless surface with every element in phase."""
    distance_m = site.grid.focus_m or sum(site.radio.receiver_distance_m) / 2
    receivers = np.stack(np.broadcast_arrays(_AZIMUTHS_DEG, elevation_deg, distance_m), axis=1)
    sight = site.line_of_sight(receivers)
    perfect = np.maximum(np.abs(sight.h * sight.g).sum(axis=1), 1e-35)
    amplitudes = np.abs(sight.fields(site.panel.states[patterns])).T / perfect
    gains_db: list[list[float]] = (20 * np.log10(np.maximum(amplitudes, 10 ** (_FLOOR_DB / 20)))).tolist()
    return gains_db


def _fills(grid: States, state_count: int) -> list[tuple[str, str]]:
    outlines: dict[int, list[str]] = {}
    for row, states in enumerate(grid.tolist()):
        column = 0
        for state, run in groupby(states):
            length = len(list(run))
            outlines.setdefault(state, []).append(f"M{column},{row}h{length}v1h-{length}z")
            column += length
    return [
        (f"hsl(202 70% {88 - 66 * state / (state_count - 1):.0f}%)", "".join(parts))
        for state, parts in sorted(outlines.items())
    ]
