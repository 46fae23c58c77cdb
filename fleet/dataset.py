"""`dataset`: a site's test samples, for checking a model with other tools."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..controller.channel_data import SimulatedData
from ..controller.controller import open_data
from ..data.array_files import check_archive_name, holds_arrays, write_arrays
from ..models.features import AdaptiveFeatures
from ..radio.channel import Channels
from ..support.errors import InputError
from ..support.files import check_output
from .feature_choice import planned_features
from .scenario import Scenario


def site_dataset(scenario: Scenario, name: str) -> dict[str, NDArray[Any]]:
    """The samples on which `run` tests the site, by the names that docs/files.md gives them."""
    site = scenario.site_named(name)
    data = open_data(site)
    samples = data.samples(features := planned_features(scenario), "test")
    arrays: dict[str, NDArray[Any] | None] = {"format": np.array(1), "features": samples.features}
    arrays |= {"labels": samples.labels, "probes_dbm": samples.probes_dbm}
    if samples.probes_dbm is not None:
        arrays["readings_dbm"] = samples.readings_dbm
    if isinstance(features, AdaptiveFeatures):  # What the network is first asked.
        opening_dbm = np.hstack(samples.sweeps)[:, features.opening]
        arrays["features"] = features.inputs(
            np.broadcast_to(features.opening, opening_dbm.shape), opening_dbm
        )
    if isinstance(data, SimulatedData):
        pieces = list(data.channels("test"))
        h, g = (np.concatenate([getattr(piece, side) for piece in pieces], dtype=complex) for side in "hg")
        direct = (
            None if pieces[0].direct is None else np.hstack([np.asarray(piece.direct) for piece in pieces])
        )
        reflection = data.link.reflection(site.codebook.patterns)
        gain = np.abs(Channels(h, g, direct).fields(reflection)) ** 2
        power_mw = gain * 10 ** (site.radio.transmit_power_dbm / 10)
        arrays |= {"h": h, "g": g, "direct": direct, "reflection": reflection, "power": power_mw}
    elif samples.true_dbm is not None:
        arrays["power"] = 10 ** (samples.true_dbm / 10)
    return {key: array for key, array in arrays.items() if array is not None}


def write_dataset(scenario: Scenario, name: str, out: Path) -> int:
    """Save `site_dataset` in the format of the name's ending, and return the number of samples."""
    if any(out.resolve() == file.resolve() for site in scenario.site for file in site.input_files):
        raise InputError(f"{out} is a site's own data; give another --out")
    check_archive_name(out)
    check_output(out, "a file from `dataset`", lambda: holds_arrays(out, "format", "features", "labels"))
    arrays = site_dataset(scenario, name)
    write_arrays(out, arrays)
    return len(arrays["features"])
