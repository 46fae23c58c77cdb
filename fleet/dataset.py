"""`dataset`: a site's test samples, for checking a model with other tools."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..controller.channel_data import SimulatedData
from ..controller.controller import open_data
from ..controller.settings import Site
from ..data.array_files import MAX_ARRAY_FILE_BYTES, check_archive_name, holds_arrays, write_arrays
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
    # First, since they may be too large.
    channel_arrays = _channel_arrays(site, data) if isinstance(data, SimulatedData) else None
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
    if channel_arrays:
        arrays |= channel_arrays
    elif samples.true_dbm is not None:
        arrays["power"] = 10 ** (samples.true_dbm / 10)
    return {key: array for key, array in arrays.items() if array is not None}


def _channel_arrays(site: Site, data: SimulatedData) -> dict[str, NDArray[Any]]:
    """The test channels, and the power through them, in double precision."""
    reflection, count = data.link.reflection(site.codebook.patterns), data.description.test_samples
    pieces = []
    for drawn in data.channels("test"):
        channels = Channels(drawn.h.astype(complex), drawn.g.astype(complex), drawn.direct)
        needed = count * (channels.h[0].nbytes + channels.g[0].nbytes)
        if channels.h.ndim > 2 and needed > MAX_ARRAY_FILE_BYTES:
            raise InputError(
                f"the test channels of site {site.name} would take {needed / 1e9:,.1f} GB, and the limit is "
                f"{MAX_ARRAY_FILE_BYTES / 1e9:.0f}; use fewer test samples, subcarriers or antennas"
            )
        power_mw = np.abs(channels.fields(reflection)) ** 2 * 10 ** (site.radio.transmit_power_dbm / 10)
        pieces.append({"h": channels.h, "g": channels.g, "direct": channels.direct, "power": power_mw})
    names = [name for name, array in pieces[0].items() if array is not None]
    joined = {name: np.concatenate([np.asarray(piece[name]) for piece in pieces]) for name in names}
    return joined | {"reflection": reflection}


def write_dataset(scenario: Scenario, name: str, out: Path) -> int:
    """Save `site_dataset` in the format of the name's ending, and return the number of samples."""
    if any(out.resolve() == file.resolve() for site in scenario.site for file in site.input_files):
        raise InputError(f"{out} is a site's own data; give another --out")
    check_archive_name(out)
    check_output(out, "a file from `dataset`", lambda: holds_arrays(out, "format", "features", "labels"))
    arrays = site_dataset(scenario, name)
    write_arrays(out, arrays)
    return len(arrays["features"])
