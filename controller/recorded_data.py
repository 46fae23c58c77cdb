"""Samples from the sweeps that a site recorded while it steered. Older data describe a room that is gone."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..hil.sweep_log import patterns_beside
from ..ps.messages import Description
from ..radio.channel import Channels
from ..radio.panel import phasor
from ..radio.room_settings import RoomSettings
from ..radio.settings import ImpairmentSettings
from ..steering.directions import Directions
from ..support.arrays import Complexes
from ..support.errors import InputError
from ..support.files import read_text, write_atomically
from .channel_data import SimulatedData
from .controller import open_data
from .samples import Part, SiteData
from .settings import Site

_MAX_FILE_BYTES = 500_000_000
_OWN_SHARE = 0.2
_TEST_SAMPLES = 200
_FIT_STEPS = 8
_READING_ERROR = 0.05
"""A reading's squared error, against what the room may add to the drawing's field."""


def write_recorded(path: Path, names: Sequence[str], sweeps: Sequence[Mapping[int, float]]) -> None:
    """A long table, in which a position need not have every pattern. `names` are the patterns'."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["position", "pattern", "power_dbm"])
    for position, sweep in enumerate(sweeps, 1):
        writer.writerows((position, names[pattern], f"{sweep[pattern]:.2f}") for pattern in sorted(sweep))
    write_atomically(path, text.getvalue().encode())


def current_data(site: Site, recorded: Path) -> SiteData:
    """The sweeps in `recorded`, if it exists; or else the site's own data; or else its drawing."""
    settings = site.settings
    if recorded.exists() and settings.surface:
        return RecordedData(site, _read_recorded(recorded, site.codebook.names))
    if recorded.exists():
        beside = [path for path in map(patterns_beside, settings.data_files) if path.is_file()]
        changes = {"data": recorded, "layout": "long", "columns": None}
        changes["patterns"] = next(iter(beside), settings.patterns)
        return open_data(replace(site, settings=settings.model_copy(update=changes)))
    if settings.surface and settings.board and not any(path.exists() for path in settings.data_files):
        return SimulatedData(_as_drawn(site))
    return open_data(site)


def _read_recorded(path: Path, names: Sequence[str]) -> list[dict[int, float]]:
    sweeps: dict[str, dict[int, float]] = {}
    index = {name: at for at, name in enumerate(names)}
    try:
        for position, name, power_dbm in list(csv.reader(io.StringIO(read_text(path, _MAX_FILE_BYTES))))[1:]:
            sweeps.setdefault(position, {})[index[name]] = float(power_dbm)
    except (KeyError, ValueError) as error:
        raise InputError(f"{path}: damaged, or for another codebook ({error}); delete it") from error
    if len(sweeps) < 2:
        raise InputError(f"{path}: needs at least two sweeps; delete it")
    return list(sweeps.values())


def _as_drawn(site: Site) -> Site:
    """The site in rooms of every kind, with nothing of the truth that a simulation holds."""
    room = RoomSettings.model_validate({"like": "varied", "shadow_share": 0.0})
    changes = {"data": None, "impairments": ImpairmentSettings(), "room": room}
    radio = site.radio.model_copy(update={"channel": None})
    drawn = replace(site, settings=site.settings.model_copy(update=changes), radio=radio)
    vars(drawn)["codebook"] = site.codebook  # It may have come from a file beside the data.
    return drawn


class RecordedData(SimulatedData):
    """Each sweep becomes the channel nearest the drawing's that gives its readings.

    Half of them are held out, and are the only test samples. The others are mixed with simulated ones.
    """

    def __init__(self, site: Site, sweeps: Sequence[Mapping[int, float]]) -> None:
        super().__init__(drawn := _as_drawn(site))
        directions = Directions.covering(drawn.drawing, 6, 4000)
        cascades = np.array([_fitted(drawn, directions, sweep) for sweep in sweeps], np.complex64)
        self._own = {"train": cascades[: len(sweeps) // 2], "test": cascades[len(sweeps) // 2 :]}
        self._simulated = self._counts["train"]
        wanted = {"train": _OWN_SHARE * self._simulated, "test": _TEST_SAMPLES}
        # A repeat is read with other noise.
        self._own = {
            part: np.tile(own, (-int(-wanted[part] // len(own)), 1)) for part, own in self._own.items()
        }
        self._notes = (
            f"tested on {len(sweeps) - len(sweeps) // 2} of {len(sweeps)} sweeps recorded in service",
        )

    @property
    def description(self) -> Description:
        counts = {
            "train_samples": self._simulated + len(self._own["train"]),
            "test_samples": len(self._own["test"]),
        }
        return super().description.model_copy(update=counts)

    def channels(self, part: Part) -> Iterator[Channels]:
        if part == "train":
            yield from super().channels(part)
        yield Channels(self._own[part], np.ones_like(self._own[part]))


def _fitted(site: Site, directions: Directions, sweep: Mapping[int, float]) -> Complexes:
    """The cascade (Q,), at the drawing's scale. Phases come from the best line of sight, and are refined."""
    patterns, powers_dbm = site.codebook.patterns[list(sweep)], np.array(list(sweep.values()))
    amplitudes = 10 ** ((powers_dbm - powers_dbm.max()) / 20)
    predicted = np.abs(directions.fields(patterns))
    place = (amplitudes @ predicted / np.linalg.norm(predicted, axis=0)).argmax()
    sight = site.drawing.line_of_sight(directions.receivers[place][None])
    cascade, reflection = (sight.g.conj() * sight.h)[0], site.panel.states[patterns]
    drawn = reflection @ cascade
    amplitudes *= np.abs(drawn) @ np.abs(drawn) / (amplitudes @ np.abs(drawn))
    overlaps = reflection @ reflection.conj().T
    ridge = _READING_ERROR * np.mean(overlaps.diagonal().real) * np.eye(len(patterns))
    correction = reflection.conj().T @ np.linalg.inv(overlaps + ridge)
    fitted = cascade
    for _ in range(_FIT_STEPS):
        fitted = cascade + correction @ (amplitudes * phasor(np.angle(reflection @ fitted)) - drawn)
    return np.asarray(fitted)
