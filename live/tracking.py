"""A site's tracker, from all that its controller knows: the drawing, its own sweeps, and its model."""

from dataclasses import replace

import numpy as np

from ..controller.controller import open_data
from ..controller.data_settings import source_of
from ..controller.settings import Site
from ..models.card import SitePatterns
from ..steering.model_choice import Model, model_strategy
from ..steering.strategy import SiteKnowledge
from ..steering.tracker import Tracker
from ..support.arrays import Floats
from ..support.errors import InputError
from ..support.probe import Probe
from .outer_beams import with_outer_beams


def site_tracker(
    site: Site, model: Model | None = None, sweeps_dbm: Floats | None = None, *, wide: bool = False
) -> Tracker:
    """`model` does its searches. `sweeps_dbm` (n, C) stand in for the training part of the site's `data`.

    With no drawing they join it: a few new sweeps cover too few places to find the receiver by.
    With `wide` it also has beams past the codebook's edges.
    """
    known = site_knowledge(site)
    if sweeps_dbm is not None:
        if known.drawing is None and known.sweeps_dbm is not None:
            sweeps_dbm = np.vstack([known.sweeps_dbm, sweeps_dbm])
        known = replace(known, sweeps_dbm=sweeps_dbm)
    steered = with_outer_beams(known) if wide else known
    if model is None or not known.any_pattern:
        return Tracker(steered)
    codebook, own = model.card.codebook, known.patterns
    if codebook is None or own is None or not np.array_equal(codebook, own[: known.pattern_count]):
        raise InputError(
            f"the model does not carry the patterns of site {site.name}; use sites/{site.name}.onnx of a run "
            "with the same surface, transmitter and codebook"
        )
    return Tracker(steered, model_strategy(model))


def site_knowledge(site: Site) -> SiteKnowledge:
    """The site's drawing, and the sweeps that it trains on if it has any yet."""
    settings, listed, sweeps_dbm = site.settings, None, None
    files = settings.data_files
    if files and (settings.surface is None or all(file.exists() for file in files)):
        if settings.source == "features":
            raise InputError(f"site {site.name} has ready-made features, from which no link can be held")
        data, features = (
            open_data(site),
            site.observation.probe_features((Probe.single(0), Probe.single(1)), 0),
        )
        sweeps_dbm, listed = data.samples(features, "train").readings_dbm, data.patterns(features)
        assert sweeps_dbm is not None
        count = sweeps_dbm.shape[1]
        listed = listed and SitePatterns.of(
            listed.rows, listed.columns, listed.state_count, listed.states[:count]
        )
    else:
        panel, count = site.panel, len(site.codebook.patterns)
        listed = SitePatterns.of(panel.rows, panel.columns, len(panel.states), site.codebook.patterns)
    replay = settings.motion and settings.motion.replay
    return replace(
        site.knowledge(count, listed),
        sweeps_dbm=sweeps_dbm,
        any_pattern=not (replay and source_of(replay) == "table"),
    )
