"""Reading scenarios: the built-in ones and the user's."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from ..controller.data_settings import site_source
from ..controller.settings import SiteSettings
from ..models.features import AdaptiveFeatures, ProbeFeatures
from ..radio.settings import CodebookSettings
from ..steering.settings import ADAPTIVE_KEYS, is_adaptive
from ..support.errors import InputError, suggestion
from ..support.files import read_text
from ..support.seeding import random_stream
from ..support.settings import path_from
from .limits import check_limits
from .overrides import set_value
from .recipes import recipe_values
from .scenario import MAX_SITES, Scenario

_BUILT_IN = Path(__file__).with_name("scenarios")
_MAX_FILE_BYTES = 20_000_000
_FULL_STEP_FEATURES = 1024
_SWEEPS_PER_PATTERN = 4
"""A simulated fleet with fewer cannot teach an adaptive model its codebook, so its sites add twins."""

type ScenarioSource = str | Path | Scenario


def scenario_path(scenario: str | Path) -> Path:
    """The file of a built-in scenario's name, or else `scenario` as a path."""
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    if isinstance(scenario, str) and scenario in built_in:
        return built_in[scenario]
    path = Path(scenario)
    if not (path.suffix or len(path.parts) > 1 or path.exists()):
        raise InputError(
            f"no scenario or file is named {str(scenario)!r}; {suggestion(str(scenario), built_in)}"
        )
    return path


def scenario_text(scenario: str | Path) -> str:
    path = scenario_path(scenario)
    if path in _BUILT_IN.iterdir():  # Its encoding is known, which spares a slow import.
        return path.read_text("utf-8")
    text = read_text(path, _MAX_FILE_BYTES)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def scenario_name(scenario: ScenarioSource) -> str:
    return "scenario" if isinstance(scenario, Scenario) else Path(scenario).stem


def read_tables(scenario: str | Path) -> dict[str, Any]:
    """A scenario as it is written, with nothing checked or filled in."""
    try:
        return tomllib.loads(scenario_text(scenario))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "; write a Windows path in 'single quotes'" * any(
            word in str(error) for word in ("\\", "hex value")
        )
        raise InputError(f"{scenario}: not valid TOML: {error}{hint}") from error


def load_scenario(
    scenario: ScenarioSource = "four-surfaces", changes: Mapping[str, Any] | None = None
) -> Scenario:
    """A built-in scenario, a TOML file or a loaded one, validated, with `changes` such as `{"seed": 3}`."""
    if isinstance(scenario, Scenario):
        if not changes:
            return scenario
        tables, scenario = scenario.model_dump(exclude_unset=True), Path("scenario.toml")
        tables["site"] = list(tables["site"])
    else:
        tables = read_tables(scenario)
    changes = dict(changes or {})
    written = _table(tables, "training", scenario).get("recipe", "tuned")
    if changes.get("training.recipe", written) != written:
        # Another recipe was asked for, and values that the file chose for its own must not spoil it.
        for name, values in recipe_values(written, "", False, False).items():
            for key in values:
                _table(tables, name, scenario).pop(key, None)
    if "training.step" in changes or changes.get("training.recipe", written) != written:
        _table(tables, "training", scenario).pop("full_step_features", None)
    for key, value in changes.items():
        set_value(tables, key, value)

    sites = tables.setdefault("site", [])
    if not isinstance(sites, list):
        raise InputError(f"{scenario}: write each site as [[site]], with two brackets")
    seed = tables.get("seed", 0)
    tables["site"] = expand_sites(sites, seed if isinstance(seed, int) else 0)
    _fill_in_from_earlier_model(tables, scenario)
    _fill_in_recipe(tables, scenario)
    loaded = Scenario.parse(tables, str(scenario), scenario_path(scenario).parent)
    check_limits(loaded)
    return loaded


def _table(tables: dict[str, Any], name: str, scenario: str | Path) -> dict[str, Any]:
    table = tables.setdefault(name, {})
    if not isinstance(table, dict):
        raise InputError(f"{scenario}: {name} must be a table, written [{name}]")
    return table


def _fill_in_from_earlier_model(tables: dict[str, Any], scenario: str | Path) -> None:
    observation, training = _table(tables, "observation", scenario), _table(tables, "training", scenario)
    path = path_from(scenario_path(scenario).parent, str(training.get("start_from", "")))
    if not path.is_file():  # A controller's host need not have it; the server will check.
        return
    from ..models.export import read_export

    network, _, card = read_export(path)
    training.setdefault("hidden", network.sizes[1:-1])
    observation.setdefault("kind", card.features.observation)
    if isinstance(card.features, ProbeFeatures):
        observation.setdefault("checks", card.features.checks)
        observation.update(probes=len(card.features.probes), floor_db=card.features.floor_db)
    elif isinstance(card.features, AdaptiveFeatures):
        observation.update(probes=None, checks=None, floor_db=card.features.floor_db)


def _fill_in_recipe(tables: dict[str, Any], scenario: str | Path) -> None:
    observation, training = _table(tables, "observation", scenario), _table(tables, "training", scenario)
    sources = {site_source(site) for site in tables["site"] if isinstance(site, dict)}
    by_probes = "table" in sources or bool(observation.keys() & {"probes", "checks", *ADAPTIVE_KEYS})
    kind = observation.setdefault(
        "kind", "probes" if by_probes else "features" if "features" in sources else "channel"
    )
    measured_surface = any(
        "data" in site and "surface" in site for site in tables["site"] if isinstance(site, dict)
    )
    patterns = _grid_size(_table(tables, "codebook", scenario)) if is_adaptive(observation) else 0
    simulated = [site for site in tables["site"] if isinstance(site, dict) and "data" not in site]
    counts = [
        site.get("train_samples", SiteSettings.model_fields["train_samples"].default) for site in simulated
    ]
    few_sweeps = 0 < sum(count for count in counts if isinstance(count, int)) < _SWEEPS_PER_PATTERN * patterns
    recipe = recipe_values(
        training.setdefault("recipe", "tuned"),
        kind,
        "start_from" in training,
        measured_surface or few_sweeps,
        patterns,
    )
    training.setdefault(
        "sites_per_round", max(min(recipe["training"]["sites_per_round"], len(tables["site"])), 1)
    )
    if "step" not in training and training["recipe"] != "published" and kind != "probes":
        training.setdefault("full_step_features", _FULL_STEP_FEATURES)  # A step that the user gives is kept.
    for name, values in recipe.items():
        tables[name] = values | _table(tables, name, scenario)


def _grid_size(codebook: dict[str, Any]) -> int:
    """1 for a table that is wrong, which the whole scenario's validation will report."""
    try:
        grid = CodebookSettings.model_validate(codebook)
    except ValidationError:
        return 1
    return grid.azimuths * grid.elevations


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
