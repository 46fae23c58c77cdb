"""Random streams that depend on what they are for, never on the order in which they are used."""

import hashlib

import numpy as np


def random_stream(seed: int, *keys: str | int) -> np.random.Generator:
    """The generator for one purpose, such as `random_stream(seed, site, round, "batches")`."""
    digest = hashlib.blake2s(repr((int(seed), *map(str, keys))).encode(), digest_size=16).digest()
    return np.random.default_rng(int.from_bytes(digest, "little"))
