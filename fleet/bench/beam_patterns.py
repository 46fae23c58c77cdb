"""A site's beams: which patterns to measure, how to tune, and what its drawing predicts for them."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ...controller.settings import Site
from ...data.cells import label, number
from ...hil.patterns import written_pattern
from ...radio.beam_cuts import Arc, Cut, simulated_cut
from ...radio.codebook import Codebook, Drawing
from ...radio.cut_tables import MeasuredBeam
from ...radio.settings import CodebookSettings
from ...reports.radio_reports import ComparedBeam
from ...support.arrays import States
from ...support.errors import InputError, suggestion
from .hardware import site_codebook

_STEERED = re.compile(r"steer ([-+.\de]+)(?: ([-+.\de]+))?")


def steered_name(text: str) -> str:
    """What the beam of `--steer AZ[,EL]` is called. The name says enough to make the pattern again."""
    angles_deg = [number(part) for part in text.split(",")]
    if len(angles_deg) > 2 or not all(angle is not None and abs(angle) <= 90 for angle in angles_deg):
        raise InputError(f"--steer {text}: give AZIMUTH or AZIMUTH,ELEVATION, from -90 to 90 degrees")
    return " ".join(["steer", *(f"{angle:g}" for angle in angles_deg)])


def site_pattern(site: Site, name: str) -> tuple[States, float]:
    """The states called `name`, and the elevation in degrees that they aim at, or else 0.

    A name is one of the codebook's, a `steered_name`, `off`, `on`, or hex digits after `0x`.
    """
    if steered := _STEERED.fullmatch(name):
        azimuth_deg, elevation_deg = (number(angle or "0") or 0.0 for angle in steered.groups())
        aim = {"azimuth_deg": (azimuth_deg,) * 2, "elevation_deg": (elevation_deg,) * 2}
        grid = CodebookSettings.parse({"azimuths": 2, "focus_m": site.grid.focus_m} | aim, name)
        beam = Codebook.steered(site.panel, grid, site.radio, site.settings.transmitter_azimuth_deg)
        return (beam.calibrated(site.calibration) if site.calibration else beam).patterns[0], elevation_deg
    if name.lower() in ("off", "on") or name.lower().startswith("0x"):
        states = written_pattern(name, site.panel.elements, len(site.panel.states))
        if states is not None:
            return states, 0.0
    names, patterns = site_codebook(site)
    if label(name) not in (names := list(map(label, names))):
        raise InputError(f"site {site.name} has no pattern {name!r}; {suggestion(name, names):.200}")
    index, directions_deg = names.index(label(name)), site.settings.surface and site.codebook.directions_deg
    return patterns[index], directions_deg[index][1] if directions_deg else 0.0


def drawn_at(site: Site, frequency_hz: float) -> Drawing:
    """The site's drawing at another frequency, which its surface must allow."""
    radio = site.radio.parse(site.radio.model_dump() | {"frequency_hz": frequency_hz}, "a beam")
    return replace(site.drawing, radio=radio, panel=site.panel_at(frequency_hz))


@dataclass(frozen=True)
class Geometry:
    """Where the receiver is during a cut, and how a positioner's angles become the surface's."""

    elevation_deg: float | None = None
    """By default that of each pattern's aim."""
    distance_m: float | None = None
    """By default the middle of the scenario's range."""
    turntable_azimuth_deg: float | None = None
    zero_deg: float = 0.0
    reverse: bool = False

    def compared(self, site: Site, beam: MeasuredBeam) -> ComparedBeam:
        step = -1 if self.reverse else 1
        cut = Cut(step * (beam.cut.angles_deg - self.zero_deg)[::step], beam.cut.power_dbm[::step])
        simulated = None
        if site.settings.surface and (site.pattern_file or not beam.is_foreign):
            states, aim_deg = site_pattern(site, beam.pattern)
            arc = Arc(
                aim_deg if self.elevation_deg is None else self.elevation_deg,
                self.distance_m or float(np.mean(site.radio.receiver_distance_m)),
                self.turntable_azimuth_deg,
            )
            drawing = drawn_at(site, beam.frequency_hz or site.radio.frequency_hz)
            simulated = simulated_cut(drawing, states, arc, (cut.angles_deg[0], cut.angles_deg[-1]))
        return ComparedBeam(replace(beam, cut=cut), simulated)


def beams_json(beams: Sequence[ComparedBeam]) -> list[dict[str, Any]]:
    return [
        {"pattern": beam.measured.pattern, "frequency_hz": beam.measured.frequency_hz, "simulated": None}
        | {source: asdict(figures) for source, figures in beam.figures.items()}
        for beam in beams
    ]
