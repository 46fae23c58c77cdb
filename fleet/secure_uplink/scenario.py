"""The uplink's settings, from a scenario and from the command line."""

from collections.abc import Iterable

from ...support.errors import InputError
from ...uplink.settings import UplinkSettings
from ..overrides import parse_assignments, set_value


def load_uplink_settings(scenario: str | None, assignments: Iterable[str] = ()) -> UplinkSettings:
    """A scenario's `[uplink]` table, or the reference values. A KEY=VALUE may leave out `uplink.`."""
    values = {}
    if scenario is not None:
        from ..scenario_files import load_scenario

        if (settings := load_scenario(scenario).uplink) is None:
            raise InputError(f"{scenario} has no [uplink] table; `risfleet init secure-uplink` shows one")
        values = settings.model_dump()
    for key, value in parse_assignments(assignments).items():
        set_value(values, key.removeprefix("uplink."), value)
    return UplinkSettings.parse(values, "--set")
