"""A `[[site]]` with a `count` stands for that many sites, whose values may be drawn from ranges."""

from typing import Any

import numpy as np

from ..support.errors import InputError
from ..support.seeding import random_stream
from .scenario import MAX_SITES


def expand_sites(sites: list[Any], seed: int) -> list[Any]:
    """The sites one by one. Those of a group are named NAME-1, NAME-2 and so on, padded with zeros."""
    expanded: list[Any] = []
    for site in sites:
        if not isinstance(site, dict) or "count" not in site:
            expanded.append(site)
            continue
        values = dict(site)
        name, count = values.pop("name", "site"), values.pop("count")
        if type(count) is not int or not 1 <= count <= MAX_SITES - len(expanded):
            raise InputError(
                f"site {name}: count must be a whole number, for 1 to {MAX_SITES:,} sites in all"
            )
        for index in range(count):
            drawn = _drawn(values, index / max(count - 1, 1), random_stream(seed, name, index, "settings"))
            expanded.append({"name": f"{name}-{index + 1:0{len(str(count))}}"} | drawn)
    return expanded


def _drawn(value: Any, share: float, rng: np.random.Generator) -> Any:
    match value:
        case {"even": [int() | float() as low, int() | float() as high]} if len(value) == 1:
            return low + share * (high - low)
        case {"uniform": [int() | float() as low, int() | float() as high]} if len(value) == 1:
            return low + rng.random() * (high - low)
        case {"choose": [_, *_] as choices} if len(value) == 1:
            return _drawn(choices[rng.integers(len(choices))], share, rng)
        case dict():
            return {key: _drawn(value[key], share, rng) for key in sorted(value)}
    return value
