"""Random streams that depend on what they are for, never on the order in which they are used."""

import hashlib

import numpy as np


def _entropy(seed: int, keys: tuple[str | int, ...]) -> int:
    digest = hashlib.blake2s(repr((int(seed), *map(str, keys))).encode(), digest_size=16).digest()
    return int.from_bytes(digest, "little")


def random_stream(seed: int, *keys: str | int) -> np.random.Generator:
    """The generator for one purpose, such as `random_stream(seed, site, "test", "channels")`."""
    return np.random.default_rng(_entropy(seed, keys))


class RoundStreams:
    """A stream for each round, keyed like `random_stream`. Jumping costs far less than seeding anew."""

    # The stride of NumPy's own PCG64.jumped: the period over the golden ratio.
    _STRIDE = 0x9E3779B97F4A7C15F39CC0605CEDC835

    def __init__(self, seed: int, *keys: str | int) -> None:
        self._bits = np.random.PCG64(_entropy(seed, keys))
        self._start = self._bits.state
        self._generator = np.random.Generator(self._bits)

    def at(self, round_number: int) -> np.random.Generator:
        """The round's generator, which is good until the next call."""
        self._bits.state = self._start
        self._bits.advance(round_number * self._STRIDE % 2**128)
        return self._generator
