"""Simulated sweeps for a site that has few of its own.

The twin is the site as the scenario draws it. Only two things are learnt from the site's own sweeps: how
strong the direct path and the noise are. Both change what the probes read far more than a turned transmitter
or a few stuck elements do.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from ..models.features import AdaptiveFeatures, ReadingFeatures
from ..radio.channel import noisy_power_dbm
from ..radio.panel import phasor
from ..radio.settings import ImpairmentSettings
from ..steering.neighbours import AdaptiveNeighbours, Neighbours
from ..steering.strategy import drops_db
from ..support.arrays import Floats
from ..support.seeding import random_stream
from .channel_data import SimulatedData
from .samples import Samples
from .settings import Site

_LEAKAGES_DB: tuple[float | None, ...] = (None, *np.arange(-40, -4, 1.5).tolist())
_NOISES_DB = (-55.0, -45.0, -40.0, -35.0, -30.0, -25.0)
_SHARES = (0.02, 0.1, 0.25, 0.5, 0.75, 0.9, 0.98)
_SWEEPS_COMPARED = 200
_MAX_READINGS = 20_000_000
_MAX_ADAPTIVE_READINGS = 64_000_000
_NEIGHBOURS = 4
_CHECKS = 6


def twin_sweeps(site: Site, features: ReadingFeatures, own: Samples, count: int) -> Samples | None:
    """Up to `count` sweeps of the twin, or None if the site's own sweeps predict each other better."""
    assert own.readings_dbm is not None
    leakage_db, noise_db = _best_match(site, own.readings_dbm)
    most_readings = _MAX_ADAPTIVE_READINGS if isinstance(features, AdaptiveFeatures) else _MAX_READINGS
    count = min(count, most_readings // own.readings_dbm.shape[1])
    twin = _simulation(site, count, leakage_db, noise_db).samples(features, "train")
    twin = replace(twin, readings_dbm=twin.true_dbm)  # A simulation knows which pattern is truly best.
    few, more = own.thinned(_SWEEPS_COMPARED), own.thinned(20 * _SWEEPS_COMPARED)
    if isinstance(features, AdaptiveFeatures):
        trial = *more.thinned(_SWEEPS_COMPARED).sweeps, len(features.opening) + _CHECKS, _NEIGHBOURS
        by_twin_db = AdaptiveNeighbours(features, *twin.sweeps).loss_db(*trial)
        by_own_db = AdaptiveNeighbours(features, *more.sweeps).loss_db(*trial, others_only=True)
    else:
        by_twin_db = Neighbours(drops_db(twin.sweeps[0])).loss_db(
            features, *few.sweeps, twin.features, _NEIGHBOURS
        )
        by_own_db = Neighbours(drops_db(more.sweeps[0])).loss_db(features, *more.sweeps, None, _NEIGHBOURS)
    return twin if by_twin_db <= by_own_db or len(own.features) == 1 else None


def _simulation(site: Site, count: int, leakage_db: float | None, noise_db: float) -> SimulatedData:
    # Another name gives other random streams than those of the site's own samples.
    changes = {"name": f"{site.name}/twin", "train_samples": count, "room": None}
    settings = site.settings.model_copy(
        update=changes | {"impairments": ImpairmentSettings(leakage_db=leakage_db)}
    )
    radio = site.radio.model_copy(update={"reading_noise_db": noise_db})
    return SimulatedData(replace(site, settings=settings, radio=radio))


def _best_match(site: Site, readings_dbm: Floats) -> tuple[float | None, float]:
    """The leakage and noise at which simulated sweeps spread below their best pattern as the site's do."""
    wanted_db = _spread_db(readings_dbm)
    simulation = _simulation(site, min(_SWEEPS_COMPARED, 50_000 // readings_dbm.shape[1] + 20), None, 0.0)
    channels = next(simulation.channels("train"))
    fields = channels.fields(simulation.link.reflection(site.codebook.patterns))
    direct = simulation.link.reference_amplitude * phasor(np.linspace(0, 2 * np.pi, len(fields)))[:, None]

    def mismatch(levels: tuple[float | None, float]) -> float:
        leakage_db, noise_db = levels
        radio = site.radio.model_copy(update={"reading_noise_db": noise_db})
        leaked = fields if leakage_db is None else fields + direct * 10 ** (leakage_db / 20)
        simulated_dbm = noisy_power_dbm(radio, leaked, simulation.link.reference_amplitude, random_stream(0))
        return float(np.abs(_spread_db(simulated_dbm) - wanted_db).sum())

    return min(product(_LEAKAGES_DB, _NOISES_DB), key=mismatch)


def _spread_db(readings_dbm: Floats) -> Floats:
    ordered_db = np.sort(drops_db(readings_dbm), axis=1)
    return np.asarray(ordered_db[:, [int(share * ordered_db.shape[1]) for share in _SHARES]].mean(axis=0))
