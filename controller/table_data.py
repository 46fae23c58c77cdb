"""Samples from a table of measured sweeps."""

import math
import string
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ..data.file_sets import described
from ..models.card import SitePatterns
from ..models.features import Features, ReadingFeatures
from ..ps.messages import Costs, Description, Survey
from ..radio.sweeps import read_sweeps
from ..steering.sweep_survey import SweepSurvey
from ..support.arrays import Floats, States
from ..support.errors import InputError
from ..support.probe import Probe
from .samples import Part, Samples, Split, mounted_patterns, split_data
from .settings import Site

_SWEEPS_SURVEYED = 600
_VALUES_SURVEYED = 200_000


class TableData:
    def __init__(self, site: Site) -> None:
        settings = site.settings
        files = settings.data_files
        if settings.board and (missing := [file for file in files if not file.exists()]):
            raise InputError(
                f"{missing[0]} is not recorded yet; run `risfleet hil collect` for site {site.name}"
            )
        self._site, self._source = site, described(files)
        sweeps = read_sweeps(files, settings.layout, settings.columns, site.evaluation.group_by)
        if not np.ptp(sweeps.power_dbm, axis=1).any():
            raise InputError(
                f"{self._source}: each sweep has the same power for every pattern, so none is best"
            )
        self.groups = sweeps.groups
        """The day or drive of each of `sweeps_dbm`."""
        self._power_dbm = sweeps.power_dbm
        column_of = {name: column for column, name in enumerate(sweeps.patterns)}

        file = site.pattern_file
        probes = {name: probe for name, probe in (file.probes if file else {}).items() if name in column_of}
        self._probe_columns = {probe: column_of.pop(name) for name, probe in probes.items()}
        self._probe_states = {probe: file.patterns[name] for name, probe in probes.items()} if file else {}
        self.codebook: States | None = None
        names, directions_deg = tuple(column_of), None
        if settings.surface:
            names, directions_deg = site.codebook.names, site.codebook.directions_deg
            self.codebook = site.codebook.patterns
        elif file:
            names, self.codebook = tuple(file.codebook_names), file.codebook
        self._columns = [column_of[name] for name in self._table_names(names, list(column_of))]
        self._names, self._directions_deg = names, directions_deg
        self._places, self._notes = sweeps.places, sweeps.notes

    @cached_property
    def _split(self) -> Split:
        """Made on demand: one sweep is too few to split, but a search can use it."""
        return split_data(self._site, self._places, self.groups)

    @cached_property
    def description(self) -> Description:
        split = self._split
        return Description(
            site=self._site.name,
            observation="probes",
            pattern_names=tuple(name[:256] for name in self._names),
            directions_deg=self._directions_deg,
            recorded_probes=tuple(self._probe_columns),
            train_samples=len(split.rows["train"]),
            test_samples=len(split.rows["test"]),
            notes=tuple(note[:4096] for note in (*self._notes, split.note)),
        )

    @property
    def sweeps_dbm(self) -> Floats:
        """(n, C): every sweep, held out or not, in the table's order of positions."""
        return self._power_dbm.take(self._columns, axis=1)

    def _table_names(self, codebook: Sequence[str], table: list[str]) -> Sequence[str]:
        """The table's name for each codebook pattern. Those with no IDs may be counted from 0 or 1."""
        if set(codebook) == set(table):
            return codebook
        numbers = list(map(str, range(len(codebook) + 1)))
        stem = "".join(table[:1]).rstrip(string.digits)
        counts = [name.removeprefix(stem).lstrip("0") or "0" for name in table]
        if list(codebook) == numbers[:-1] and counts in (numbers[:-1], numbers[1:]):
            return table
        odd = sorted(set(codebook) ^ set(table))[0]
        raise InputError(
            f"{self._source}: its {len(table)} patterns are not the site's {len(codebook)} in "
            f"`patterns` or [codebook]; only the {'table' if odd in table else 'codebook'} has {odd!r}"
        )

    def _probes_dbm(self, probes: Sequence[Probe], power_dbm: Floats) -> Floats:
        return power_dbm[:, [self._probe_columns.get(each, self._columns[each.beams[0]]) for each in probes]]

    def survey(self, request: Survey) -> Costs:
        """Each training sweep is steered by its nearest neighbours, which stand in for the classifier."""
        limit = min(_SWEEPS_SURVEYED, max(_VALUES_SURVEYED // len(self._columns), 100))
        train = self._split.rows["train"]
        rows = train[:: -(-len(train) // limit)]
        power_dbm = self._power_dbm[rows].astype(np.float32)
        chosen, candidates = request.chosen, request.candidates
        losses_db = SweepSurvey(power_dbm.take(self._columns, axis=1)).losses_db(
            self._site.observation.probe_features((*chosen, Probe.single(0)), request.checks),
            candidates,
            self._probes_dbm(chosen, power_dbm),
            self._probes_dbm(candidates, power_dbm),
        )
        return Costs(sums=losses_db * len(rows), samples=len(rows))

    def samples(self, features: Features, part: Part) -> Samples:
        if not isinstance(features, ReadingFeatures):
            raise InputError('a table of sweeps needs observation.kind = "probes"')
        power_dbm = self._power_dbm[self._split.rows[part]]
        readings_dbm, probes_dbm = (
            power_dbm.take(self._columns, axis=1),
            self._probes_dbm(features.probes, power_dbm),
        )
        return Samples(features.make(probes_dbm), readings_dbm, readings_dbm, probes_dbm)

    def patterns(self, features: Features) -> SitePatterns | None:
        if self.codebook is None or not isinstance(features, ReadingFeatures):
            return None
        probes = [self._probe_states.get(probe, self.codebook[probe.beams[0]]) for probe in features.probes]
        states = np.vstack([self.codebook, *probes])
        if self._site.settings.surface:
            panel = self._site.panel
            return mounted_patterns(self._site, (panel.rows, panel.columns, len(panel.states)), states)
        # Hex patterns with no surface named: one bit an element, and square if the count allows.
        side = math.isqrt(elements := states.shape[1])
        rows = side if side**2 == elements else 1
        return mounted_patterns(self._site, (rows, elements // rows, 2), states)
