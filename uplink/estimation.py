"""Channels that are only estimated: simulated estimates, and what an estimate leaves open.

Each coefficient errs by CN(0, σ²), where σ² is its link's mean power times the link's relative error.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Self

import numpy as np

from ..support.arrays import Complexes, Floats
from ..support.seeding import random_stream
from .channels import Channels
from .settings import Estimation

_TAIL_SAMPLES = 20
"""How many sampled errors lie beyond a margin."""


@dataclass(frozen=True)
class ChannelErrors:
    """σ² of each link: (K,) for those from the devices, and one number for those from the surface."""

    h_kr: Floats
    h_rb: Floats
    h_re: Floats
    h_kb: Floats
    h_ke: Floats
    leak_risk: float

    @classmethod
    def of(cls, estimation: Estimation, draws: Sequence[Channels]) -> Self:
        """The links' mean powers are taken from `draws`."""

        def variance(link: str) -> Floats:
            power = np.mean([np.abs(getattr(draw, link)) ** 2 for draw in draws], axis=0)
            return np.asarray(
                estimation.share(link) * (power if link in ("h_kb", "h_ke") else power.mean(axis=-1))
            )

        return cls(
            **{link.name: variance(link.name) for link in fields(Channels)}, leak_risk=estimation.leak_risk
        )

    def among(self, devices: list[int]) -> Self:
        return replace(self, h_kr=self.h_kr[devices], h_kb=self.h_kb[devices], h_ke=self.h_ke[devices])

    def estimate(self, true: Channels, rng: np.random.Generator) -> Channels:
        """What a planner would be told of `true`."""
        deviations = {link.name: np.sqrt(getattr(self, link.name)) for link in fields(Channels)}
        deviations["h_kr"] = deviations["h_kr"][:, None]
        return Channels(
            **{
                link: getattr(true, link) + deviation * _complex_normal(rng, *getattr(true, link).shape)
                for link, deviation in deviations.items()
            }
        )

    def seeded_estimates(self, draws: Sequence[Channels], seed: int) -> list[Channels]:
        return [
            self.estimate(true, random_stream(seed, "estimates", index)) for index, true in enumerate(draws)
        ]

    def covariance(self, estimate: Channels) -> Complexes:
        """(2, K, K): of the errors in the devices' combined channels at either receiver, at any phases.

        The surface's link to a receiver is common to all devices, so their errors are correlated.
        """
        shared = estimate.h_kr @ estimate.h_kr.conj().T
        return np.array(
            [
                onward * shared + np.diag(self.h_kr * (np.abs(link) ** 2 + onward).sum() + direct)
                for link, onward, direct in (
                    (estimate.h_rb, self.h_rb, self.h_kb),
                    (estimate.h_re, self.h_re, self.h_ke),
                )
            ]
        )

    def variances(self, estimate: Channels) -> Floats:
        """(2, K): the diagonals of `covariance`."""
        return np.asarray(self.covariance(estimate).diagonal(axis1=1, axis2=2).real)

    def eavesdropper_fields(self, estimate: Channels, theta: Floats) -> Complexes:
        """(K, n): combined channels that the eavesdropper may truly have, enough to find its rare best."""
        values, vectors = np.linalg.eigh(self.covariance(estimate)[1])
        root = vectors * np.sqrt(np.maximum(values, 0))
        normals = _fixed_normals(estimate.devices, round(_TAIL_SAMPLES / self.leak_risk))
        return np.asarray(estimate.combined(theta)[1][:, None] + root @ normals)


def _complex_normal(rng: np.random.Generator, *shape: int) -> Complexes:
    return np.asarray(rng.standard_normal((*shape, 2)) @ [1, 1j] / np.sqrt(2))


@lru_cache(maxsize=4)
def _fixed_normals(devices: int, count: int) -> Complexes:
    """The same every time, so that the same input gives the same plan."""
    return _complex_normal(random_stream(0, "margins"), devices, count)
