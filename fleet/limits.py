"""Refuses a scenario that is too large, before any memory is taken."""

import os

from ..controller.settings import SiteSettings
from ..models.mlp import MAX_WEIGHTS, Mlp
from ..support.errors import InputError
from .scenario import Scenario

MAX_SITE_BYTES = 16e9
MAX_CODEBOOK_VALUES = 2**26
MAX_BATCH_VALUES = 2**29
MAX_CHANNEL_VALUES = 2**24


def check_limits(scenario: Scenario) -> None:
    """Refuse samples, weights, codebooks or batches past this module's limits."""
    training = scenario.training
    for site in scenario.site:
        elements, network = _sizes(scenario, site)
        links = scenario.radio.subcarriers * scenario.radio.antennas if site.surface else 1
        batch_size = site.train_samples if training.batch_size == "all" else training.batch_size
        for amount, limit, what in (
            (_site_bytes(scenario, site), MAX_SITE_BYTES, "bytes of samples"),
            (network.weight_count, MAX_WEIGHTS, "weights"),
            (elements * network.sizes[-1], MAX_CODEBOOK_VALUES, "patterns × elements"),
            (links * elements, MAX_CHANNEL_VALUES, "subcarriers × antennas × elements"),
            (links * network.sizes[-1], MAX_CHANNEL_VALUES, "subcarriers × antennas × patterns"),
            (
                training.local_steps * batch_size * sum(network.sizes),
                MAX_BATCH_VALUES,
                "values in a round's batches",
            ),
        ):
            if amount > limit:
                raise InputError(f"site {site.name} would need {amount:,} {what}; the limit is {limit:,.0f}")


def check_memory(scenario: Scenario) -> None:
    """Refuse to simulate on this machine what its memory cannot hold."""
    if hasattr(os, "sysconf"):
        needed = sum(_site_bytes(scenario, site) for site in scenario.site)
        if needed > (memory := os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")):
            raise InputError(
                f"the sites' samples need about {needed / 1e9:,.0f} GB, and this machine has "
                f"{memory / 1e9:,.0f}; use fewer sites or samples"
            )


def _sizes(scenario: Scenario, site: SiteSettings) -> tuple[int, Mlp]:
    """The site's elements and the network, as far as the scenario tells them."""
    elements = site.surface.elements if site.surface else 1
    patterns = scenario.codebook.azimuths * scenario.codebook.elevations
    inputs = (
        4 * elements if scenario.observation.kind == "channel" else scenario.observation.probes or patterns
    )
    return elements, Mlp((inputs, *scenario.training.hidden, patterns))


def _site_bytes(scenario: Scenario, site: SiteSettings) -> int:
    if site.source != "simulation":
        return 0
    sizes = _sizes(scenario, site)[1].sizes
    return 4 * (site.train_samples + site.test_samples) * (2 * sizes[0] + 4 * sizes[-1])
