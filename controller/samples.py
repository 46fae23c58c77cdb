"""A site's samples, how they are split, and how a choice among them is scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ..data.cells import in_order
from ..data.file_sets import described
from ..data.sweep_index import Groups
from ..models.card import SitePatterns
from ..models.features import Features
from ..models.mounting import Mounting
from ..ps.messages import Costs, Description, Score, Survey
from ..radio.channel import rate_bit_per_s
from ..radio.settings import RadioSettings
from ..steering.strategy import drops_db
from ..support.arrays import Floats, Indices, States
from ..support.errors import InputError, suggestion
from ..support.seeding import random_stream
from .settings import Site

type Part = Literal["train", "test"]

TIE_DB = 1e-4
"""Patterns this close count as equal: coarse surfaces repeat patterns, and rounding tells them apart."""
_RANGES = 15
_PLACES_IN_A_RANGE = 3


@dataclass(frozen=True)
class Samples:
    """n samples of a site with C patterns. Ready-made features come with `labels` in place of powers."""

    features: Floats
    """(n, F)"""
    true_dbm: Floats | None = None
    """(n, C): what each pattern delivers, free of noise where simulated. Only tests see it."""
    readings_dbm: Floats | None = None
    """(n, C): what a sweep shows."""
    probes_dbm: Floats | None = None
    """(n, P)"""
    labels: Indices | None = None
    rates_bit_per_s: Floats | None = None
    """(n, C), for tests with several subcarriers, where a pattern's power does not tell its rate."""

    @classmethod
    def joined(cls, pieces: Sequence[Samples]) -> Samples:
        names = [name for name, array in vars(pieces[0]).items() if array is not None]
        return cls(**{name: np.concatenate([getattr(piece, name) for piece in pieces]) for name in names})

    @property
    def sweeps(self) -> tuple[Floats, Floats]:
        """`readings_dbm` and `probes_dbm`, of samples that have them."""
        assert self.readings_dbm is not None
        assert self.probes_dbm is not None
        return self.readings_dbm, self.probes_dbm

    def thinned(self, limit: int) -> Samples:
        """At most `limit` of the samples, evenly spread."""
        rows = slice(None, None, -(-len(self.features) // limit))
        return Samples(**{name: array[rows] for name, array in vars(self).items() if array is not None})

    def targets(self, classes: int, power: float) -> Floats:
        """(n, C): (reading / best reading)^power, normalised; or with a power of 0 the best alone."""
        labels = self.labels
        if self.readings_dbm is not None:
            drop_db = drops_db(self.readings_dbm)
            if power:
                # The cut keeps denormal numbers, which are slow, out of the training.
                weights = np.where(power * drop_db < 100, 10 ** (-power / 10 * drop_db), 0)
                return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
            labels = (drop_db < TIE_DB).argmax(axis=1)
        return np.asarray(np.equal.outer(np.asarray(labels), np.arange(classes)), np.float32)

    def score(self, choices: Indices, radio: RadioSettings, readings: Indices | None = None) -> Score:
        """How the codebook's `choices` (n,) did, which took `readings` (n,)."""
        if self.true_dbm is None:
            return Score(accuracy=float(np.mean(choices == self.labels)))
        chosen = np.arange(len(choices)), choices
        rates = None if self.rates_bit_per_s is None else self.rates_bit_per_s[chosen]
        return self.score_power(self.true_dbm[chosen], radio, readings, rates)

    def score_power(
        self,
        chosen_dbm: Floats,
        radio: RadioSettings,
        readings: Indices | None = None,
        rates_bit_per_s: Floats | None = None,
    ) -> Score:
        """How patterns did that truly deliver `chosen_dbm` (n,). A free one may beat the codebook."""
        assert self.true_dbm is not None
        loss_db = self.true_dbm.max(axis=1) - (chosen_dbm := chosen_dbm.astype(float))
        if rates_bit_per_s is None:
            rates_bit_per_s = rate_bit_per_s(radio, chosen_dbm)
        least, most = (0, 0) if readings is None else (int(readings.min()), int(readings.max()))
        return Score(
            accuracy=float(np.mean(loss_db < TIE_DB)),
            loss_db=float(loss_db.mean()),
            rate_bit_per_s=float(rates_bit_per_s.mean()),
            readings=most if readings is None or least == most else float(readings.mean()),
            most_readings=None if least == most else most,
        )


class SiteData(Protocol):
    """Where a site's samples come from."""

    @property
    def description(self) -> Description: ...

    def survey(self, request: Survey) -> Costs:
        """What each candidate probe would cost, from training samples alone."""

    def samples(self, features: Features, part: Part) -> Samples: ...

    def patterns(self, features: Features) -> SitePatterns | None:
        """The codebook and the probes as states of the site's surface, if they are known."""


@dataclass(frozen=True)
class Split:
    """The rows of each part, and a note for the user on how they were chosen."""

    rows: dict[Part, Indices]
    note: str


def split_data(site: Site, places: Indices, groups: Groups | None) -> Split:
    """Hold out a site's test samples as its `[evaluation]` says."""
    split, limit = _held_out(site, places, groups), site.evaluation.train_limit
    if limit is None or len(rows := split.rows["train"]) <= limit:
        return split
    # A larger limit keeps the samples of a smaller one.
    kept = np.sort(random_stream(site.seed, site.name, "train limit").permutation(rows)[:limit])
    return Split(
        {"train": kept, "test": split.rows["test"]}, f"{split.note}; trained on {limit:,} of the rest"
    )


def _held_out(site: Site, places: Indices, groups: Groups | None) -> Split:
    settings, source = site.evaluation, described(site.settings.data_files)
    if settings.split != "groups":
        return split_samples(site, places)
    if groups is None:
        raise InputError(
            f"{source}: no column or array holds days, drives or regions; name one in `evaluation.group_by`"
        )
    known = in_order(np.unique(groups.names).tolist())
    named = settings.hold_out.get(site.name) if isinstance(settings.hold_out, dict) else settings.hold_out
    for name in named or ():
        if name not in known:
            raise InputError(
                f"{source}: no {groups.heading} {name!r} to hold out; {suggestion(name, known):.300}"
            )
    if set(named or known[:1]) == set(known):
        raise InputError(
            f"{source}: holding out {groups.heading} {', '.join(known):.200} leaves nothing to train on"
        )
    chosen = in_order(named or [known[index] for index in _drawn(site, len(known))])
    listed = ", ".join(chosen[:8]) + f" and {len(chosen) - 8} more" * (len(chosen) > 8)
    return _split(np.isin(groups.names, chosen), f"as the whole of {groups.heading} {listed:.500}")


def split_samples(site: Site, places: Indices) -> Split:
    """Hold out test samples. `places` ranks the samples along the way on which they were taken."""
    place_count = int(places.max(initial=0)) + 1
    groups: Indices
    if site.evaluation.split == "random":
        groups, how = np.arange(len(places)), "at random, which flatters a learner where neighbours are alike"
    else:
        ranges = min(_RANGES, max(place_count // _PLACES_IN_A_RANGE, min(place_count, 5)))
        groups, how = places * ranges // place_count, "as whole ranges of positions"
    group_count = int(groups.max(initial=0)) + 1
    if group_count < 2:
        source = described(site.settings.data_files) or site.name
        raise InputError(f"{source}: needs at least two positions, to train on and to test on")
    return _split(np.isin(groups, _drawn(site, group_count)), how)


def _drawn(site: Site, count: int) -> Indices:
    """Which of `count` groups the seed holds out."""
    held_count = min(max(round(site.evaluation.test_share * count), 1), count - 1)
    return random_stream(site.seed, site.name, "split").permutation(count)[:held_count]


def _split(held: NDArray[np.bool_], how: str) -> Split:
    rows: dict[Part, Indices] = {"train": np.flatnonzero(~held), "test": np.flatnonzero(held)}
    return Split(rows, f"held out {held.sum():,} of {len(held):,} samples {how}")


def mounted_patterns(site: Site, shape: tuple[int, int, int], states: States) -> SitePatterns:
    """The patterns for a site's model, with the mounting that `flash` must apply to them.

    `shape` is the surface's rows, columns and number of states.
    """
    patterns, board = SitePatterns.of(*shape, states), site.settings.board
    if board is None or board.mounting == (Mounting(),):
        return patterns
    return patterns.model_copy(update={"mounting": board.mounting})
