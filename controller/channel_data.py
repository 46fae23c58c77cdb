"""Samples made from channels, whether they are simulated or come from the user's file."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..data.array_files import check_numbers
from ..models.card import SitePatterns
from ..models.features import ChannelFeatures, Features, ReadingFeatures
from ..ps.messages import Costs, Description, Moments, Survey
from ..radio.channel import (
    Channels,
    band_rate_bit_per_s,
    draw_receivers,
    noise_amplitude,
    noisy_power_dbm,
    power_dbm,
)
from ..radio.channel_files import read_channel_set
from ..radio.panel import Panel
from ..steering.confusion import RECEIVERS, Confusion
from ..steering.runner import SimulatedReceivers
from ..support.arrays import Floats, States
from ..support.errors import InputError
from ..support.seeding import random_stream
from ..support.user_code import blamed_on, load_callable, short_reference
from .samples import Part, Samples, mounted_patterns, split_data
from .settings import Site

_OTHER_SCALE_DB = 35.0
_VALUES_IN_A_PIECE = 100_000
"""Channels are made and used up piece by piece, so that they stay in the cache and never fill the memory."""
_MOST_VALUES_IN_A_PIECE = 2**21
"""With many antennas and subcarriers."""


class SimulatedData:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.link = site.link()
        self._reference = self.link.reference_amplitude
        self._counts = {"train": site.settings.train_samples, "test": site.settings.test_samples}
        self._links = site.radio.subcarriers * site.radio.antennas
        self._notes: tuple[str, ...] = ()
        own = site.observation.features
        self._own_features = OwnFeatures(own, site.panel) if own else None

    @property
    def description(self) -> Description:
        site, moments = self._site, self._moments
        feature_count = len(moments.means) if moments else 4 * site.panel.elements
        return Description(
            site=site.name,
            observation=site.observation.kind,
            feature_count=feature_count if site.observation.kind == "channel" else None,
            pattern_names=site.codebook.names,
            directions_deg=site.codebook.directions_deg,
            moments=moments,
            train_samples=self._counts["train"],
            test_samples=self._counts["test"],
            notes=self._notes,
        )

    @cached_property
    def _piece(self) -> int:
        elements = self._site.panel.elements
        usual = max(_VALUES_IN_A_PIECE // elements, 64)
        fitting = _MOST_VALUES_IN_A_PIECE // (self._links * max(elements, len(self._site.codebook.names)))
        return min(usual, max(fitting, usual // self._links, 1))

    @cached_property
    def _moments(self) -> Moments | None:
        """The user's features may have any scale."""
        if self._own_features is None:
            return None
        train = np.concatenate([self._own_features.make(channels) for channels in self.channels("train")])
        return Moments(means=train.mean(axis=0, dtype=float), deviations=train.std(axis=0, dtype=float))

    def channels(self, part: Part) -> Iterator[Channels]:
        """The channels of `part`, in pieces. They depend on the seed and the site, never on the probes."""
        site, count = self._site, self._counts[part]
        rng = random_stream(site.seed, site.name, part, "channels")
        for start in range(0, count, self._piece):
            drawn = self.link.draw(draw_receivers(site.radio, min(self._piece, count - start), rng), rng)
            if site.radio.channel and not start:
                self._check_scale(site.radio.channel, drawn)
            yield drawn

    def _check_scale(self, reference: str, channels: Channels) -> None:
        """The default noise suits the built-in scale. On another it would be nil, or drown every reading."""
        radio = self._site.radio
        default_noise_db = type(radio).model_fields["reading_noise_db"].default
        if self._site.observation.kind != "probes" or radio.reading_noise_db != default_noise_db:
            return
        strongest = float(channels.aligned_amplitudes().max())
        offset_db = 20 * math.log10(strongest / self._reference + 1e-30)
        if abs(offset_db) > _OTHER_SCALE_DB:
            raise InputError(
                f"{short_reference(reference)} gives channels {offset_db:+.0f} dB from the built-in scale, "
                "which the noise of a reading follows; scale h and g by `path_amplitude`, "
                "or set radio.reading_noise_db"
            )

    def _survey_channels(self) -> Channels:
        """Line of sight by the site's drawing alone, so that a search costs no readings."""
        site = self._site
        receivers = draw_receivers(site.radio, RECEIVERS, random_stream(site.seed, site.name, "survey"))
        return site.drawing.line_of_sight(receivers)

    @cached_property
    def _confusion(self) -> Confusion:
        noise = noise_amplitude(self._site.radio, self._reference)
        return Confusion(self._site.codebook, self._survey_channels(), noise)

    def survey(self, request: Survey) -> Costs:
        sums = self._confusion.losses_db(request.chosen, request.candidates, request.checks)
        return Costs(sums=sums, samples=self._confusion.receivers)

    def samples(self, features: Features, part: Part) -> Samples:
        site, radio, codebook = self._site, self._site.radio, self._site.codebook
        reflection = self.link.reflection(codebook.patterns).astype(np.complex64)

        def rates(channels: Channels) -> Floats | None:
            if part != "test":
                return None
            return band_rate_bit_per_s(radio, channels, lambda one: one.fields(reflection))

        if isinstance(features, ChannelFeatures):
            own, theirs = site.observation.features_name or "unset", features.function or "unset"
            if site.observation.features_name != features.function:
                raise InputError(f"its observation.features is {own} where the run's is {theirs}")
            centre = site.panel.rows // 2 * site.panel.columns + site.panel.columns // 2
            pieces = [
                Samples(
                    self._own_features.make(channels)
                    if self._own_features
                    else features.make(channels.h, channels.g, centre),
                    power_dbm(radio, channels.fields(reflection)),
                    rates_bit_per_s=rates(channels),
                )
                for channels in self.channels(part)
            ]
            whole = Samples.joined(pieces)
            return replace(whole, readings_dbm=whole.true_dbm)
        if not isinstance(features, ReadingFeatures):
            raise InputError("its data are channels, which cannot serve as ready-made features")

        probe_reflection = self.link.reflection(codebook.probe_patterns(features.probes))
        sweep_rng, probe_rng = (
            random_stream(site.seed, site.name, part, use) for use in ("sweeps", "probes")
        )
        pieces = []
        for channels in self.channels(part):
            fields = channels.fields(reflection)
            readings_dbm = noisy_power_dbm(radio, fields, self._reference, sweep_rng)
            probes_dbm = noisy_power_dbm(radio, channels.fields(probe_reflection), self._reference, probe_rng)
            pieces.append(
                Samples(
                    features.make(probes_dbm),
                    power_dbm(radio, fields),
                    readings_dbm,
                    probes_dbm,
                    rates_bit_per_s=rates(channels),
                )
            )
        return Samples.joined(pieces)

    def test_receivers(self, listed: States, purpose: str) -> Iterator[SimulatedReceivers]:
        """The test samples in batches, to be read through any pattern. Each `purpose` has its own noise."""
        rng = random_stream(self._site.seed, self._site.name, "test", purpose)
        for channels in self.channels("test"):
            yield SimulatedReceivers(self.link, channels, listed, rng, self._reference)

    def patterns(self, features: Features) -> SitePatterns:
        panel, codebook = self._site.panel, self._site.codebook
        states = codebook.patterns
        if isinstance(features, ReadingFeatures):
            states = np.vstack([states, codebook.probe_patterns(features.probes)])
        return mounted_patterns(self._site, (panel.rows, panel.columns, len(panel.states)), states)


class ChannelFileData(SimulatedData):
    """The user's channels in place of simulated ones. Noise is scaled to their mean aligned power."""

    def __init__(self, site: Site) -> None:
        super().__init__(site)
        panel, group_by = site.panel, site.evaluation.group_by
        stored = read_channel_set(site.settings.data_files, panel.elements, panel.rows, group_by, site.radio)
        self._all = stored.channels
        self._links = self._all.subcarriers * self._all.antennas
        split = split_data(site, np.arange(len(self._all.h)), stored.groups)
        self._rows, self._notes = split.rows, (*stored.notes, split.note)
        self._counts = {part: len(rows) for part, rows in split.rows.items()}
        aligned = self._all.aligned_amplitudes()
        self._reference = float(np.sqrt(np.mean(aligned[split.rows["train"]] ** 2)))

    def channels(self, part: Part) -> Iterator[Channels]:
        for start in range(0, self._counts[part], self._piece):
            rows = self._rows[part][start : start + self._piece]
            yield self._all.take(rows)

    def _survey_channels(self) -> Channels:
        rows = self._rows["train"][:: -(-self._counts["train"] // RECEIVERS)]
        return self._all.take(rows)


class OwnFeatures:
    """Calls the user's function, and checks what it returns."""

    def __init__(self, reference: str, panel: Panel) -> None:
        self._reference = reference
        self._function = load_callable(reference)
        self._panel = panel
        self._count: int | None = None

    def make(self, channels: Channels) -> Floats:
        """Features (n, F) of n channels."""
        name, rows = short_reference(self._reference), len(channels.h)
        with blamed_on(self._reference):
            # The function gets copies: the same channels go on to give each pattern's power.
            features = np.asarray(self._function(channels.h.copy(), channels.g.copy(), self._panel))
        if (
            features.ndim != 2
            or len(features) != rows
            or not features.size
            or features.dtype.kind not in "biuf"
        ):
            raise InputError(
                f"{name} must return real numbers, a row for each of {rows:,} samples, "
                f"not {features.dtype} {features.shape}"
            )
        self._count = self._count or features.shape[1]
        if features.shape[1] != self._count:
            raise InputError(f"{name} returned {self._count} features a sample, and then {features.shape[1]}")
        return check_numbers(features.astype(np.float32), f"the result of {name}")
