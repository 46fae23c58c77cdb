"""A scenario: every setting of a run. Each folder defines its own tables; this composes them."""

from collections import Counter
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from ..controller.settings import EvaluationSettings, Site, SiteSettings
from ..models.training import FineTuning, Schedule
from ..ps.catalogue import for_controllers
from ..ps.settings import FaultSettings, TrainingSettings
from ..radio.codebook import Drawing
from ..radio.settings import CodebookSettings, RadioSettings
from ..steering.settings import ObservationSettings
from ..support.errors import InputError, suggestion
from ..support.settings import Settings
from ..uplink.settings import UplinkSettings
from .live_settings import LiveSettings

MAX_SITES = 10_000
_OBSERVATIONS = {
    "simulation": ("channel", "probes"),
    "channels": ("channel", "probes"),
    "table": ("probes",),
    "features": ("features",),
}


class Scenario(Settings):
    """Every setting of a run. Make one with `load_scenario`, which fills in the recipe's values."""

    format: Literal[1] = 1
    """The version of the file's format."""
    seed: int = Field(default=0, ge=0, lt=2**63)
    """Fixes every random choice, those of the simulated data too."""
    site: tuple[SiteSettings, ...] = Field(max_length=MAX_SITES)
    radio: RadioSettings = Field(default_factory=RadioSettings)
    codebook: CodebookSettings = Field(default_factory=CodebookSettings)
    observation: ObservationSettings
    training: TrainingSettings
    fine_tuning: FineTuning
    alone: Schedule
    """How each site trains the baseline `alone` from scratch. With 0 rounds it is left out."""
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    faults: FaultSettings = Field(default_factory=FaultSettings)
    uplink: UplinkSettings | None = None
    live: LiveSettings = Field(
        default_factory=LiveSettings, exclude_if=lambda live: not live.model_fields_set
    )

    @model_validator(mode="after")
    def _check_sites(self) -> Self:
        if not self.site:
            raise ValueError(
                "a scenario needs at least one [[site]]; `risfleet init` prints one to start from"
            )
        name, count = Counter(site.name.casefold() for site in self.site).most_common(1)[0]
        if count > 1:
            raise ValueError(f"two sites are named {name!r}; names must differ by more than letter case")
        for site in self.site:
            if self.observation.kind not in (kinds := _OBSERVATIONS[site.source]):
                raise ValueError(
                    f"site {site.name}, whose data is from {site.source}, needs observation.kind = "
                    f"{' or '.join(map(repr, kinds))}, not {self.observation.kind!r}"
                )
        if isinstance(self.evaluation.hold_out, dict):
            for name in self.evaluation.hold_out.keys() - set(self.names):
                raise ValueError(
                    f"evaluation.hold_out names no site {name!r}; {suggestion(name, self.names)}"
                )
        if self.training.sites_per_round > len(self.site):
            raise ValueError(f"training.sites_per_round is more than the {len(self.site)} sites")
        if self.uplink and len(self.uplink.layout.devices_m) != len(self.site):
            raise ValueError(
                f"uplink.layout.devices_m needs a position for each of the {len(self.site)} sites"
            )
        return self

    @property
    def names(self) -> list[str]:
        """The sites' names, in the scenario's order."""
        return [site.name for site in self.site]

    def sites(self) -> list[Site]:
        return [
            Site(
                site,
                self.seed,
                self.radio,
                self.codebook,
                self.observation,
                self.evaluation,
                self.training.network,
                algorithm=for_controllers(self.training.algorithm),
            )
            for site in self.site
        ]

    def site_named(self, name: str) -> Site:
        """All that the site's controller takes from the scenario. Its `link()` simulates it."""
        if name not in self.names:
            raise InputError(f"the scenario has no site {name!r}; {suggestion(name, self.names)}")
        return self.sites()[self.names.index(name)]

    def drawing_of(self, name: str) -> Drawing | None:
        """None for a site without a `surface`. Its calibration may lie on another host, and is left out."""
        site = self.site_named(name)
        return site.uncalibrated.drawing if site.settings.surface else None

    def as_tables(self) -> dict[str, Any]:
        """Every value in force, as a scenario file holds them."""
        unused = {index: site.unused_keys for index, site in enumerate(self.site)}
        tables = self.model_dump(mode="json", exclude_none=True, exclude={"site": unused})
        return tables | {"site": tables.pop("site")}
