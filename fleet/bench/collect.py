"""Records a real site's sweeps: which patterns to read, and into which table."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...controller.collecting import Route
from ...controller.settings import Site
from ...data.tables import is_one_text_table
from ...hil.recording import Recording, Watcher
from ...hil.sweep_log import SweepLog, has_content, patterns_beside
from ...models.features import Features, ReadingFeatures
from ...models.runtime import Classifier
from ...radio.pattern_files import PatternFile, read_patterns
from ...support.errors import InputError
from ...support.files import only_writer_of
from ...support.probe import Probe
from ..feature_choice import planned_features
from ..scenario import Scenario
from ..scenario_files import scenario_path
from .hardware import bench_conditions, open_bench, site_codebook


def collect(
    scenario: Scenario,
    site: Site,
    route: Route,
    watcher: Watcher | None = None,
    *,
    check: bool = True,
    drift_limit_db: float = 1.0,
) -> SweepLog:
    """Record the sweeps that the site's `data` table still lacks. `run` then trains on that table."""
    settings, watcher = site.settings, watcher or Watcher()
    table = settings.data
    if (
        not (isinstance(table, Path) and is_one_text_table(table))
        or settings.columns
        or settings.layout != "long"
    ):
        raise InputError(
            f'site {site.name} needs data = "sweeps.csv" to record into, and no `columns` or `layout`'
        )
    if table.is_relative_to(scenario_path("bench").parent):
        raise InputError("record with a copy of the built-in scenario: risfleet init bench > bench.toml")
    with only_writer_of(table), open_bench(site) as bench:
        watcher.preparing()
        patterns = patterns_to_record(scenario, site)
        recording = Recording(
            table, patterns, bench.surface.state_count, route, bench_conditions(site, bench)
        )
        if recording.remaining != 0:
            recording.record(bench, bench, watcher, check=check, drift_limit_db=drift_limit_db)
    return recording.log


def patterns_to_record(scenario: Scenario, site: Site) -> PatternFile:
    """The site's codebook as the scenario now gives it, and the summed beams that the fleet probes with."""
    drawn = site.as_drawn
    if drawn.settings.calibration and site.pattern_file and any(map(has_content, site.settings.data_files)):
        # A table that was begun before the calibration goes on with its own patterns.
        is_older = np.array_equal(site.pattern_file.codebook, drawn.uncalibrated.codebook.patterns)
        drawn = drawn.uncalibrated if is_older else drawn
    names, codebook = site_codebook(drawn)
    if drawn.pattern_file and (drawn.pattern_file.probes or not site.settings.surface):
        return drawn.pattern_file
    probes = [probe for probe in _fleet_probes(scenario, drawn) if probe.pattern is None]
    if any(max(probe.beams) >= len(names) for probe in probes):
        raise InputError(f"the fleet's probes are for a larger codebook than the {len(names)} of {site.name}")
    named = {f"probe-{number}": probe for number, probe in enumerate(probes, 1)}
    states = np.vstack([codebook, drawn.codebook.probe_patterns(probes)]) if probes else codebook
    return PatternFile(dict(zip([*names, *named], states, strict=True)), named)


def _fleet_probes(scenario: Scenario, drawn: Site) -> Sequence[Probe]:
    """All sites must read the same probes: an earlier model's, those already recorded, or else new ones."""
    if scenario.training.start_from:
        return _probes_of(Classifier.load(scenario.training.start_from).card.features)
    tables = {site.name: site for site in scenario.sites() if site.settings.source == "table"}
    for site in [tables.pop(drawn.name), *tables.values()]:
        for data in filter(has_content, site.settings.data_files):
            if not patterns_beside(data).is_file():
                return ()
            states = len(site.panel.states) if site.settings.surface else 2
            return list(read_patterns(patterns_beside(data), None, states).probes.values())
    # Sums are searched for among beams, by each site's drawing. Other tables offer only single patterns.
    sites = [site.without_table() for site in scenario.site if site.surface and site.source != "channels"]
    if drawn.codebook.directions_deg is None or any(not site.settings.board for site in tables.values()):
        return ()
    return _probes_of(planned_features(scenario.model_copy(update={"site": tuple(sites)})))


def _probes_of(features: Features) -> Sequence[Probe]:
    if not isinstance(features, ReadingFeatures):
        raise InputError("training.start_from is a model that reads no probes, so no bench can feed it")
    return features.probes
